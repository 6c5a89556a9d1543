"""Intervals for a change within slices of the pairs, which all hold at once. docs/errors.md has the method."""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .inference import CONFIDENCE, Estimate
from .noise import FEWEST_PAIRS, FEWEST_SEEDS, Links, Noise, SeedPool, pair_variance, seed_pool


def slice_intervals(
    slices: Sequence[NDArray[np.float64]], linked: Sequence[Links] = (), *, shares: bool
) -> list[Estimate | None]:
    """The interval of each slice's mean change, with Bonferroni's correction. A slice of too few pairs has None.

    With too few seeds, the intervals cover the sampling of pairs alone.

    Args:
        slices: For each slice, the [seeds, pairs] changes in a pair's score. Slices may overlap.
        linked: For each slice, the `links` of its pairs, unless they count as independent.
        shares: Whether a pair scores between 0 and 1, as in accuracy.
    """
    large = {at: changes for at, changes in enumerate(slices) if changes.shape[1] >= FEWEST_PAIRS}
    if not large:
        return [None] * len(slices)
    if len(slices[0]) < FEWEST_SEEDS:  # as if all seeds had given their mean
        large = {at: np.tile(changes.mean(axis=0), (FEWEST_SEEDS, 1)) for at, changes in large.items()}
    # A seed's luck averages out over a slice's pairs, so slices pool their variances per pair.
    pool = seed_pool([(changes.mean(axis=1) * sqrt(changes.shape[1])).tolist() for changes in large.values()])
    intervals = {at: _interval(each, linked[at : at + 1], pool, len(large), shares) for at, each in large.items()}
    return [intervals.get(at) for at in range(len(slices))]


def _interval(
    changes: NDArray[np.float64], linked: Sequence[Links], per_pair: SeedPool, comparisons: int, shares: bool
) -> Estimate:
    seeds, pairs = changes.shape
    by_seed = changes.mean(axis=1)
    pool = SeedPool(per_pair.variance / pairs, per_pair.freedom)
    noise = Noise(seeds, float(by_seed.var(ddof=1)), pool, pair_variance([changes], linked))
    change = float(by_seed.mean())
    if shares:
        # Two models can agree on a small slice by luck. This is the end of Wilson's interval for no disagreement.
        z = ndtri((1 - CONFIDENCE) / comparisons / 2)
        unseen = z**2 / (pairs + z**2)
        noise = noise.at_least(unseen * (1 - unseen) / pairs)
        return Estimate(*np.clip(noise.interval(change, comparisons), -1, 1))
    return noise.interval(change, comparisons)
