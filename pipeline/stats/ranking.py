"""Rank the points of a grid or a search by their scores."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import TypeVar

from mpsim.model.tasks.metrics import metric_named

ItemT = TypeVar("ItemT")

# What a second objective may be besides a metric, each with its direction.
COSTS = {"scored_pairs_per_second": 1, "model_bytes": -1, "train_seconds": -1}
TIMES = COSTS.keys() - {"model_bytes"}  # those that depend on the machine


def direction(metric: str) -> int:
    """1 or -1: times a score in this metric or cost, higher is better."""
    return COSTS.get(metric) or (-1 if metric_named(metric).lower_is_better else 1)


def mean_score(folds: Sequence[float | None], planned: int = 1) -> float | None:
    """A point's mean over its folds. It has none if any fold lacks a score, or they are fewer than `planned`."""
    scores = [score for score in folds if score is not None]
    return fmean(scores) if len(scores) == len(folds) >= planned else None


def best_first(items: Iterable[ItemT], score: Callable[[ItemT], float | None], metric: str) -> list[ItemT]:
    """The items that have a score. Of equals, the earlier wins."""
    scored = [item for item in items if score(item) is not None]
    return sorted(scored, key=lambda item: -direction(metric) * (score(item) or 0.0))


def pareto_front(
    items: Iterable[ItemT], scores: Callable[[ItemT], tuple[float | None, float | None]], objectives: Sequence[str]
) -> list[ItemT]:
    """The items that no other betters in one objective and at least equals in the other, best first in the first.

    An item that lacks either score is left out.
    """
    signs = [direction(objective) for objective in objectives]
    scored = ((item, *scores(item)) for item in items)
    signed = [((signs[0] * a, signs[1] * b), item) for item, a, b in scored if a is not None and b is not None]
    front: list[tuple[tuple[float, float], ItemT]] = []
    for pair, item in sorted(signed, key=lambda each: each[0], reverse=True):
        if not front or pair[1] > front[-1][0][1] or pair == front[-1][0]:
            front.append((pair, item))
    return [item for _, item in front]
