"""Intervals and tests for a change in a score, as pure functions on arrays. docs/statistics.md has the reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import exp, log, sqrt
from statistics import fmean, variance
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import fdtri, stdtrit

from mpsim.model.tasks.metrics import centred

from .ranking import direction

CONFIDENCE = 0.95
FEWEST_SEEDS = 3
FEWEST_PAIRS = 30
_SMALLEST_P = 1e-12
_SPREAD_LEVEL = 0.001  # strict, since the F test leans on normal tails


class Estimate(NamedTuple):
    """A value with its confidence interval."""

    value: float
    low: float
    high: float

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high


class Verdict(StrEnum):
    """What a test says of a change."""

    CONFIRMED = "confirmed"
    REVERSED = "reversed"
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "not distinguishable"


@dataclass(frozen=True)
class PairVariance:
    """The variance that a change, averaged over seeds, would have if the pairs were drawn again.

    `total` is that variance. `shared` is the part that every seed has alike, which their spread cannot show.
    In a task of ranking, whole groups are drawn, and `pairs` counts those.
    """

    pairs: int
    shared: float
    total: float


def pair_variance(tracks: Sequence[NDArray[np.float64]]) -> PairVariance:
    """A change's sampling variance, from each track's [seeds, pairs] differences in influence. Tracks weigh alike."""
    shared = total = 0.0
    for differences in tracks:
        seeds, pairs = differences.shape
        deviations = centred(differences)
        scale = pairs * max(pairs - 1, 1) * len(tracks) ** 2
        of_mean = float(np.sum(deviations.mean(axis=0) ** 2)) / scale
        of_each = float(np.sum(deviations**2)) / seeds / scale
        total += of_mean
        shared += (seeds * of_mean - of_each) / (seeds - 1)  # the mean covariance of two different seeds
    return PairVariance(sum(track.shape[1] for track in tracks), max(shared, 0.0), total)


def interval(changes: Sequence[float], sampling: PairVariance) -> Estimate:
    """The change to expect from a new seed on new pairs, given each seed's change on these."""
    mean, margin = fmean(changes), _margin(1 - CONFIDENCE, variance(changes), len(changes), sampling)
    return Estimate(mean, mean - margin, mean + margin)


def p_value(changes: Sequence[float], sampling: PairVariance) -> float:
    """The two-sided p-value: the level at which the interval just reaches zero."""
    size, spread = abs(fmean(changes)), variance(changes)

    def slack(log_level: float) -> float:
        return _margin(exp(log_level), spread, len(changes), sampling) - size

    if slack(0) >= 0:
        return 1.0
    return _SMALLEST_P if slack(log(_SMALLEST_P)) <= 0 else exp(brentq(slack, log(_SMALLEST_P), 0))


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


def pooled_limit(sides: Sequence[tuple[int, float]], among: int) -> float | None:
    """How far seeds alone part two means, given each one's count and standard deviation. None with one seed each.

    It is Student's t on the pooled spread, at Bonferroni's level for `among` such differences at once.
    """
    if not (freedom := sum(seeds - 1 for seeds, _ in sides)):
        return None
    pooled = sum((seeds - 1) * spread**2 for seeds, spread in sides) / freedom
    error = sqrt(pooled * sum(1 / seeds for seeds, _ in sides))
    return float(stdtrit(freedom, 1 - (1 - CONFIDENCE) / among / 2)) * error


def widest_spread(seeds: int, reference: float, freedom: int, among: int) -> float:
    """The standard deviation that so many seeds stay under, if they vary as those behind `reference` do.

    It is the F test, at Bonferroni's level for `among` spreads. `freedom` is the reference's degrees of freedom.
    """
    return reference * sqrt(fdtri(seeds - 1, freedom, 1 - _SPREAD_LEVEL / among))


def _margin(level: float, spread: float, seeds: int, sampling: PairVariance) -> float:
    """Banerjee's half-width: each variance has its own degrees of freedom. Welch's is too narrow with few seeds."""
    t_seeds, t_pairs = (float(stdtrit(count - 1, level / 2)) for count in (seeds, sampling.pairs))
    both = t_seeds**2 * spread / seeds + t_pairs**2 * sampling.shared
    return sqrt(max(both, t_pairs**2 * sampling.total))  # seeds can agree by luck
