"""What a training step minimises: each pair's own loss, or its loss against the other answers of its group."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from mpsim.model.tasks.metrics import group_rows

from ..tasks.losses import Loss
from .batching import Indices

_RIVALS = 8  # pairs of one group that a step compares. A few, so that a batch holds several groups.


class Objective(Protocol):
    """The batches of an epoch, of which there are `steps`, and the loss of each of their pairs."""

    steps: int

    def batches(self, random: np.random.Generator) -> Sequence[Indices]: ...

    def losses(self, outputs: Tensor, rows: Tensor) -> Tensor: ...


class Pointwise:
    """Each pair against its own label, weighed by its `importance`."""

    def __init__(self, loss: Loss, labels: Tensor, importance: Tensor, batch_size: int) -> None:
        self._loss, self._labels, self._importance, self._batch_size = loss, labels, importance, batch_size
        self.steps = math.ceil(len(labels) / batch_size)

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        return np.split(random.permutation(len(self._labels)), self._batch_size * np.arange(1, self.steps))

    def losses(self, outputs: Tensor, rows: Tensor) -> Tensor:
        return self._loss.losses(outputs, self._labels[rows]) * self._importance[rows]


class Pairwise:
    """RankNet's loss (Burges et al. 2005): a right answer should outscore each wrong one of its group.

    Each epoch cuts the groups into random parts. A part without a right answer, or without a wrong one, borrows one.
    """

    def __init__(
        self, loss: Loss, labels: NDArray[np.floating], groups: Sequence[str], batch_size: int, device: torch.device
    ) -> None:
        self._loss, self._labels, self._groups = loss, labels, [np.array(rows) for rows in group_rows(groups)]
        self._signs = torch.tensor(2 * labels - 1, dtype=torch.float32, device=device)
        self._group_of = torch.tensor(np.unique(groups, return_inverse=True)[1], device=device)
        self.steps = min(math.ceil(len(labels) / batch_size), sum(map(_part_count, self._groups)))

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        parts = [part for rows in self._groups for part in self._parts(rows, random)]
        steps = np.array_split(random.permutation(len(parts)), self.steps)
        return [np.unique(np.concatenate([parts[number] for number in step])) for step in steps]

    def losses(self, outputs: Tensor, rows: Tensor) -> Tensor:
        scores, signs, groups = self._loss.predict(outputs), self._signs[rows], self._group_of[rows]
        rivals = (groups[:, None] == groups) & (signs[:, None] != signs)
        against_each = functional.softplus(signs[:, None] * (scores - scores[:, None]))
        return (against_each * rivals).sum(1) / rivals.sum(1).clamp(min=1)

    def _parts(self, rows: Indices, random: np.random.Generator) -> list[Indices]:
        labels = self._labels[rows]
        by_label = {label: rows[labels == label] for label in np.unique(labels)}
        return [
            np.array(
                [*part, *(random.choice(some) for label, some in by_label.items() if label not in self._labels[part])]
            )
            for part in np.array_split(random.permutation(rows), _part_count(rows))
        ]


def _part_count(rows: Indices) -> int:
    return math.ceil(len(rows) / _RIVALS)
