"""Tasks whose labels are yes and no."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .. import metrics
from ..calibration import Calibration, calibrate
from ..line import Line
from .base import Floats, Groups, ScaleLoss, TaskKind

if TYPE_CHECKING:
    from ..losses import Loss

_LOPSIDED = 0.75  # the commoner answer's share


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

    def loss(self, on_scale: ScaleLoss | None = None) -> "Loss":
        from ..losses import Hinge

        return Hinge()

    def fit_line(self, similarities: Floats, labels: Floats) -> Line:
        return Line.fit(similarities, lambda x: calibrate(x, labels)) or Line(1, 0)

    def calibrate(self, outputs: Callable[[], ArrayLike], labels: Floats) -> Calibration:
        return calibrate(outputs(), labels)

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

    def influence(self, scores: Floats, labels: Floats, thresholds: ArrayLike, groups: Groups = None) -> Floats:
        return metrics.accuracy_influence(scores > np.asarray(thresholds)[:, None], labels)

    def _weaknesses(
        self, scores: Floats, labels: Floats, threshold: float, groups: Groups, pairs: str
    ) -> Iterator[str]:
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
