"""The noise of a variant's mean change, from seeds and the sampling of pairs. docs/statistics.md has the method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import exp, log, sqrt
from statistics import fmean, median_low

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from mpsim.model.tasks.metrics import centred

from .inference import CONFIDENCE, Estimate

FEWEST_SEEDS = 3
FEWEST_PAIRS = 30
_SMALLEST_P = 1e-12
_OUTLYING = 4  # a variance joins the pool as at most this many medians, so that one noisy variant spares the rest
_MOST_GAIN = 2  # the pool has at most this many times one variant's degrees of freedom; more costs coverage


@dataclass(frozen=True)
class PairVariance:
    """The variance that a change, averaged over seeds, would have if the pairs were drawn again.

    `total` is that variance. `shared` is the part that every seed has alike, which their spread cannot show.
    In a task of ranking, whole groups are drawn, and `pairs` counts those.
    """

    pairs: int
    shared: float
    total: float


@dataclass(frozen=True)
class SeedPool:
    """The variance of a change between seeds, pooled over a task's variants, and its degrees of freedom."""

    variance: float
    freedom: float


@dataclass(frozen=True)
class Noise:
    """How far a mean change over so many `seeds` may be from the truth. `variance` is that of its own seeds."""

    seeds: int
    variance: float
    pool: SeedPool
    sampling: PairVariance

    def interval(self, change: float, comparisons: int = 1) -> Estimate:
        """The confidence interval of the change to expect from a new seed on new pairs.

        Args:
            change: The mean change over the seeds.
            comparisons: How many intervals must all hold at once, by Bonferroni's correction.
        """
        half_width = self._half_width((1 - CONFIDENCE) / comparisons)
        return Estimate(change, change - half_width, change + half_width)

    def p_value(self, distance: float) -> float:
        """The two-sided p-value: the level at which the interval just reaches this distance from its middle."""
        from scipy.optimize import brentq  # slow to import, and a sweep reads this module too

        def slack(log_level: float) -> float:
            return self._half_width(exp(log_level)) - abs(distance)

        if slack(0) >= 0:
            return 1.0
        if slack(log(_SMALLEST_P)) <= 0:
            return _SMALLEST_P
        return exp(brentq(slack, log(_SMALLEST_P), 0))

    def with_seeds(self, seeds: int) -> "Noise":
        """The noise to expect of more seeds on the same pairs."""
        pairs, shared, total = self.sampling.pairs, self.sampling.shared, self.sampling.total
        pool = replace(self.pool, freedom=self.pool.freedom * (seeds - 1) / (self.seeds - 1))
        sampling = PairVariance(pairs, shared, shared + (total - shared) * self.seeds / seeds)
        return Noise(seeds, self.variance, pool, sampling)

    def at_least(self, total: float) -> "Noise":
        """This noise, if the sampling of pairs is known to have at least this variance."""
        return replace(self, sampling=replace(self.sampling, total=max(self.sampling.total, total)))

    def _half_width(self, level: float) -> float:
        """Half of Banerjee's interval, where each variance has its own t. Welch's is too narrow with few seeds."""
        freedoms = self.pool.freedom, self.seeds - 1, self.sampling.pairs - 1
        t_pool, t_own, t_pairs = stdtrit(freedoms, level / 2).tolist()
        pooled = min(self.pool.variance, (self.pool.variance + self.variance) / 2)  # a quiet variant goes halfway
        excess = max(self.variance - self.pool.variance, 0)  # the other variants say nothing of this part
        of_seeds = (t_pool**2 * pooled + t_own**2 * excess) / self.seeds
        both = of_seeds + t_pairs**2 * self.sampling.shared
        return sqrt(max(both, t_pairs**2 * self.sampling.total))  # seeds can agree by luck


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


def seed_pool(changes: Sequence[Sequence[float]]) -> SeedPool:
    """Pool the variances of each variant's changes, seed by seed, from one baseline. One variant is its own pool."""
    variances = [float(np.var(each, ddof=1)) for each in changes]
    freedoms = [len(each) - 1 for each in changes]
    most = _OUTLYING * median_low(variances)
    independent = len(changes) / (1 + (len(changes) - 1) * _correlation(changes) ** 2)
    gain = min(independent, _MOST_GAIN)
    return SeedPool(fmean([min(each, most) for each in variances], freedoms), gain * fmean(freedoms))


def _correlation(changes: Sequence[Sequence[float]]) -> float:
    """The mean correlation of two variants' changes. Their shared baseline makes it a half, or more if it is noisy."""
    seeds = max(map(len, changes))
    complete = [each for each in changes if len(each) == seeds and np.ptp(each) > 0]  # whose seeds line up
    if len(complete) < 2:
        return 1.0
    correlations = np.asarray(np.corrcoef(complete))[np.triu_indices(len(complete), 1)]
    return max(0.5, float(correlations.mean()))
