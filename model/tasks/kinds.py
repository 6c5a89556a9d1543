"""The five kinds of task. One class for each has its labels, metrics, calibration and diagnosis."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import influence, metrics
from .calibration import Calibration, ClassLines, Line, calibrate, least_squares_curve, least_squares_in_range
from .metrics import Agreement, group_rows, ranks
from .target import Target

Floats = NDArray[np.float64]
Groups = Sequence[str] | None  # the name of each pair's group, in a task of ranking
# From the numbers of some units to one model's metrics on them. A metric may be missing where it is undefined.
Judge = Callable[[NDArray[np.int64]], dict[str, float]]

BINS = 20
_FLAT = 1e-3  # scores within this share of their range count as constant
_LOPSIDED = 0.75  # labels are imbalanced if the commoner answer has more than this share
_WEAK_PEARSON = 0.2
FEW_CLUSTERS = 10  # among fewer, nearly any model finds the match


@dataclass(frozen=True)
class TaskKind(ABC):
    """The rules of one kind of task.

    A model gives an *output* for each pair. `scores` turns that into what users see.
    """

    target: Target

    headline: ClassVar[str]  # the metric that the papers rank by, and a study's default objective
    metric_names: ClassVar[tuple[str, ...]]  # all that `evaluate` may give
    validation_metrics: ClassVar[tuple[str, ...]]  # the first of these that is defined picks the best epoch
    default_calibration: ClassVar[Calibration | None] = None
    ordered: ClassVar[bool] = False  # whether a label depends on which sentence comes first
    grouped: ClassVar[bool] = False  # whether the pairs compete within groups
    units: ClassVar[str] = "pairs"  # what an interval draws again, and a split keeps whole

    @property
    def low(self) -> float:
        return self.target.low

    @property
    def high(self) -> float:
        return self.target.high

    @property
    def label_names(self) -> tuple[str, ...]:
        """The name of each label, unless labels lie on a scale."""
        return self.target.classes

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of one pair's output and score: a number, or a row."""
        return ()

    @property
    def allowed_labels(self) -> str:
        """The labels that `admits` takes, for a sentence."""
        return "0 or 1"

    def admits(self, labels: Floats) -> NDArray[np.bool_]:
        """Whether a model of this task could predict each label."""
        return np.isin(labels, range(len(self.label_names)))

    @abstractmethod
    def __str__(self) -> str:
        """What the labels are, for a sentence."""

    @abstractmethod
    def summary(self, labels: Floats) -> str:
        """The kind's name, and how these labels are spread."""

    @abstractmethod
    def fit_line(self, similarities: Floats, labels: Floats) -> Line | ClassLines:
        """The line from raw similarities to outputs that suits the labels best."""

    @abstractmethod
    def evaluate(
        self, scores: ArrayLike, labels: ArrayLike, threshold: float = 0.0, groups: Groups = None
    ) -> dict[str, float]:
        """Every metric that suits the kind. Where there is a yes, it is a score above `threshold`."""

    @abstractmethod
    def influence(self, metric: str, scores: Floats, labels: Floats, thresholds: ArrayLike, groups: Groups) -> Floats:
        """[runs, units]: each unit's influence on each run's metric, from which the metric's variance follows.

        Args:
            metric: One of `metric_names` that judges a model.
            scores: [runs, pairs], or [runs, pairs, classes].
            labels: The gold label of each pair.
            thresholds: For each run, the score above which it says yes.
            groups: The name of each pair's group, in a task of ranking.
        """

    @abstractmethod
    def _faults(self, scores: Floats, labels: Floats, threshold: float, groups: Groups, pairs: str) -> Iterator[str]:
        """What `diagnose` finds where both the scores and the labels vary."""

    def defined_metrics(self, labels: Floats) -> Collection[str]:
        """Those of its metrics that pairs with these labels have."""
        return self.metric_names

    def effective_size(self, labels: Floats, groups: Groups, metric: str) -> int:
        """How many units a metric rests on: one of them can move it by about one part in so many."""
        return len(labels)

    def judge(self, scores: Floats, labels: Floats, threshold: float, groups: Groups) -> tuple[Judge, int]:
        """The metrics on any draw of the units, and how many units there are."""
        return lambda rows: self.evaluate(scores[rows], labels[rows], threshold), len(labels)

    def diagnose(self, scores: Floats, labels: Floats, threshold: float, groups: Groups, pairs: str) -> Iterator[str]:
        """Signs that a model has learnt nothing. `pairs` names them for a reader, as in "the dev pairs"."""
        if np.ptp(labels) == 0:
            yield f"The labels of {pairs} are all {self.label_text(labels[0])}, so the metrics on them say little."
        elif not self.output_shape and np.ptp(scores) < _FLAT * (self.high - self.low):
            yield f"The predictions are constant: all of {pairs} score about {scores.mean():.3g}."
        else:
            yield from self._faults(scores, labels, threshold, groups, pairs)

    def agreement(self, scores: Floats, labels: Floats, groups: Groups = None) -> Agreement:
        """How far the scores order these pairs as the labels do."""
        return Agreement.of(scores, labels, groups)

    def histogram(self, scores: Floats, labels: Floats, groups: Groups = None) -> NDArray[np.int64]:
        """The number of pairs by label, in rows, and by prediction, in columns. Bins cut the range evenly."""
        ends, bins = (self.low, self.high), (len(self.label_names) or BINS, BINS)
        return np.asarray(np.histogram2d(labels.clip(*ends), scores.clip(*ends), bins, (ends, ends))[0], np.int64)

    def as_shares(self, scores: Floats) -> Floats:
        """The scores on a scale from 0 to 1, on which those of different models compare."""
        return (scores - self.low) / (self.high - self.low)

    def label_text(self, label: float) -> str:
        """A label as users write it."""
        return f"{label:g}"

    def describe_training(self, labels: Floats) -> str:
        """What these training labels are, for a sentence."""
        return str(self)

    def fit_curve(self, cosines: Floats, labels: Floats) -> Line | ClassLines:
        """As `fit_line`, for similarities that are 1 for identical sentences, and crowd below that."""
        return self.fit_line(cosines, labels)

    def bounded(self, outputs: Floats) -> Floats:
        """The outputs, with none beyond what the kind allows."""
        return outputs

    def scores(self, outputs: Floats, calibration: Calibration | None) -> Floats:
        """What users see of a model's outputs."""
        return calibration.probabilities(outputs) if calibration else outputs

    def balanced_weights(self, labels: NDArray[np.floating]) -> Floats:
        """A weight for each pair, of mean 1, that gives every class the same total."""
        if not self.label_names:
            return np.ones(len(labels))
        _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        return np.asarray(len(labels) / (len(counts) * counts[classes]), np.float64)


class Graded(TaskKind):
    """The kind of task whose labels and outputs are scores on a scale."""

    headline = "pearson"
    metric_names = ("pearson", "spearman", "mse")
    validation_metrics = ("pearson",)

    def __str__(self) -> str:
        return f"scores {self.allowed_labels}"

    @property
    def allowed_labels(self) -> str:
        return f"from {self.low:g} to {self.high:g}"

    def admits(self, labels: Floats) -> NDArray[np.bool_]:
        return (self.low <= labels) & (labels <= self.high)

    def summary(self, labels: Floats) -> str:
        return f"graded {self.allowed_labels}, mean {labels.mean():.3g}"

    def fit_line(self, similarities: Floats, labels: Floats) -> Line:
        whole_range = Line((self.high - self.low) / 2, (self.high + self.low) / 2)
        return Line.fit(similarities, lambda x: least_squares_in_range(x, labels, self.low, self.high)) or whole_range

    def fit_curve(self, cosines: Floats, labels: Floats) -> Line:
        return least_squares_curve(cosines, labels, self.low, self.high) or self.fit_line(cosines, labels)

    def bounded(self, outputs: Floats) -> Floats:
        return outputs.clip(self.low, self.high)

    def evaluate(
        self, scores: ArrayLike, labels: ArrayLike, threshold: float = 0.0, groups: Groups = None
    ) -> dict[str, float]:
        ours, gold = np.asarray(scores, np.float64), np.asarray(labels, np.float64)
        return {
            "pearson": metrics.pearson(ours, gold),
            "spearman": metrics.pearson(ranks(ours), ranks(gold)),
            "mse": float(np.mean((ours - gold) ** 2)),
        }

    def influence(self, metric: str, scores: Floats, labels: Floats, thresholds: ArrayLike, groups: Groups) -> Floats:
        if metric == "mse":
            return (scores - labels) ** 2
        return influence.pearson(scores, labels) if metric == "pearson" else influence.spearman(scores, labels)

    def _faults(self, scores: Floats, labels: Floats, threshold: float, groups: Groups, pairs: str) -> Iterator[str]:
        pearson = metrics.pearson(scores, labels)
        if pearson < _WEAK_PEARSON:
            yield f"The predictions hardly follow the labels of {pairs}: Pearson's r is {pearson:.2f}."


class Binary(TaskKind):
    """The yes-or-no kind of task, with labels 0 and 1. An output is a margin, and a score is a yes's probability."""

    headline = "accuracy"
    metric_names = ("accuracy", "f1", metrics.MAJORITY, "roc_auc", "pr_auc")
    validation_metrics = ("roc_auc", "accuracy")  # with rare positives, accuracy favours a model that finds none
    default_calibration = Calibration()

    def __str__(self) -> str:
        return "yes or no"

    @property
    def label_names(self) -> tuple[str, ...]:
        return "no", "yes"

    def summary(self, labels: Floats) -> str:
        return f"binary, {labels.mean():.1%} positive"

    def describe_training(self, labels: Floats) -> str:
        return f"{self}, and {labels.mean():.1%} of the training pairs say yes"

    def fit_line(self, similarities: Floats, labels: Floats) -> Line:
        return Line.fit(similarities, lambda x: calibrate(x, labels)) or Line(1, 0)

    def evaluate(
        self, scores: ArrayLike, labels: ArrayLike, threshold: float = 0.0, groups: Groups = None
    ) -> dict[str, float]:
        ours, positive = np.asarray(scores, np.float64), np.asarray(labels, np.float64) == 1
        found = {
            "accuracy": float(np.mean((ours > threshold) == positive)),
            "f1": metrics.f1(ours > threshold, positive),
            metrics.MAJORITY: float(max(positive.mean(), 1 - positive.mean())),
        }
        if positive.any() and not positive.all():
            found |= {"roc_auc": metrics.roc_auc(ours, positive), "pr_auc": metrics.average_precision(ours, positive)}
        return found

    def defined_metrics(self, labels: Floats) -> Collection[str]:
        return self.evaluate(labels, labels).keys()

    def influence(self, metric: str, scores: Floats, labels: Floats, thresholds: ArrayLike, groups: Groups) -> Floats:
        called, positive = scores > np.asarray(thresholds)[:, None], labels == 1
        if metric == "accuracy":
            return np.asarray(called == positive, np.float64)
        if metric == "f1":
            return influence.f1(called, positive)
        return influence.roc_auc(scores, positive) if metric == "roc_auc" else influence.pr_auc(scores, positive)

    def effective_size(self, labels: Floats, groups: Groups, metric: str) -> int:
        """All pairs for accuracy, the positive ones for F1, and those of the rarer answer for an area."""
        positives = int(labels.sum())
        return {"accuracy": len(labels), "f1": positives}.get(metric, min(positives, len(labels) - positives))

    def _faults(self, scores: Floats, labels: Floats, threshold: float, groups: Groups, pairs: str) -> Iterator[str]:
        called, found = scores > threshold, self.evaluate(scores, labels, threshold)
        # To find a rare answer at all, a sound model gives up some accuracy.
        finds_rare = found[metrics.MAJORITY] > _LOPSIDED and self.agreement(scores, labels).beats_chance
        if called.all() or not called.any():
            yield f"The predictions are constant: the model says {self.label_names[int(called[0])]} to all of {pairs}."
        elif found["accuracy"] <= found[metrics.MAJORITY] and not finds_rare:
            yield (
                f"On {pairs}, the accuracy of {found['accuracy']:.3f} does not beat always giving the majority's "
                f"answer. The PR-AUC is {found['pr_auc']:.3f}, where guessing gives {labels.mean():.3f}."
            )


class Classes(TaskKind):
    """The kind of task whose labels number its classes. An output is a row of logits, and a score their softmax."""

    headline = "accuracy"
    metric_names = ("accuracy", "macro_f1", metrics.MAJORITY)
    validation_metrics = ("accuracy",)
    ordered = True

    def __str__(self) -> str:
        return f"the classes {', '.join(self.label_names[:-1])} and {self.label_names[-1]}"

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (len(self.label_names),)

    @property
    def allowed_labels(self) -> str:
        return f"{', '.join(self.label_names[:-1])} or {self.label_names[-1]}"

    def label_text(self, label: float) -> str:
        return self.label_names[int(label)]

    def summary(self, labels: Floats) -> str:
        shares = (f"{name} {np.mean(labels == number):.1%}" for number, name in enumerate(self.label_names))
        return f"{len(self.label_names)} classes: {', '.join(shares)}"

    def fit_line(self, similarities: Floats, labels: Floats) -> ClassLines:
        return ClassLines.fit(similarities, labels, len(self.label_names))

    def scores(self, outputs: Floats, calibration: Calibration | None) -> Floats:
        from scipy.special import softmax

        return np.asarray(softmax(outputs, axis=-1))

    def as_shares(self, scores: Floats) -> Floats:
        return scores

    def agreement(self, scores: Floats, labels: Floats, groups: Groups = None) -> Agreement:
        """The mean over the classes, each against the rest."""
        each = [Agreement.of(column, (labels == number).astype(float)) for number, column in enumerate(scores.T)]
        return Agreement(*np.mean(each, axis=0).tolist())

    def histogram(self, scores: ArrayLike, labels: ArrayLike, groups: Groups = None) -> NDArray[np.int64]:
        """The confusion matrix: the number of pairs by true class, in rows, and by likeliest class, in columns."""
        count = len(self.label_names)
        cells = count * np.asarray(labels, np.int64) + np.argmax(scores, axis=1)
        return np.bincount(cells, minlength=count**2).reshape(count, count)

    def evaluate(
        self, scores: ArrayLike, labels: ArrayLike, threshold: float = 0.0, groups: Groups = None
    ) -> dict[str, float]:
        counts = self.histogram(scores, labels)
        return {
            "accuracy": float(counts.trace() / counts.sum()),
            "macro_f1": metrics.macro_f1(counts),
            metrics.MAJORITY: float(counts.sum(axis=1).max() / counts.sum()),
        }

    def influence(self, metric: str, scores: Floats, labels: Floats, thresholds: ArrayLike, groups: Groups) -> Floats:
        called = scores.argmax(axis=-1)
        if metric == "accuracy":
            return np.asarray(called == labels, np.float64)
        return influence.macro_f1(called, labels, len(self.label_names))

    def effective_size(self, labels: Floats, groups: Groups, metric: str) -> int:
        """All pairs for accuracy. For macro-F1, as many as if every class were as small as the smallest."""
        counts = np.unique(labels, return_counts=True)[1]
        return len(labels) if metric == "accuracy" else len(counts) * int(counts.min())

    def _faults(self, scores: Floats, labels: Floats, threshold: float, groups: Groups, pairs: str) -> Iterator[str]:
        called, found = np.unique(scores.argmax(axis=1)), self.evaluate(scores, labels)
        missed = np.setdiff1d(labels, called)
        if len(called) == 1:
            yield f"The predictions are constant: the model says {self.label_names[called[0]]} to all of {pairs}."
        elif found["accuracy"] <= found[metrics.MAJORITY]:
            yield f"On {pairs}, the accuracy of {found['accuracy']:.3f} does not beat always naming the largest class."
        elif len(missed):
            names = " or ".join(map(self.label_text, missed))
            yield f"The model says {names} to none of {pairs}, though some have that label."


class Ranking(TaskKind):
    """The kind of task whose pairs come in groups, with the label 1 for a right answer.

    An output is also the score. It lies on no scale, and only orders the pairs of a group.
    """

    headline = "map"
    metric_names: ClassVar[tuple[str, ...]] = ("map", "mrr")
    validation_metrics = ("map",)
    ordered = grouped = True
    units = "groups"

    def __str__(self) -> str:
        return "right and wrong answers, in groups"

    @property
    def label_names(self) -> tuple[str, ...]:
        return "wrong", "right"

    def summary(self, labels: Floats) -> str:
        return f"ranking, {labels.mean():.1%} right answers"

    def fit_line(self, similarities: Floats, labels: Floats) -> Line:
        return Line(1, 0)

    def evaluate(
        self, scores: ArrayLike, labels: ArrayLike, threshold: float = 0.0, groups: Groups = None
    ) -> dict[str, float]:
        return self._means(self._by_group(scores, labels, groups))

    def judge(self, scores: Floats, labels: Floats, threshold: float, groups: Groups) -> tuple[Judge, int]:
        values = self._by_group(scores, labels, groups)
        return lambda chosen: self._means(values[chosen]), len(values)

    def influence(self, metric: str, scores: Floats, labels: Floats, thresholds: ArrayLike, groups: Groups) -> Floats:
        return np.array([self._by_group(run, labels, groups)[:, self.metric_names.index(metric)] for run in scores])

    def effective_size(self, labels: Floats, groups: Groups, metric: str) -> int:
        return len(set(groups or ()))

    def as_shares(self, scores: Floats) -> Floats:
        return ranks(scores) / len(scores)

    def histogram(self, scores: Floats, labels: Floats, groups: Groups = None) -> NDArray[np.int64]:
        """The number of wrong and of right answers at each rank in their groups. The last bin has all lower ranks."""
        counts = np.zeros((2, BINS), np.int64)
        for rows in group_rows(groups or ()):
            np.add.at(counts, (labels[rows].astype(int), ranks(-scores[rows]).clip(max=BINS).astype(int) - 1), 1)
        return counts

    def _faults(self, scores: Floats, labels: Floats, threshold: float, groups: Groups, pairs: str) -> Iterator[str]:
        found = self.evaluate(scores, labels, groups=groups)["map"]
        chance = self.evaluate(np.zeros(len(scores)), labels, groups=groups)["map"]
        if found <= chance:
            yield f"On {pairs}, the MAP of {found:.3f} does not beat a random order's {chance:.3f}."

    def _means(self, values: Floats) -> dict[str, float]:
        return dict(zip(self.metric_names, values.mean(axis=0).tolist(), strict=True)) if len(values) else {}

    def _by_group(self, scores: ArrayLike, labels: ArrayLike, groups: Groups) -> Floats:
        """[groups, metrics]"""
        if groups is None:
            raise ValueError("a ranking is judged by its groups, and these pairs have none")
        ours, right = np.asarray(scores, np.float64), np.asarray(labels) == 1
        return np.array([metrics.precision_and_reciprocal_rank(ours[rows], right[rows]) for rows in group_rows(groups)])


class Retrieval(Ranking):
    """The kind of task in which a pair's first text must find its second among those of all the pairs.

    A score is a cosine. The metrics take each pair's rank in place of its score: see `Relevance.ranks`.
    """

    headline = "mrr"
    metric_names = ("mrr", "recall_at_1", "recall_at_10")
    validation_metrics = ("mrr",)
    units = "clusters"

    def __str__(self) -> str:
        return "matches, which are to be found among all the texts"

    def summary(self, labels: Floats) -> str:
        return f"retrieval, {labels.sum():,.0f} matches"

    def diagnose(self, scores: Floats, labels: Floats, threshold: float, groups: Groups, pairs: str) -> Iterator[str]:
        if len(set(groups or ())) < FEW_CLUSTERS:
            yield f"With only {len(set(groups or ()))} cluster(s) in {pairs}, the metrics on them say little."

    def _by_group(self, scores: ArrayLike, labels: ArrayLike, groups: Groups) -> Floats:
        """[clusters, metrics]: the mean over each cluster's matches, so that a large one counts no more than any."""
        right = np.flatnonzero(np.asarray(labels) == 1)
        places = np.asarray(scores, np.float64)[right]
        by_match = np.column_stack([1 / places, places <= 1, places <= 10])
        return np.array([by_match[rows].mean(axis=0) for rows in group_rows(np.asarray(groups)[right])])


_KINDS: dict[str, type[TaskKind]] = {
    "graded": Graded,
    "binary": Binary,
    "classes": Classes,
    "ranking": Ranking,
    "retrieval": Retrieval,
}


def kind_of(target: Target) -> TaskKind:
    """The rules of the target's kind of task."""
    return _KINDS[target.kind](target)
