"""The noise of a variant's mean change, from seeds and the sampling of pairs. docs/statistics.md has the method."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from math import log
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from mpsim.model.tasks.metrics import centred

from .inference import CONFIDENCE, Estimate

Floats = NDArray[np.float64]
Links = NDArray[np.intp] | None  # what `links` gives, or None for independent units
Numbers = Any  # a number, or an array with one for each change

FEWEST_SEEDS = 3
FEWEST_PAIRS = 30
_SMALLEST_P = 1e-12
_BISECTIONS = 30  # give a p-value seven digits
_OUTLYING = 4  # a variance joins the pool as at most this many medians, so that one noisy variant spares the rest
_MOST_GAIN = 2  # the pool has at most this many times one variant's degrees of freedom; more costs coverage


@dataclass(frozen=True)
class PairVariance:
    """The variance that a change, averaged over seeds, would have if the pairs were drawn again.

    `total` is that variance. `shared` is the part that every seed has alike, which their spread cannot show.
    `pairs` counts the units that the metric rests on: groups in a task of ranking, or a rare label's pairs.
    """

    pairs: int
    shared: float
    total: float


@dataclass(frozen=True)
class SeedPool:
    """The variance of a change between seeds, pooled over a task's variants, and its degrees of freedom."""

    variance: Numbers
    freedom: Numbers


@dataclass(frozen=True)
class Noise:
    """How far a mean change over so many `seeds` may be from the truth. `variance` is that of its own seeds.

    With arrays in place of its numbers, also those of `sampling`, it is the noise of many changes at once.
    """

    seeds: Numbers
    variance: Numbers
    pool: SeedPool
    sampling: PairVariance

    @classmethod
    def of(cls, by_seed: Floats, sampling: PairVariance) -> Self:
        """The noise of changes that pool their variances. `by_seed` is as for `seed_pool`."""
        seeds, _, variances = _spread(by_seed)
        pool = seed_pool(by_seed)
        return cls(seeds, variances, SeedPool(pool.variance[..., None], pool.freedom[..., None]), sampling)

    def interval(self, change: Numbers, comparisons: int = 1) -> Estimate:
        """The confidence interval of the change to expect from a new seed on new pairs.

        Args:
            change: The mean change over the seeds.
            comparisons: How many intervals must all hold at once, by Bonferroni's correction.
        """
        half_width = self.half_width((1 - CONFIDENCE) / comparisons)
        return Estimate(change, change - half_width, change + half_width)

    def p_value(self, distance: Numbers) -> Numbers:
        """The two-sided p-value: the level at which the interval just reaches this distance from its middle."""
        log_p, step = np.zeros(np.shape(distance)), -log(_SMALLEST_P)
        for _ in range(_BISECTIONS):
            step /= 2
            log_p = log_p - step * (self.half_width(np.exp(log_p - step)) < abs(distance))
        return np.exp(log_p)

    def half_width(self, level: Numbers) -> Numbers:
        """Half of Banerjee's interval, where each variance has its own t. Welch's is too narrow with few seeds."""
        freedoms = self.pool.freedom, self.seeds - 1, self.sampling.pairs - 1
        t_pool, t_own, t_pairs = (stdtrit(freedom, level / 2) for freedom in freedoms)
        pooled = (self.pool.variance + np.minimum(self.variance, self.pool.variance)) / 2  # a quiet one goes halfway
        excess = np.maximum(self.variance - self.pool.variance, 0)  # the other variants say nothing of this part
        of_seeds = (t_pool**2 * pooled + t_own**2 * excess) / self.seeds
        both = of_seeds + t_pairs**2 * self.sampling.shared
        return np.sqrt(np.maximum(both, t_pairs**2 * self.sampling.total))  # seeds can agree by luck

    def with_seeds(self, seeds: Numbers) -> "Noise":
        """The noise to expect of more seeds on the same pairs."""
        pairs, shared, total = self.sampling.pairs, self.sampling.shared, self.sampling.total
        pool = replace(self.pool, freedom=self.pool.freedom * (seeds - 1) / (self.seeds - 1))
        sampling = PairVariance(pairs, shared, shared + (total - shared) * self.seeds / seeds)
        return Noise(seeds, self.variance, pool, sampling)

    def against_one_run(self) -> "Noise":
        """The noise of the mean's distance from a single run, such as a paper's, that is as noisy as one of ours."""
        wider = 1 + self.seeds  # the mean's variance is then 1 / seeds + 1 times a run's
        pool = replace(self.pool, variance=self.pool.variance * wider)
        return replace(self, variance=self.variance * wider, pool=pool)

    def at_least(self, total: Numbers) -> "Noise":
        """This noise, if the sampling of pairs is known to have at least this variance."""
        return replace(self, sampling=replace(self.sampling, total=np.maximum(self.sampling.total, total)))


def links(a: Sequence[Hashable], b: Sequence[Hashable]) -> NDArray[np.intp]:
    """[pairs, 2]: a number for each of a pair's sentences, which equal sentences share."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(side, len(numbers)) for side in (*a, *b)], np.intp).reshape(2, -1).T


def pair_variance(tracks: Sequence[Floats], linked: Sequence[Links] = ()) -> PairVariance:
    """A change's sampling variance. Tracks weigh alike.

    Args:
        tracks: Each track's [seeds, pairs] differences in influence.
        linked: Each track's `links`. Pairs that share a sentence may err together, which never narrows the result.
    """
    shared = total = 0.0
    for differences, sentences in zip(tracks, linked or [None] * len(tracks), strict=True):
        seeds, deviations = len(differences), centred(differences)
        variances = _variances_of_means(np.vstack([deviations.mean(axis=0), deviations]), sentences) / len(tracks) ** 2
        of_mean, of_each = variances[:, 0], variances[:, 1:].mean(axis=1)
        total += float(of_mean.max())
        shared += float(np.max(seeds * of_mean - of_each)) / (seeds - 1)  # the mean covariance of two different seeds
    return PairVariance(sum(track.shape[1] for track in tracks), max(shared, 0.0), total)


def _variances_of_means(deviations: Floats, sentences: Links) -> Floats:
    """[estimates, rows]: the variance of each row's mean if pairs are independent and, where it can be told, if not.

    The second is the dyadic cluster-robust variance of Aronow, Samii and Assenova (2015).
    """
    pairs = deviations.shape[1]
    independent: Floats = np.sum(deviations**2, axis=1) / (pairs * max(pairs - 1, 1))
    if sentences is None:
        return independent[None]
    low, high = np.sort(sentences).T
    distinct = low != high
    either = np.concatenate([low, high[distinct]])
    both = np.unique((low * (high.max() + 1) + high)[distinct], return_inverse=True)[1]

    def products(row: Floats) -> float:
        """The sum of row[i] * row[j] wherever i and j share a sentence. Those that share both count only once."""
        twice = np.bincount(both, row[distinct])
        once = np.bincount(either, np.concatenate([row, row[distinct]]))
        return float(once @ once - twice @ twice)

    unlinked = pairs**2 - products(np.ones(pairs))
    if unlinked < pairs**2 / 2:  # as if there were fewer than two clusters, which show nothing of their spread
        return independent[None]
    return np.array([independent, [products(row) / unlinked for row in deviations]])


def seed_pool(by_seed: ArrayLike) -> SeedPool:
    """Pool the variances of each variant's changes, seed by seed, from one baseline. One variant is its own pool.

    Args:
        by_seed: [variants, seeds]. A variant with fewer seeds ends in NaN. Axes before these hold other pools.
    """
    seeds, deviations, variances = _spread(by_seed)
    count = variances.shape[-1]
    lower_median = np.sort(variances)[..., [(count - 1) // 2]]
    variance = np.average(np.minimum(variances, _OUTLYING * lower_median), axis=-1, weights=seeds - 1)
    independent = count / (1 + (count - 1) * _correlation(deviations, seeds) ** 2)
    return SeedPool(variance, np.minimum(independent, _MOST_GAIN) * np.mean(seeds - 1, axis=-1))


def _spread(by_seed: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Each change's number of seeds, their deviations from its mean, and their variance."""
    changes = np.asarray(by_seed, np.float64)
    present = ~np.isnan(changes)
    shifted = changes - changes[..., :1]  # so that a constant series comes out as exact zeros
    deviations = np.where(present, shifted - np.nanmean(shifted, axis=-1, keepdims=True), 0)
    seeds = present.sum(axis=-1)
    return seeds, deviations, np.sum(deviations**2, axis=-1) / (seeds - 1)


def _correlation(deviations: Floats, seeds: Floats) -> Floats:
    """The mean correlation of two variants' changes. Their shared baseline makes it a half, or more if it is noisy."""
    lengths = np.linalg.norm(deviations, axis=-1)
    complete = (seeds == seeds.max(axis=-1, keepdims=True)) & (lengths > 0)  # whose seeds line up
    count = complete.sum(axis=-1)
    directions = deviations / np.where(complete, lengths, np.inf)[..., None]
    total = np.sum(directions.sum(axis=-2) ** 2, axis=-1) - count  # of each variant's correlation with each other
    return np.where(count < 2, 1.0, np.maximum(0.5, total / np.maximum(count * (count - 1), 1)))
