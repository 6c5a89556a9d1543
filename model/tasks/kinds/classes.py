"""Tasks whose labels are named classes, such as entailment, neutral and contradiction."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import metrics
from ..agreement import Agreement
from ..calibration import Calibration
from ..line import ClassLines
from .base import Floats, Groups, ScaleLoss, TaskKind

if TYPE_CHECKING:
    from ..losses import Loss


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

    def loss(self, on_scale: ScaleLoss | None = None) -> "Loss":
        from ..losses import CrossEntropy

        return CrossEntropy(len(self.label_names))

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

    def influence(self, scores: Floats, labels: Floats, thresholds: ArrayLike, groups: Groups = None) -> Floats:
        return np.asarray(scores.argmax(axis=-1) == labels, np.float64)

    def _weaknesses(
        self, scores: Floats, labels: Floats, threshold: float, groups: Groups, pairs: str
    ) -> Iterator[str]:
        called, found = np.unique(scores.argmax(axis=1)), self.evaluate(scores, labels)
        if len(called) == 1:
            yield f"The predictions are constant: the model says {self.label_names[called[0]]} to all of {pairs}."
        elif found["accuracy"] <= found[metrics.MAJORITY]:
            yield f"On {pairs}, the accuracy of {found['accuracy']:.3f} does not beat always naming the largest class."
        elif len(missed := np.setdiff1d(labels, called)):
            names = " or ".join(map(self.label_text, missed))
            yield f"The model says {names} to none of {pairs}, though some have that label."
