"""Rank the points of a grid or a search by their scores."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import TypeVar

from mpsim.model.tasks.metrics import metric_named

ItemT = TypeVar("ItemT")


def direction(metric: str) -> int:
    """1 or -1: times a score in this metric, higher is better."""
    return -1 if metric_named(metric).lower_is_better else 1


def mean_score(folds: Sequence[float | None], planned: int = 1) -> float | None:
    """A point's mean over its folds. It has none if any fold lacks a score, or they are fewer than `planned`."""
    scores = [score for score in folds if score is not None]
    return fmean(scores) if len(scores) == len(folds) >= planned else None


def best_first(items: Iterable[ItemT], score: Callable[[ItemT], float | None], metric: str) -> list[ItemT]:
    """The items that have a score. Of equals, the earlier wins."""
    scored = [item for item in items if score(item) is not None]
    return sorted(scored, key=lambda item: -direction(metric) * (score(item) or 0.0))
