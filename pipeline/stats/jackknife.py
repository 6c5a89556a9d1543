"""Paired intervals by the grouped jackknife, which takes any metric and costs a fiftieth of the bootstrap."""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from mpsim.model.tasks.kinds import Judge

from .inference import CONFIDENCE, Estimate

GROUPS = 20


def leave_groups_out(folds: Sequence[tuple[Judge, int]], metric: str) -> NDArray[np.float64]:
    """A model's mean over the folds, without each of the groups in turn. A fold is a judge and its number of pairs.

    The groups are the same for every model. The mean is NaN where the metric is undefined.
    """
    scores = []
    for judge, pairs in folds:
        groups = np.random.default_rng(0).permutation(pairs) % GROUPS
        scores.append([judge(np.flatnonzero(groups != group)).get(metric, np.nan) for group in range(GROUPS)])
    return np.asarray(np.mean(scores, axis=0))


def jackknife_interval(value: float, left_out: NDArray[np.float64]) -> Estimate:
    """The interval around a score or, given the differences of two models' `leave_groups_out`, around a difference."""
    error = sqrt((GROUPS - 1) * float(np.var(left_out))) if np.isfinite(left_out).all() else np.inf
    margin = float(stdtrit(GROUPS - 1, (1 + CONFIDENCE) / 2)) * error
    return Estimate(value, value - margin, value + margin)
