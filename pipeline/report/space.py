"""The settings that a grid or a search varied: their levels, their importance, and a winner at their edge."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

from mpsim.pipeline.core.text import setting_text
from mpsim.pipeline.trial.manifest import Range, is_number

from .ranking import RankedPoint, Ranking
from .trials import mean_curve

Dimension = list[Any] | Range

_BANDS = 4  # that a range is cut into
_MOST_VALUES = 6  # up to here a range of integers, or one with a step, is shown value by value
_EDGE = 0.05  # the share of a range that counts as its edge


@dataclass(frozen=True)
class Axis:
    """A setting's values as a few levels: its choices, or bands of its range."""

    name: str
    dimension: Dimension

    @property
    def labels(self) -> list[str]:
        if isinstance(levels := self._levels, list):
            return [setting_text(value) for value in levels]
        cuts = [_value_at(levels, band / _BANDS) for band in range(_BANDS + 1)]
        if not levels.integer:
            return [f"{low:.3g}–{high:.3g}" for low, high in pairwise(cuts)]
        starts = [*(math.ceil(round(cut, 6)) for cut in cuts[:-1]), round(levels.high) + 1]
        return [f"{low}–{high - 1}" if high - low > 1 else str(low) for low, high in pairwise(starts)]

    def level(self, point: Mapping[str, Any]) -> int | None:
        """The number of the point's level, or None if it lies outside this axis."""
        value = point.get(self.name)
        if isinstance(levels := self._levels, list):
            return levels.index(value) if self.name in point and value in levels else None
        if value is None or not is_number(value) or not levels.low <= value <= levels.high:
            return None
        return min(int(round(_share(levels, value) * _BANDS, 9)), _BANDS - 1)

    @property
    def _levels(self) -> Dimension:
        span = self.dimension
        if isinstance(span, list):
            return sorted(span) if all(map(is_number, span)) else span
        if span.count <= _MOST_VALUES:
            return span.values
        return span if span.low < span.high else [span.low]


@dataclass(frozen=True)
class Effect:
    """The share of the scores' variance that lies between a setting's levels, and what chance would put there."""

    name: str
    share: float
    chance: float


def axes(space: Mapping[str, Dimension]) -> list[Axis]:
    """The settings that vary, in the study's order."""
    return [axis for name, dimension in space.items() if len((axis := Axis(name, dimension)).labels) > 1]


def comparable_scores(ranking: Ranking) -> tuple[dict[RankedPoint, float], int | None]:
    """Final scores or, where points were pruned, every point's score after the last epoch that all reached.

    The survivors alone would hide the settings that doom a trial. A pruned point ran one fold, so only that counts.
    """
    compared = (one for one in ranking.candidates if one.score is not None or one.pruned)
    curves = {one: mean_curve(one.trials.records[:1]) for one in compared}
    epoch = min((len(curve) for candidate, curve in curves.items() if candidate.pruned and curve), default=None)
    if epoch is None:
        return ranking.scores, None
    reached = {candidate: curve[epoch - 1] for candidate, curve in curves.items() if len(curve) >= epoch}
    return {one: point[ranking.curve_key] for one, point in reached.items() if ranking.curve_key in point}, epoch


def effects(axes: Sequence[Axis], scores: Mapping[RankedPoint, float]) -> list[Effect]:
    """Each setting's main effect (η²), largest first. Empty if the scores are too few or too alike to tell."""
    if len(scores) < 3 or len(set(scores.values())) == 1:
        return []
    mean = fmean(scores.values())
    total = math.fsum((score - mean) ** 2 for score in scores.values())
    found = []
    for axis in axes:
        levels = defaultdict(list)
        for candidate, score in scores.items():
            levels[axis.level(candidate.point)].append(score)
        between = math.fsum(len(level) * (fmean(level) - mean) ** 2 for level in levels.values())
        found.append(Effect(axis.name, between / total, (len(levels) - 1) / (len(scores) - 1)))
    return sorted(found, key=lambda effect: -effect.share)


def edges(space: Mapping[str, Dimension], point: Mapping[str, Any]) -> list[str]:
    """The numeric settings for which a better value may lie just outside what was tried."""
    found = []
    for name, dimension in space.items():
        span = dimension if isinstance(dimension, Range) else _span_of(dimension)
        value = point.get(name, "")
        if span is None or span.low == span.high or not is_number(value) or not span.low <= value <= span.high:
            continue
        margin = _EDGE if isinstance(dimension, Range) else 0.0
        if (share := _share(span, value)) >= 1 - margin:
            found.append(f"{name} = {setting_text(value)} (top)")
        elif share <= margin and span.low != 0:  # nothing lies below none
            found.append(f"{name} = {setting_text(value)} (bottom)")
    return found


def _span_of(choices: list[Any]) -> Range | None:
    numbers = list(filter(is_number, choices))
    return Range(low=min(numbers), high=max(numbers)) if numbers else None


def _share(span: Range, value: float) -> float:
    if span.log:
        return math.log(value / span.low) / math.log(span.high / span.low)
    return (value - span.low) / (span.high - span.low)


def _value_at(span: Range, share: float) -> float:
    return span.low * math.pow(span.high / span.low, share) if span.log else span.low + share * (span.high - span.low)
