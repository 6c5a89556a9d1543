"""What differs between kinds of task, stated once for each kind. Only the losses need torch, and import it late."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import metrics
from .calibration import Calibration, calibrate
from .line import Line, least_squares_curve, least_squares_in_range
from .target import Target

if TYPE_CHECKING:
    from torch import Tensor

    from .losses import Loss

Floats = NDArray[np.float64]
ScaleLoss = Callable[[float, float], "Loss"]  # from the two ends of a scale

_WEAK_PEARSON = 0.2
_FLAT = 1e-3  # of the score range


@dataclass(frozen=True)
class TaskKind(ABC):
    """The rules of one kind of task, for labels from `low` to `high`.

    A model gives an *output* for each pair. A calibration, where the kind has one, turns that into the *score* that
    users see; else the two are the same.
    """

    low: float
    high: float

    headline: ClassVar[str]  # the metric that the papers rank by, and a study's default objective
    validation_metrics: ClassVar[tuple[str, ...]]  # the first of these that is defined picks the best epoch
    classes: ClassVar[tuple[str, ...]] = ()  # the name of each label, if labels are classes
    default_calibration: ClassVar[Calibration | None] = None

    @abstractmethod
    def __str__(self) -> str:
        """What the labels are, for a sentence."""

    @property
    @abstractmethod
    def allowed_labels(self) -> str:
        """The numbers that `admits` takes, for a sentence."""

    @abstractmethod
    def admits(self, labels: Floats) -> NDArray[np.bool_]:
        """Whether a model of this task could predict each label."""

    @abstractmethod
    def summary(self, labels: Floats) -> str:
        """The kind's name, and how these labels are spread."""

    @abstractmethod
    def loss(self, on_scale: ScaleLoss | None = None) -> "Loss":
        """A network's loss. `on_scale` is a network's own choice for labels on a scale."""

    @abstractmethod
    def from_logit(self, logits: "Tensor") -> "Tensor":
        """The outputs of a network that ends in one logit."""

    @abstractmethod
    def fit_line(self, similarities: Floats, labels: Floats) -> Line:
        """The rising line from raw similarities to outputs that suits the labels best."""

    @abstractmethod
    def evaluate(self, scores: ArrayLike, labels: ArrayLike, threshold: float = 0.0) -> dict[str, float]:
        """Every metric that suits the kind. Where there is a yes, it is a score above `threshold`."""

    @abstractmethod
    def influence(self, scores: Floats, labels: Floats, thresholds: ArrayLike) -> Floats:
        """[runs, pairs]: each pair's influence on each run's headline metric, from which its variance follows."""

    @abstractmethod
    def _weaknesses(self, scores: Floats, labels: Floats, threshold: float, pairs: str) -> Iterator[str]:
        """What `diagnose` finds where both the scores and the labels vary."""

    def diagnose(self, scores: Floats, labels: Floats, threshold: float, pairs: str) -> Iterator[str]:
        """Signs that a model has learnt nothing. `pairs` names them for a reader, as in "the dev pairs"."""
        if np.ptp(labels) == 0:
            yield f"The labels of {pairs} are all {labels[0]:g}, so the metrics on them say little."
        elif np.ptp(scores) < _FLAT * (self.high - self.low):
            yield f"The predictions are constant: all of {pairs} score about {scores.mean():.3g}."
        else:
            yield from self._weaknesses(scores, labels, threshold, pairs)

    def describe_training(self, labels: Floats) -> str:
        """What these training labels are, for a sentence."""
        return str(self)

    def fit_curve(self, cosines: Floats, labels: Floats) -> Line:
        """As `fit_line`, for similarities that are 1 for identical sentences, and crowd below that."""
        return self.fit_line(cosines, labels)

    def bounded(self, outputs: Floats) -> Floats:
        """The outputs, with none beyond what the kind allows."""
        return outputs

    def calibrate(self, outputs: Callable[[], ArrayLike], labels: Floats) -> Calibration | None:
        """Fit the calibration on validation pairs. `outputs` is called only if there is one to fit."""
        return None

    def balanced_weights(self, labels: NDArray[np.floating]) -> Floats:
        """A weight for each pair, of mean 1, that gives every class the same total."""
        return np.ones(len(labels))

    def resample(self, pairs: int, random: np.random.Generator) -> NDArray[np.int64]:
        """The rows of one bootstrap sample. The unit that is drawn is the pair."""
        return random.integers(pairs, size=pairs)


class Graded(TaskKind):
    """The kind of task whose labels and outputs are scores on a scale."""

    headline = "pearson"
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

    def loss(self, on_scale: ScaleLoss | None = None) -> "Loss":
        from .losses import SparseKL

        return (on_scale or SparseKL)(self.low, self.high)

    def from_logit(self, logits: "Tensor") -> "Tensor":
        return self.low + (self.high - self.low) * logits.sigmoid()

    def fit_line(self, similarities: Floats, labels: Floats) -> Line:
        whole_range = Line((self.high - self.low) / 2, (self.high + self.low) / 2)
        return Line.fit(similarities, lambda x: least_squares_in_range(x, labels, self.low, self.high)) or whole_range

    def fit_curve(self, cosines: Floats, labels: Floats) -> Line:
        return least_squares_curve(cosines, labels, self.low, self.high) or self.fit_line(cosines, labels)

    def bounded(self, outputs: Floats) -> Floats:
        return outputs.clip(self.low, self.high)

    def evaluate(self, scores: ArrayLike, labels: ArrayLike, threshold: float = 0.0) -> dict[str, float]:
        ours, gold = np.asarray(scores, np.float64), np.asarray(labels, np.float64)
        return {
            "pearson": metrics.pearson(ours, gold),
            "spearman": metrics.pearson(metrics.ranks(ours), metrics.ranks(gold)),
            "mse": float(np.mean((ours - gold) ** 2)),
        }

    def influence(self, scores: Floats, labels: Floats, thresholds: ArrayLike) -> Floats:
        return metrics.pearson_influence(scores, labels)

    def _weaknesses(self, scores: Floats, labels: Floats, threshold: float, pairs: str) -> Iterator[str]:
        if (pearson := metrics.pearson(scores, labels)) < _WEAK_PEARSON:
            yield f"The predictions hardly follow the labels of {pairs}: Pearson's r is {pearson:.2f}."


class Binary(TaskKind):
    """The yes-or-no kind of task, with labels 0 and 1. An output is a margin, and a score is a yes's probability."""

    headline = "accuracy"
    validation_metrics = ("roc_auc", "accuracy")  # with rare positives, accuracy favours a model that finds none
    classes = ("no", "yes")
    default_calibration = Calibration()

    def __str__(self) -> str:
        return "yes or no"

    @property
    def allowed_labels(self) -> str:
        return "0 or 1"

    def admits(self, labels: Floats) -> NDArray[np.bool_]:
        return np.isin(labels, (0, 1))

    def summary(self, labels: Floats) -> str:
        return f"binary, {labels.mean():.1%} positive"

    def describe_training(self, labels: Floats) -> str:
        return f"{self}, and {labels.mean():.1%} of the training pairs say yes"

    def loss(self, on_scale: ScaleLoss | None = None) -> "Loss":
        from .losses import Hinge

        return Hinge()

    def from_logit(self, logits: "Tensor") -> "Tensor":
        return logits

    def fit_line(self, similarities: Floats, labels: Floats) -> Line:
        return Line.fit(similarities, lambda x: calibrate(x, labels)) or Line(1, 0)

    def calibrate(self, outputs: Callable[[], ArrayLike], labels: Floats) -> Calibration:
        return calibrate(outputs(), labels)

    def balanced_weights(self, labels: NDArray[np.floating]) -> Floats:
        _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        return np.asarray(len(labels) / (len(counts) * counts[classes]), np.float64)

    def evaluate(self, scores: ArrayLike, labels: ArrayLike, threshold: float = 0.0) -> dict[str, float]:
        ours, positive = np.asarray(scores, np.float64), np.asarray(labels, np.float64) == 1
        found = {
            "accuracy": float(np.mean((ours > threshold) == positive)),
            "f1": metrics.f1(ours > threshold, positive),
            metrics.MAJORITY: float(max(positive.mean(), 1 - positive.mean())),
        }
        if positive.any() and not positive.all():
            found |= {"roc_auc": metrics.roc_auc(ours, positive), "pr_auc": metrics.average_precision(ours, positive)}
        return found

    def influence(self, scores: Floats, labels: Floats, thresholds: ArrayLike) -> Floats:
        return metrics.accuracy_influence(scores > np.asarray(thresholds)[:, None], labels)

    def _weaknesses(self, scores: Floats, labels: Floats, threshold: float, pairs: str) -> Iterator[str]:
        called, found = scores > threshold, self.evaluate(scores, labels, threshold)
        if called.all() or not called.any():
            yield f"The predictions are constant: the model says {self.classes[int(called[0])]} to all of {pairs}."
        elif found["accuracy"] <= found[metrics.MAJORITY]:
            yield (
                f"On {pairs}, the accuracy of {found['accuracy']:.3f} does not beat always giving the majority's "
                f"answer. The PR-AUC is {found['pr_auc']:.3f}, where guessing gives {labels.mean():.3f}."
            )


def kind_of(target: Target) -> TaskKind:
    kinds: dict[str, Callable[[float, float], TaskKind]] = {"graded": Graded, "binary": Binary}
    return kinds[target.kind](target.low, target.high)
