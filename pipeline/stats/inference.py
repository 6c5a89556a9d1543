"""What all the tests of a change in a score share: the level, the verdicts, and the corrections for many tests."""

from collections.abc import Sequence
from enum import StrEnum
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import fdtri, ndtri, stdtrit

from .ranking import direction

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


def pooled_limit(sides: Sequence[tuple[int, float]], level: float) -> float | None:
    """How far seeds alone part two means, given each one's count and standard deviation. None with one seed each.

    It is Student's t on the pooled spread, and seeds alone pass it with the probability `level`.
    """
    if not (freedom := sum(seeds - 1 for seeds, _ in sides)):
        return None
    pooled = sum((seeds - 1) * spread**2 for seeds, spread in sides) / freedom
    error = sqrt(pooled * sum(1 / seeds for seeds, _ in sides))
    return float(stdtrit(freedom, 1 - level / 2)) * error


def known_limit(seeds: Sequence[int], spread: float, level: float) -> float:
    """As `pooled_limit`, for two means over so many seeds whose standard deviation is known."""
    return float(ndtri(1 - level / 2)) * spread * sqrt(sum(1 / count for count in seeds))


def widest_spread(seeds: int, reference: float, freedom: int, level: float) -> float:
    """The standard deviation that so many seeds stay under, if they vary as those behind `reference` do.

    It is the F test at this `level`. `freedom` is the reference's degrees of freedom.
    """
    return reference * sqrt(fdtri(seeds - 1, freedom, 1 - level))
