"""The metrics that score predictions against gold labels."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAJORITY = "majority_accuracy"  # of always giving the commoner answer: a mark to beat, which judges no model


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
    """From 1, with ties sharing their mean. Importing scipy.stats for this would cost each worker 50 MB."""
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


def pearson_influence(predictions: NDArray[np.float64], gold: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each pair's part in r, by the jackknife: r varies between samples as their mean does. Shaped as `predictions`."""
    pairs = len(gold)

    def without_each(products: NDArray[np.float64]) -> NDArray[np.float64]:
        sums = products.sum(axis=-1, keepdims=True)
        left = sums - products * pairs / max(pairs - 1, 1)
        return np.where(np.abs(left) > 1e-12 * np.abs(sums), left, 0.0)

    x, y = centred(predictions), centred(gold)
    scale = np.sqrt(without_each(x * x) * without_each(y * y))
    r = np.divide(without_each(x * y), scale, out=np.zeros(x.shape), where=scale > 0)  # 0 if constant, as the metric
    return (1 - pairs) * centred(r)


def accuracy_influence(answers: NDArray[np.bool_], gold: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(answers == (gold == 1), np.float64)


def centred(values: NDArray[np.float64]) -> NDArray[np.float64]:
    shifted = values - values[..., :1]  # so that a constant series comes out as exact zeros
    return np.asarray(shifted - shifted.mean(axis=-1, keepdims=True))
