"""What every significance test shares: the confidence level, the verdicts, and Holm's correction."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from .ranking import direction

# For each kind of task's main metric, the change that is negligible unless a study says otherwise.
MARGINS = {"pearson": 0.005, "accuracy": 0.01, "map": 0.01}
CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A value with its confidence interval."""

    value: float
    low: float
    high: float

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


class Verdict(StrEnum):
    """What a test says of a change."""

    IDENTICAL = "identical to the baseline"
    CONFIRMED = "confirmed"
    REVERSED = "reversed"
    BETTER = "better"
    WORSE = "worse"
    NEGLIGIBLE = "negligible"
    SMALLER = "smaller than quoted"
    UNCLEAR = "not distinguishable"


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the same order."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in adjusted]


def is_significant(p: float) -> bool:
    return p < 1 - CONFIDENCE


def verdict(metric: str, change: float, *, clear: bool, quoted: float | None = None) -> Verdict:
    """The direction of a change that is `clear` of noise, against that of a `quoted` change if there is one."""
    if not clear:
        return Verdict.UNCLEAR
    if quoted is None:
        return Verdict.BETTER if direction(metric) * change > 0 else Verdict.WORSE
    return Verdict.CONFIRMED if (change > 0) == (quoted > 0) else Verdict.REVERSED
