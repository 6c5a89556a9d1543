"""What every kind of task answers. Only the losses need torch, and import it late."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..agreement import Agreement
from ..calibration import Calibration
from ..line import ClassLines, Line
from ..target import Target

if TYPE_CHECKING:
    from torch import Tensor

    from ..losses import Loss

Floats = NDArray[np.float64]
Groups = Sequence[str] | None  # the name of each pair's group, in a task of ranking
ScaleLoss = Callable[[float, float], "Loss"]  # from the two ends of a scale
# From the numbers of some units to one model's metrics on them. A metric may be missing where it is undefined.
Judge = Callable[[NDArray[np.int64]], dict[str, float]]

BINS = 20
_FLAT = 1e-3  # of the score range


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
        """Of one pair's output and score: a number, or a row."""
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
    def loss(self, on_scale: ScaleLoss | None = None) -> "Loss":
        """A network's loss. `on_scale` is a network's own choice for labels on a scale."""

    @abstractmethod
    def fit_line(self, similarities: Floats, labels: Floats) -> Line | ClassLines:
        """The line from raw similarities to outputs that suits the labels best."""

    @abstractmethod
    def evaluate(
        self, scores: ArrayLike, labels: ArrayLike, threshold: float = 0.0, groups: Groups = None
    ) -> dict[str, float]:
        """Every metric that suits the kind. Where there is a yes, it is a score above `threshold`."""

    @abstractmethod
    def influence(self, scores: Floats, labels: Floats, thresholds: ArrayLike, groups: Groups = None) -> Floats:
        """[runs, units]: each unit's influence on each run's headline metric, from which its variance follows."""

    @abstractmethod
    def _weaknesses(
        self, scores: Floats, labels: Floats, threshold: float, groups: Groups, pairs: str
    ) -> Iterator[str]:
        """What `diagnose` finds where both the scores and the labels vary."""

    def defined_metrics(self, labels: Floats) -> Collection[str]:
        """Those of its metrics that pairs with these labels have."""
        return self.metric_names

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
            yield from self._weaknesses(scores, labels, threshold, groups, pairs)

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

    def from_logit(self, logits: "Tensor") -> "Tensor":
        """The outputs of a network that ends in one logit."""
        return logits

    def fit_curve(self, cosines: Floats, labels: Floats) -> Line | ClassLines:
        """As `fit_line`, for similarities that are 1 for identical sentences, and crowd below that."""
        return self.fit_line(cosines, labels)

    def bounded(self, outputs: Floats) -> Floats:
        """The outputs, with none beyond what the kind allows."""
        return outputs

    def scores(self, outputs: Floats, calibration: Calibration | None) -> Floats:
        """What users see of a model's outputs."""
        return calibration.probabilities(outputs) if calibration else outputs

    def calibrate(self, outputs: Callable[[], ArrayLike], labels: Floats) -> Calibration | None:
        """Fit the calibration on validation pairs. `outputs` is called only if there is one to fit."""
        return None

    def balanced_weights(self, labels: NDArray[np.floating]) -> Floats:
        """A weight for each pair, of mean 1, that gives every class the same total."""
        if not self.label_names:
            return np.ones(len(labels))
        _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        return np.asarray(len(labels) / (len(counts) * counts[classes]), np.float64)
