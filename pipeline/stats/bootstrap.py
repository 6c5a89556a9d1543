"""Paired bootstrap intervals: every model is judged on the same resamples of the pairs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .inference import CONFIDENCE

RESAMPLES = 1000

# From the numbers of some pairs to one model's metrics on them. A metric may be missing where it is undefined.
Judge = Callable[[NDArray[np.int64]], dict[str, float]]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Standing(NamedTuple):
    """A model's metric, and that metric less the first model's."""

    own: Estimate
    difference: Estimate


def paired_bootstrap(judges: Sequence[Judge], pairs: int, metrics: Sequence[str]) -> dict[str, list[Standing]]:
    """For each metric, the standing of each model. The intervals are percentiles, and repeat from run to run."""

    def measure(rows: NDArray[np.int64]) -> list[list[float]]:
        results = [judge(rows) for judge in judges]
        return [[result.get(metric, np.nan) for result in results] for metric in metrics]

    random = np.random.default_rng(0)
    observed = np.array(measure(np.arange(pairs)))  # [metrics, models]
    resampled = np.array([measure(random.integers(pairs, size=pairs)) for _ in range(RESAMPLES)])
    own = _estimates(observed, resampled)
    differences = _estimates(observed - observed[:, :1], resampled - resampled[..., :1])
    return {metric: list(map(Standing, *rows)) for metric, *rows in zip(metrics, own, differences, strict=True)}


def _estimates(observed: NDArray[np.float64], resampled: NDArray[np.float64]) -> list[list[Estimate]]:
    ends = np.nanquantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
    return [[Estimate(*cell) for cell in row] for row in np.stack([observed, *ends], axis=-1).tolist()]
