"""Read a grid or a search into a space for each of its systems, and its starting points."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.trial.manifest import SYSTEM, Range

from . import space as spaces
from .space import Point, Space
from .study import Study


@dataclass(frozen=True)
class SpaceReader:
    """Checks what a study varies against its systems' settings.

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
            return [spaces.read_changes(varied, self.where)]
        shared = spaces.read_space({key: axis for key, axis in varied.items() if key != SYSTEM}, self.where)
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
                self.resolve(system, settings, where := f"{self.where}, start at {spaces.describe(point)}")
                if point in starts:
                    raise UserError(f"{where}: it is listed twice. Remove one.")
                starts.append(point)
        if len(starts) > (trials := self.study.budget.trials or len(starts)):
            raise UserError(
                f"{self.where}: start: {len(starts)} points are over the budget of {trials}. "
                f"List fewer, or raise it with 'budget: {{trials: {len(starts)}}}'."
            )
        return starts

    def _defaults(self, system: SystemSpec) -> dict[str, Any]:
        return flatten(self.resolve(system, {}, f"{self.where}, set"))

    def _readers(self, keys: Iterable[str]) -> list[SystemSpec]:
        """Those of the spanned systems that have all these settings. That none has is a mistake."""
        known = {self.systems[name]: self._defaults(self.systems[name]) for name in self.spanned}
        for key in keys:
            having = {system: own for system, own in known.items() if any(_overlap(key, other) for other in own)}
            if not having:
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
                space |= spaces.read_space({key: axis.model_dump() | {"integer": True}}, self.where)
        return space

    def _is_integer(self, system: SystemSpec, key: str, span: Range) -> bool:
        """Whether a setting is a whole number. One that is null shows its type only once it has a value."""
        if (current := self._defaults(system).get(key)) is None:
            current = flatten(self.resolve(system, {key: span.high}, self.where)).get(key)
        if type(current) not in (int, float):
            raise UserError(f"{self.where}: {key} takes no numbers, so it has no range. List its values.")
        return isinstance(current, int)


def _overlap(key: str, other: str) -> bool:
    """Whether two dotted keys are the same, or one lies within the other."""
    return f"{key}.".startswith(f"{other}.") or f"{other}.".startswith(f"{key}.")
