"""The settings that a grid or a search varies, and the points that they span."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import flatten, merge, validate
from mpsim.pipeline.trial.manifest import CHANGE, Range

Point = dict[str, Any]
Space = dict[str, list[Any] | Range]

_MOST_CHOICES = 1_000


def read_space(section: Mapping[str, Any], where: str, prefix: str = "") -> Space:
    """Lists and ranges under dotted keys, whether the file nests its keys or dots them."""
    space: Space = {}
    for name, values in section.items():
        key = f"{prefix}{name}"
        if isinstance(values, list):
            space[key] = _choices(values, f"{where}: {key}")
        elif isinstance(values, Mapping) and values.keys() & Range.model_fields.keys():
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


def settings_at(point: Point) -> dict[str, Any]:
    return dict(point.get(CHANGE, point))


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
    return span


def extremes(values: list[Any] | Range) -> list[Any]:
    """Every choice, or both ends of a range."""
    if isinstance(values, list):
        return values
    return [int(end) if values.integer else end for end in (values.low, values.high)]


def contains(space: Space, point: Point) -> bool:
    return space.keys() == point.keys() and all(_admits(values, point[key]) for key, values in space.items())


def _admits(values: list[Any] | Range, value: Any) -> bool:
    if isinstance(values, list):
        return value in values
    return isinstance(value, int if values.integer else int | float) and values.low <= value <= values.high


def size(space: Space) -> float:
    """The number of points, which is infinite if a range is continuous."""
    # In floats, since `len` fails on a vast range.
    return math.prod(
        float(len(axis)) if isinstance(axis, list) else axis.high - axis.low + 1 if axis.integer else math.inf
        for axis in space.values()
    )


def points(space: Space) -> Iterator[Point]:
    """Every point of a finite space."""
    axes = [axis if isinstance(axis, list) else range(int(axis.low), int(axis.high) + 1) for axis in space.values()]
    for values in itertools.product(*axes):
        yield dict(zip(space, values, strict=True))


def describe(point: Point) -> str:
    settings = settings_at(point).items()
    return " ".join(f"{key.rpartition('.')[2]}={show(value)}" for key, value in settings) or "no change"


def show(value: Any) -> str:
    if isinstance(value, dict):
        return describe(value)
    if isinstance(value, list):
        return f"[{','.join(map(show, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return f"{value:.4g}" if isinstance(value, float) else str(value)
