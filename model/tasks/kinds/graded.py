"""Tasks whose labels are scores on a scale."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import metrics
from ..line import Line, least_squares_curve, least_squares_in_range
from .base import Floats, Groups, ScaleLoss, TaskKind

if TYPE_CHECKING:
    from torch import Tensor

    from ..losses import Loss

_WEAK_PEARSON = 0.2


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

    def loss(self, on_scale: ScaleLoss | None = None) -> "Loss":
        from ..losses import SparseKL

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

    def evaluate(
        self, scores: ArrayLike, labels: ArrayLike, threshold: float = 0.0, groups: Groups = None
    ) -> dict[str, float]:
        ours, gold = np.asarray(scores, np.float64), np.asarray(labels, np.float64)
        return {
            "pearson": metrics.pearson(ours, gold),
            "spearman": metrics.pearson(metrics.ranks(ours), metrics.ranks(gold)),
            "mse": float(np.mean((ours - gold) ** 2)),
        }

    def influence(self, scores: Floats, labels: Floats, thresholds: ArrayLike, groups: Groups = None) -> Floats:
        return metrics.pearson_influence(scores, labels)

    def _weaknesses(
        self, scores: Floats, labels: Floats, threshold: float, groups: Groups, pairs: str
    ) -> Iterator[str]:
        if (pearson := metrics.pearson(scores, labels)) < _WEAK_PEARSON:
            yield f"The predictions hardly follow the labels of {pairs}: Pearson's r is {pearson:.2f}."
