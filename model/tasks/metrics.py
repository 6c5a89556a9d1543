"""The metrics that score predictions against gold labels."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

MAJORITY = "majority_accuracy"  # of always giving the commoner answer: a mark to beat, which judges no model
_CLEAR_Z = 2.3  # a random order gets this far once in a hundred
_CLEAR_EFFECT = 0.2  # a ROC-AUC of 0.4 or 0.6


class Metric(NamedTuple):
    """How a metric is named and read. A `squared` unit is the labels' own, and so differs between scales."""

    title: str
    unit: Literal["number", "percent", "squared"] = "number"
    lower_is_better: bool = False


# In the order of the reports' tables.
METRICS = {
    "accuracy": Metric("Accuracy", "percent"),
    "f1": Metric("F1", "percent"),
    "macro_f1": Metric("Macro-F1", "percent"),
    "map": Metric("MAP"),
    "mrr": Metric("MRR"),
    "recall_at_1": Metric("Recall@1", "percent"),
    "recall_at_10": Metric("Recall@10", "percent"),
    "pearson": Metric("Pearson's r"),
    "spearman": Metric("Spearman's ρ"),
    "mse": Metric("MSE", "squared", lower_is_better=True),
    "roc_auc": Metric("ROC-AUC"),
    "pr_auc": Metric("PR-AUC"),
    MAJORITY: Metric(MAJORITY, "percent"),
}


def metric_named(name: str) -> Metric:
    """The metric of this name. One that is not listed is a plain number, of which more is better."""
    return METRICS.get(name, Metric(name))


def mean_over_tracks(tracks: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each metric that all the tracks have."""
    return {name: fmean(one[name] for one in tracks) for name in tracks[0] if all(name in one for one in tracks)}


def pearson(x: NDArray[np.float64], y: NDArray[np.float64]) -> float:
    """Pearson's r, taken as 0 for a constant series so that a collapsed model still has a rank."""
    if np.ptp(x) == 0 or np.ptp(y) == 0:
        return 0.0
    return float(np.corrcoef(x, y)[0, 1])


def ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each value's rank from 1, with ties sharing their mean. Importing scipy.stats would cost each worker 50 MB."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, side="left") + np.searchsorted(ordered, values, side="right") + 1) / 2


def f1(called: NDArray[np.bool_], positive: NDArray[np.bool_]) -> float:
    return float(2 * np.sum(called & positive) / max(called.sum() + positive.sum(), 1))


def macro_f1(confusion: NDArray[np.int64]) -> float:
    """The mean F1 of the classes that occur, as a label or as a prediction."""
    occurrences = confusion.sum(axis=0) + confusion.sum(axis=1)
    return float(np.mean(2 * confusion.diagonal()[occurrences > 0] / occurrences[occurrences > 0]))


def roc_auc(scores: NDArray[np.float64], positive: NDArray[np.bool_]) -> float:
    """The chance that a positive pair outscores a negative one, ties counting half."""
    positives, negatives = int(positive.sum()), int((~positive).sum())
    return float((ranks(scores)[positive].sum() - positives * (positives + 1) / 2) / (positives * negatives))


def average_precision(scores: NDArray[np.float64], positive: NDArray[np.bool_]) -> float:
    """The area under the precision-recall curve: the mean precision at each positive pair's score."""
    called = np.searchsorted(np.sort(-scores), -scores[positive], side="right")
    correct = np.searchsorted(np.sort(-scores[positive]), -scores[positive], side="right")
    return float(np.mean(correct / called))


def centred(values: NDArray[np.float64]) -> NDArray[np.float64]:
    shifted = values - values[..., :1]  # so that a constant series comes out as exact zeros
    return np.asarray(shifted - shifted.mean(axis=-1, keepdims=True))


def group_rows(groups: Iterable[Hashable]) -> list[list[int]]:
    """The rows of each group, given each row's group. Groups come in the order of their first rows."""
    rows = defaultdict(list)
    for row, group in enumerate(groups):
        rows[group].append(row)
    return list(rows.values())


def precision_and_reciprocal_rank(scores: NDArray[np.float64], right: NDArray[np.bool_]) -> tuple[float, float]:
    """The average precision and the reciprocal rank of one group of answers. Both are 0 if none is right.

    Corpora often list the right answers first, so a tie must not be settled by position. Each metric is its exact mean
    over all orders of the tied answers. Without ties, it is trec_eval's.
    """
    if not right.any():
        return 0.0, 0.0
    _, ties, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    hits = np.bincount(ties, right).astype(np.float64)
    return _average_precision(sizes, hits), _reciprocal_rank(sizes, hits)


def _average_precision(sizes: NDArray[np.intp], hits: NDArray[np.float64]) -> float:
    """`sizes` and `hits` count the answers, and the right ones, in each tie from the best score down."""
    size, hit, before, hits_before = np.repeat([sizes, hits, sizes.cumsum() - sizes, hits.cumsum() - hits], sizes, 1)
    places = np.arange(1, len(size) + 1)
    # Given a right answer at a rank, the tie's other right ones spread evenly over its other places.
    found = hits_before + 1 + (places - before - 1) * (hit - 1) / np.maximum(size - 1, 1)
    return float(np.sum(hit / size * found / places) / hits.sum())


def _reciprocal_rank(sizes: NDArray[np.intp], hits: NDArray[np.float64]) -> float:
    first = np.flatnonzero(hits)[0]
    places = np.arange(sizes[first] - int(hits[first]) + 1)  # that the tie's first right answer can take
    next_is_right = hits[first] / (sizes[first] - places)
    none_so_far = np.cumprod([1, *(1 - next_is_right[:-1])])
    return float(np.sum(none_so_far * next_is_right / (sizes[:first].sum() + places + 1)))


class Agreement(NamedTuple):
    """A rank correlation. `effect` is 1 for the labels' own order and -1 for its reverse: for yes and no, 2 AUC - 1.

    `z` is its distance from 0, in standard deviations of a random order's.
    """

    effect: float
    z: float

    @classmethod
    def of(cls, scores: NDArray[np.float64], labels: NDArray[np.float64], groups: Sequence[str] | None = None) -> Self:
        """How far the scores order the pairs as the labels do. With `groups`, only the order within each counts."""
        found = best = variance = 0.0
        for rows in group_rows(groups or [""] * len(labels)):
            ours, theirs = centred(ranks(scores[rows])), centred(ranks(labels[rows]))
            found += float(ours @ theirs)
            best += float(np.arange(len(rows)) @ np.sort(theirs))
            variance += float(ours @ ours) * float(theirs @ theirs) / max(len(rows) - 1, 1)
        return cls(found / best, found / variance**0.5) if variance else cls(0.0, 0.0)

    @classmethod
    def pooled(cls, parts: Sequence["Agreement"]) -> Self:
        """The agreement over disjoint sets of pairs, such as folds, by Stouffer's method."""
        return cls(fmean(part.effect for part in parts), sum(part.z for part in parts) / len(parts) ** 0.5)

    @property
    def beats_chance(self) -> bool:
        return self.z > _CLEAR_Z

    @property
    def is_reversed(self) -> bool:
        return self.z < -_CLEAR_Z and self.effect < -_CLEAR_EFFECT
