"""Confidence intervals for trained models, by the paired bootstrap or the grouped jackknife.

Every model is scored on the same resamples, so the interval of a difference is narrow where two models err alike.
"""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtrit

from mpsim.model.tasks.kinds import Judge

from .inference import CONFIDENCE, Estimate

RESAMPLES = 1000
_GROUPS = 20  # of the jackknife, which thus costs a fiftieth of the bootstrap


def paired_bootstrap(
    judges: Sequence[Judge], units: int, metrics: Sequence[str]
) -> dict[str, list[tuple[Estimate, Estimate]]]:
    """For each metric and model: its score, and its difference from the first model's, with percentile intervals.

    Each of the `judges` scores one model on a choice of the `units`, which are pairs or groups. The draws are seeded.
    """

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
    """The two-sided p-value of a difference. It is below 0.05 just when the interval leaves out zero.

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


def leave_groups_out(folds: Sequence[tuple[Judge, int]], metric: str) -> NDArray[np.float64]:
    """A model's mean over the folds, without each of the groups in turn. A fold is a judge and its number of pairs.

    The groups are the same for every model. The mean is NaN where the metric is undefined.
    """
    scores = []
    for judge, pairs in folds:
        groups = np.random.default_rng(0).permutation(pairs) % _GROUPS
        scores.append([judge(np.flatnonzero(groups != group)).get(metric, np.nan) for group in range(_GROUPS)])
    return np.asarray(np.mean(scores, axis=0))


def jackknife_interval(value: float, left_out: NDArray[np.float64]) -> Estimate:
    """The interval around a score or, given the differences of two models' `leave_groups_out`, around a difference."""
    error = sqrt((_GROUPS - 1) * float(np.var(left_out))) if np.isfinite(left_out).all() else np.inf
    margin = float(stdtrit(_GROUPS - 1, (1 + CONFIDENCE) / 2)) * error
    return Estimate(value, value - margin, value + margin)
