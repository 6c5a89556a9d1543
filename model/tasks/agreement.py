"""Whether scores order pairs as their labels do, or the other way round, by more than chance would."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .groups import group_rows
from .metrics import centred, ranks

_CLEAR_Z = 2.3  # a random order gets this far once in a hundred
_CLEAR_EFFECT = 0.2  # a ROC-AUC of 0.4 or 0.6


class Agreement(NamedTuple):
    """A rank correlation. `effect` is 1 for the labels' own order and -1 for its reverse: for yes and no, 2 AUC - 1.

    `z` is its distance from 0, in standard deviations of a random order's.
    """

    effect: float
    z: float

    @classmethod
    def of(cls, scores: NDArray[np.float64], labels: NDArray[np.float64], groups: Sequence[str] | None = None) -> Self:
        """With `groups`, only the order within each counts."""
        found = best = variance = 0.0
        for rows in group_rows(groups or [""] * len(labels)):
            ours, theirs = centred(ranks(scores[rows])), centred(ranks(labels[rows]))
            found += float(ours @ theirs)
            best += float(np.arange(len(rows)) @ np.sort(theirs))
            variance += float(ours @ ours) * float(theirs @ theirs) / max(len(rows) - 1, 1)
        return cls(found / best, found / variance**0.5) if variance else cls(0.0, 0.0)

    @classmethod
    def pooled(cls, parts: Sequence["Agreement"]) -> Self:
        """Of sets of pairs that share none, such as folds, by Stouffer's method."""
        return cls(fmean(part.effect for part in parts), sum(part.z for part in parts) / len(parts) ** 0.5)

    @property
    def beats_chance(self) -> bool:
        return self.z > _CLEAR_Z

    @property
    def is_reversed(self) -> bool:
        return self.z < -_CLEAR_Z and self.effect < -_CLEAR_EFFECT
