"""The settings that a grid or a search varies, and the points that they span."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import flatten, merge, validate
from mpsim.pipeline.trial.manifest import CHANGE, SYSTEM, Range

Point = dict[str, Any]
Space = dict[str, list[Any] | Range]

_MOST_CHOICES = 1_000
_RANGE_KEYS = {"low", "high", "log", "integer"}  # not `step`, which may be the name of a setting


def read_space(section: Mapping[str, Any], where: str, prefix: str = "") -> Space:
    """Lists and ranges under dotted keys, whether the file nests its keys or dots them."""
    space: Space = {}
    for name, values in section.items():
        key = f"{prefix}{name}"
        if isinstance(values, list):
            space[key] = _choices(values, f"{where}: {key}")
        elif isinstance(values, Mapping) and values.keys() & _RANGE_KEYS:
            space[key] = _range(values, f"{where}: {key}")
        elif isinstance(values, Mapping) and values:
            space |= read_space(values, where, f"{key}.")
        else:
            raise UserError(
                f"{where}: {key}: expected a list such as [1, 2, 3] or, in a search, a range such as "
                f"{{low: 1, high: 3}}, not {values!r}. A fixed value belongs under 'set'."
            )
    return space


def read_changes(changes: list[Any], where: str) -> Space:
    """The space of a grid that lists its points."""
    for change in changes:
        if not isinstance(change, Mapping):
            raise UserError(f"{where}: grid: expected settings such as {{train.epochs: 3}}, or {{}}, not {change!r}.")
    return {CHANGE: _choices([flatten(merge(change)) for change in changes], f"{where}: grid")}


def read_systems(varied: Mapping[str, Any], where: str) -> dict[str, Space]:
    """The systems that a grid or a search spans, each with the settings that it alone varies."""
    if SYSTEM not in varied:
        return {}
    section, where = varied[SYSTEM], f"{where}: {SYSTEM}"
    if isinstance(section, list) and all(isinstance(name, str) for name in section):
        section = dict.fromkeys(_choices(section, where))
    if not (section and isinstance(section, Mapping) and all(isinstance(name, str) for name in section)):
        raise UserError(
            f"{where}: expected a list such as [mpcnn, cosine], or each system with its settings, as in "
            f"{{mpcnn: {{train.epochs: [2, 4]}}, cosine: {{}}}}, not {section!r:.200}."
        )
    for name, own in section.items():
        if not isinstance(own, Mapping | None) or SYSTEM in (own or {}):
            raise UserError(
                f"{where}: {name}: expected settings such as {{train.epochs: [2, 4]}}, or {{}}, not {own!r}."
            )
    return {name: read_space(own or {}, f"{where}: {name}") for name, own in section.items()}


def settings_at(point: Point) -> dict[str, Any]:
    """The settings that a point changes. Its system is none of them."""
    listed = point.get(CHANGE)
    return dict(listed) if isinstance(listed, dict) else {key: point[key] for key in point if key != SYSTEM}


def _choices(values: list[Any], where: str) -> list[Any]:
    if not values:
        raise UserError(f"{where}: the list is empty. Give one or more values.")
    if len(values) > _MOST_CHOICES:
        raise UserError(
            f"{where}: {len(values):,} values are listed, over the limit of {_MOST_CHOICES:,}. "
            "List fewer, or search a range such as {low: 1, high: 3}."
        )
    for position, value in enumerate(values):
        if value in values[:position]:
            raise UserError(f"{where}: {value!r} is listed twice. Remove one.")
    return values


def _range(values: Mapping[str, Any], where: str) -> Range:
    span = validate(Range, values, where)
    if span.low >= span.high:
        raise UserError(f"{where}: the range from {span.low:g} to {span.high:g} is empty. Put low below high.")
    if span.log and span.low <= 0:
        raise UserError(f"{where}: a log range must start above 0, not at {span.low:g}.")
    if span.integer and not (span.low.is_integer() and span.high.is_integer()):
        raise UserError(f"{where}: an integer range needs whole numbers, not {span.low:g} and {span.high:g}.")
    if span.step is None:
        return span
    if span.log:
        raise UserError(f"{where}: a log range takes no step. Remove one of them, or list the values.")
    if span.integer and not span.step.is_integer():
        raise UserError(f"{where}: an integer range needs a whole step, not {span.step:g}.")
    if span.count < 2 or not span.holds(extremes(span)[-1]):
        raise UserError(
            f"{where}: steps of {span.step:g} from {span.low:g} don't end at {span.high:g}. Change high or step."
        )
    return span


def corners(space: Space) -> Iterator[Point]:
    """The point of every setting's last value, and that of its first."""
    return ({key: extremes(axis)[end] for key, axis in space.items()} for end in (-1, 0))


def extremes(values: list[Any] | Range) -> list[Any]:
    """Every choice, or both ends of a range."""
    if isinstance(values, list):
        return values
    return [int(end) if values.integer else end for end in (values.low, values.high)]


def contains(space: Space, point: Point) -> bool:
    return space.keys() == point.keys() and all(on_axis(axis, point[key]) for key, axis in space.items())


def on_axis(axis: list[Any] | Range, value: Any) -> bool:
    return value in axis if isinstance(axis, list) else axis.holds(value)


def narrowed(space: Space, partial: Point) -> Space | None:
    """The part of a space whose points have these values, if any have."""
    if all(key in space and on_axis(space[key], value) for key, value in partial.items()):
        return space | {key: [value] for key, value in partial.items()}
    return None


def size(space: Space) -> float:
    """The number of points, which is infinite if a range is continuous."""
    return math.prod(float(len(axis)) if isinstance(axis, list) else axis.count for axis in space.values())


def points(space: Space) -> Iterator[Point]:
    """Every point of a finite space."""
    for values in itertools.product(*(axis if isinstance(axis, list) else axis.values for axis in space.values())):
        yield dict(zip(space, values, strict=True))


def describe(point: Point) -> str:
    words = [f"{key.rpartition('.')[2]}={show(value)}" for key, value in settings_at(point).items()]
    return " ".join([str(point[SYSTEM]), *words] if SYSTEM in point else words) or "no change"


def show(value: Any) -> str:
    if isinstance(value, dict):
        return describe(value)
    if isinstance(value, list):
        return f"[{','.join(map(show, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return f"{value:.4g}" if isinstance(value, float) else str(value)
