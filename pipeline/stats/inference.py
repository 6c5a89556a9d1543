"""What every significance test shares: the confidence level, the verdicts, and Holm's correction."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from mpsim.model.tasks.metrics import metric_named
from mpsim.model.tasks.target import Target

from .ranking import direction

# Every metric that can be judged, with its `default_margin` for labels from 0 to 1.
MARGINS = {
    "pearson": 0.005,
    "accuracy": 0.01,
    "map": 0.01,
    "spearman": 0.005,
    "mse": 0.001,  # about what 0.005 of a high r is worth, if the labels spread evenly
    "f1": 0.01,
    "macro_f1": 0.01,
    "roc_auc": 0.01,
    "pr_auc": 0.01,
    "mrr": 0.01,
    "recall_at_1": 0.01,
    "recall_at_10": 0.01,
}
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


def default_margin(metric: str, target: Target) -> float:
    """The change in a metric that is negligible unless a study says otherwise.

    Args:
        metric: One of `MARGINS`.
        target: The task's labels, whose range sets the scale of a squared error.
    """
    scale = (target.high - target.low) ** 2 if metric_named(metric).unit == "squared" else 1
    return MARGINS[metric] * scale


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
