"""Tasks that ask for the right answers of each group, such as a question's, to come first."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..groups import group_rows
from ..line import Line
from ..metrics import ranks
from ..rank_metrics import precision_and_reciprocal_rank
from .base import BINS, Floats, Groups, Judge, ScaleLoss, TaskKind

if TYPE_CHECKING:
    from ..losses import Loss


class Ranking(TaskKind):
    """The kind of task whose pairs come in groups, with the label 1 for a right answer.

    An output is also the score. It lies on no scale, and only orders the pairs of a group.
    """

    headline = "map"
    metric_names = ("map", "mrr")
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

    def loss(self, on_scale: ScaleLoss | None = None) -> "Loss":
        from ..losses import Logistic

        return Logistic(self)

    def fit_line(self, similarities: Floats, labels: Floats) -> Line:
        return Line(1, 0)

    def evaluate(
        self, scores: ArrayLike, labels: ArrayLike, threshold: float = 0.0, groups: Groups = None
    ) -> dict[str, float]:
        return self._means(_by_group(scores, labels, groups))

    def judge(self, scores: Floats, labels: Floats, threshold: float, groups: Groups) -> tuple[Judge, int]:
        values = _by_group(scores, labels, groups)
        return lambda chosen: self._means(values[chosen]), len(values)

    def influence(self, scores: Floats, labels: Floats, thresholds: ArrayLike, groups: Groups = None) -> Floats:
        return np.array([_by_group(run, labels, groups)[:, 0] for run in scores])

    def as_shares(self, scores: Floats) -> Floats:
        return ranks(scores) / len(scores)

    def histogram(self, scores: Floats, labels: Floats, groups: Groups = None) -> NDArray[np.int64]:
        """The number of wrong and of right answers at each rank in their groups. The last bin has all lower ranks."""
        counts = np.zeros((2, BINS), np.int64)
        for rows in group_rows(groups or ()):
            np.add.at(counts, (labels[rows].astype(int), ranks(-scores[rows]).clip(max=BINS).astype(int) - 1), 1)
        return counts

    def _weaknesses(
        self, scores: Floats, labels: Floats, threshold: float, groups: Groups, pairs: str
    ) -> Iterator[str]:
        found, chance = (self.evaluate(each, labels, groups=groups)["map"] for each in (scores, np.zeros(len(scores))))
        if found <= chance:
            yield f"On {pairs}, the MAP of {found:.3f} does not beat a random order's {chance:.3f}."

    def _means(self, values: Floats) -> dict[str, float]:
        return dict(zip(self.metric_names, values.mean(axis=0).tolist(), strict=True)) if len(values) else {}


def _by_group(scores: ArrayLike, labels: ArrayLike, groups: Groups) -> Floats:
    """[groups, 2]: the average precision and the reciprocal rank."""
    if groups is None:
        raise ValueError("a ranking is judged by its groups, and these pairs have none")
    ours, right = np.asarray(scores, np.float64), np.asarray(labels) == 1
    return np.array([precision_and_reciprocal_rank(ours[rows], right[rows]) for rows in group_rows(groups)])
