"""The space of a grid or a search: the settings that it varies, each with its choices or its range.

A point is one value for each of those settings. Messages call it a configuration.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.validation import flatten, merge, validate
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.systems.share import flat_settings, refuse_misnamed_share
from mpsim.pipeline.trial.manifest import CHANGE, SYSTEM, Range

from .study import Study

Point = dict[str, Any]
Space = dict[str, list[Any] | Range]

_MOST_CHOICES = 1_000
_RANGE_KEYS = {"low", "high", "log", "integer"}  # not `step`, which may be the name of a setting


def settings_at(point: Point) -> dict[str, Any]:
    """The settings that a point changes. Its system is none of them."""
    listed = point.get(CHANGE)
    return dict(listed) if isinstance(listed, dict) else {key: point[key] for key in point if key != SYSTEM}


def corners(space: Space) -> Iterator[Point]:
    """The point of every last value, and that of every first."""
    for end in (-1, 0):
        yield {key: extremes(axis)[end] for key, axis in space.items()}


def extreme_points(space: Space) -> Iterator[list[Point]]:
    """For each choice and each end of a range, three points that have it: two corners of the space, and it alone."""
    defaults = {SYSTEM: extremes(space[SYSTEM])[0]} if SYSTEM in space else {}
    for key, axis in space.items():
        for value in extremes(axis):
            yield [base | {key: value} for base in (*corners(space), defaults)]


def extremes(values: list[Any] | Range) -> list[Any]:
    """Every choice, or both ends of a range."""
    if isinstance(values, list):
        return values
    return [int(end) if values.integer else end for end in (values.low, values.high)]


def contains(space: Space, point: Point) -> bool:
    return space.keys() == point.keys() and all(on_axis(axis, point[key]) for key, axis in space.items())


def on_axis(axis: list[Any] | Range, value: Any) -> bool:
    return value in axis if isinstance(axis, list) else axis.holds(value)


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


@dataclass(frozen=True)
class SpaceReader:
    """Reads a study's space and starting points, and checks them against its systems' settings.

    `systems` are by the names that the study gives them, and `spanned` has the own keys of those that it spans.
    `resolve` gives all of a system's settings after some changes, and names a place in its errors.
    """

    study: Study
    where: str
    systems: Mapping[str, SystemSpec]
    spanned: Mapping[str, Space]
    resolve: Callable[[SystemSpec, dict[str, Any], str], dict[str, Any]]

    def branches(self) -> list[Space]:
        """Each system's space: the shared keys that it has, and over them its own."""
        varied = self.study.search or self.study.grid or {}
        if isinstance(varied, list):
            return [read_changes(varied, self.where)]
        shared = read_space({key: axis for key, axis in varied.items() if key != SYSTEM}, self.where)
        if not self.spanned:
            return [self._typed(self.systems[self.study.system], shared) if shared else {}]
        readers = {key: self._readers([key]) for key in shared}
        branches: list[Space] = []
        for name, own in self.spanned.items():
            system = self.systems[name]
            axes = {key: axis for key, axis in shared.items() if system in readers[key]} | own
            branches.append({SYSTEM: [system.name]} | self._typed(system, axes))
        return branches

    def starts(self) -> list[Point]:
        """Where a search spans systems, a starting point that names none is one for each system that has its keys."""
        implied = None if self.spanned else self.systems.get(self.study.system)
        starts: list[Point] = []
        for written in self.study.start:
            settings = flatten(merge({key: value for key, value in written.items() if key != SYSTEM}))
            named = self.systems[str(written[SYSTEM])] if SYSTEM in written else implied
            for system in [named] if named else self._readers(settings):
                point = ({} if system is implied else {SYSTEM: system.name}) | settings
                if point in starts:
                    raise UserError(f"{self.where}, start at {describe(point)}: it is listed twice. Remove one.")
                starts.append(point)
        trials = self.study.budget.trials
        if trials and len(starts) > trials:
            raise UserError(
                f"{self.where}: start: {len(starts)} configurations are over the budget of {trials}. "
                f"List fewer, or raise it with 'budget: {{trials: {len(starts)}}}'."
            )
        return starts

    def _defaults(self, system: SystemSpec) -> dict[str, Any]:
        return flat_settings(self.resolve(system, {}, f"{self.where}, set"))

    def _readers(self, keys: Iterable[str]) -> list[SystemSpec]:
        """Those of the spanned systems that have all these settings. That none has is a mistake."""
        known = {self.systems[name]: self._defaults(self.systems[name]) for name in self.spanned}
        for key in keys:
            having = {system: own for system, own in known.items() if any(_overlap(key, other) for other in own)}
            if not having:
                refuse_misnamed_share([key], self.where)
                names, settings = ", ".join(each.name for each in known), set().union(*known.values())
                raise UserError(f"{self.where}: none of {names} has a setting '{key}'. {suggestion(key, settings)}")
            known = having
        return list(known)

    def _typed(self, system: SystemSpec, space: Space) -> Space:
        """With the ranges of whole-number settings marked as such."""
        for key, axis in space.items():
            if isinstance(axis, Range) and self.study.grid and axis.step is None:
                raise UserError(
                    f"{self.where}: {key}: a grid takes lists. List the values, give the range a step, or use 'search'."
                )
            if isinstance(axis, Range) and self._is_integer(system, key, axis):
                space |= read_space({key: axis.model_dump() | {"integer": True}}, self.where)
        return space

    def _is_integer(self, system: SystemSpec, key: str, span: Range) -> bool:
        """Whether a setting is a whole number. One that is null shows its type only once it has a value."""
        current = self._defaults(system).get(key)
        if current is None:
            current = flatten(self.resolve(system, {key: span.high}, self.where)).get(key)
        if type(current) not in (int, float):
            raise UserError(f"{self.where}: {key} takes no numbers, so it has no range. List its values.")
        return isinstance(current, int)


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


def read_systems(study: Study, where: str) -> dict[str, Space]:
    """The systems that a grid or a search spans, each with the settings that it alone varies."""
    varied = study.search or study.grid
    if not isinstance(varied, dict) or SYSTEM not in varied:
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


def _overlap(key: str, other: str) -> bool:
    """Whether two dotted keys are the same, or one lies within the other."""
    return f"{key}.".startswith(f"{other}.") or f"{other}.".startswith(f"{key}.")
