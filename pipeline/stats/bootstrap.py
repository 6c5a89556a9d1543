"""Paired bootstrap intervals: every model is judged on the same resamples of the pairs, or of their groups."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from mpsim.model.tasks.kinds import Judge

from .inference import CONFIDENCE, Estimate

RESAMPLES = 1000


def paired_bootstrap(
    judges: Sequence[Judge], units: int, metrics: Sequence[str]
) -> dict[str, list[tuple[Estimate, Estimate]]]:
    """For each metric and model: its value, and that less the first model's. Intervals are seeded percentiles."""

    def measure(rows: NDArray[np.int64]) -> list[list[float]]:
        results = [judge(rows) for judge in judges]
        return [[result.get(metric, np.nan) for result in results] for metric in metrics]

    random = np.random.default_rng(0)
    observed = np.array(measure(np.arange(units)))  # [metrics, models]
    resampled = np.array([measure(random.integers(units, size=units)) for _ in range(RESAMPLES)])
    own = _estimates(observed, resampled)
    differences = _estimates(observed - observed[:, :1], resampled - resampled[..., :1])
    return {metric: list(zip(*rows, strict=True)) for metric, *rows in zip(metrics, own, differences, strict=True)}


def p_value(difference: Estimate) -> float:
    """Two-sided, for a true difference of zero. It is below 0.05 just when the interval leaves out zero.

    The tail is a normal one through the interval's end. Counting resamples could give no p small enough for a
    correction over many tests.
    """
    value, low, high = difference
    if value == 0 or not np.isfinite(difference).all():
        return 1.0
    towards_zero = value - low if value > 0 else high - value
    if towards_zero <= 0:  # hardly any resample came closer to zero
        return 0.0
    return float(2 * ndtr(ndtri((1 - CONFIDENCE) / 2) * abs(value) / towards_zero))


def _estimates(observed: NDArray[np.float64], resampled: NDArray[np.float64]) -> list[list[Estimate]]:
    ends = np.nanquantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
    return [[Estimate(*cell) for cell in row] for row in np.stack([observed, *ends], axis=-1).tolist()]
