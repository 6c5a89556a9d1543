"""A study expanded to its configurations. This needs no data, so that most mistakes show before any download.

A variant, a point of a grid or a search, and a starting point all become a `Configuration`.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import command
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.systems.registry import SystemSpec, find_system, foreign_sections
from mpsim.pipeline.systems.share import split_share
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.manifest import SYSTEM
from mpsim.pipeline.workspace.params import SHIPPED_TASKS, load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.prepared import check_table

from . import space as spaces
from .checks import (
    check_size_limit,
    check_study,
)
from .space import Point, Space, SpaceReader
from .study import WHOLE, InlineStudy, Part, Variant, load_study, study_name
from .winners import with_winners

_EARLIER_STAGES = frozenset({"download", "tasks", "embeddings"})

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Configuration:
    """A system with its settings on one task. It stands for a variant, or for a point of a grid or a search.

    Attributes:
        variant: The variant's name. In a grid or a search, it is the study's.
        changes: What the variant or the point itself sets.
        overrides: The study's `by_task` and `set`, with `changes` on top.
        settings: Every setting, as far as it is known without the data.
        where: How errors name it.
    """

    system: SystemSpec
    task: str
    variant: str
    point: Point
    changes: dict[str, Any]
    overrides: dict[str, Any]
    settings: dict[str, Any]
    where: str

    @cached_property
    def tables(self) -> tuple[str, ...]:
        """The embeddings that its trials read."""
        return self.system.build(self.settings).needs().tables


class ExpandedStudy:
    """A study, or part of it, checked against params.yaml. A mistake raises UserError.

    Attributes:
        name: The name under which the results are kept.
        whole: The study as its file has it.
        study: The same with the part's seeds and settings, and with the winners that it names written out.
        waiting: By variant, why one that names a search's winner can't be planned yet. `Plan.prepare` refuses those.
        selected: Each task and variant that the part runs. A grid or a search counts as one variant.
        systems: The systems that those use, by the names that the study gives them.
        branches: The space of each system of a grid or a search.
        space: The one branch or, if there are several, the key `system` with their names. Empty for variants.
        configurations: Each selected variant on its tasks, or the extremes of the space and the starting points.
        tracker: The workspace's records, for all that works with this study.
    """

    def __init__(
        self, workspace: Workspace, source: Path | InlineStudy, part: Part = WHOLE, tracker: Tracker | None = None
    ) -> None:
        self.workspace, self.source, self.part = workspace, source, part
        self.tracker = tracker or Tracker(workspace)
        self.name = part.name(study_name(source))
        self.where = f"{source} with --set" if part.set else str(source)
        self.whole = load_study(source)
        self.params = load_params(workspace.params)
        chosen = self.select(part)
        self.task_names = tuple(dict.fromkeys(task for task, _ in chosen))
        names = {name for _, name in chosen}
        self.study, self.waiting = with_winners(self.whole.changed_by(part), names, workspace, self.tracker, self.where)
        self.selected = [(task, name) for task, name in chosen if name not in self.waiting]
        check_study(self.whole, self.task_names, self.params, self.where)

        spanned = spaces.read_systems(self.study, self.where)
        self.systems = self._find_systems(spanned)
        reader = SpaceReader(self.study, self.where, self.systems, spanned, self._defaults_with)
        self.branches, self.starts = reader.branches(), reader.starts()
        self.space: Space = {SYSTEM: [self.systems[name].name for name in spanned]} if spanned else self.branches[0]
        check_size_limit(self.study, [task for task, _ in self.selected], self.params, self.point_count, self.where)

        if self.space:
            self.configurations = self._at_extremes(self.configure_point)
        else:
            self.configurations = [self.configure_variant(task, name) for task, name in self.selected]
        for configuration in self.configurations:
            self._check_configuration(configuration)

    def select(self, part: Part) -> list[tuple[str, str]]:
        """Each task and variant that a part of the study runs, in the study's order."""
        study, tasks = self.whole, self.whole.task_names(self.params, self.where)
        if study_name(self.source) in self.params.studies and set(tasks).issubset(SHIPPED_TASKS):
            # `dvc repro` goes on with those of them that the user has kept.
            tasks = [task for task in tasks if task not in self.params.removed_tasks] or tasks
        if study.variants:
            variants = {name: tasks if each.tasks is None else each.tasks for name, each in study.variants.items()}
            return part.select(tasks, variants, self.where)
        if part.variants:
            raise UserError(f"--variant: {self.where} is a {study.kind}, which has no variants. Leave that out.")
        return part.select(tasks, {self.name: tasks}, self.where)

    def configure_variant(self, task: str, name: str) -> Configuration:
        variant = (self.study.variants or {})[name]
        return self._configure(task, name, variant, {}, f"{self.where}, variant {name} on {task}")

    def configure_point(self, point: Point) -> Configuration:
        variant = Variant(system=point.get(SYSTEM), set=spaces.settings_at(point))
        where = f"{self.where}, {'start at' if point in self.starts else 'at'} {spaces.describe(point)}"
        return self._configure(self.task_names[0], self.name, variant, point, where)

    @cached_property
    def varied_keys(self) -> list[str]:
        """Every key that some point has, in the study's order."""
        return list(dict.fromkeys(key for keys in (*self.branches, *self.starts) for key in keys))

    @cached_property
    def point_count(self) -> float:
        """At most how many points there are. Infinite if a range is continuous."""
        return sum(map(spaces.size, self.branches)) + sum(not self._in_space(point) for point in self.starts)

    def as_written(self, point: Point) -> Point:
        """One of the study's points, with its keys in the study's order."""
        keys = next((branch for branch in self.branches if spaces.contains(branch, point)), point)
        return {key: point[key] for key in keys}

    def system_at(self, point: Point) -> SystemSpec:
        return self._system(point.get(SYSTEM))

    def _at_extremes(self, make: Callable[[Point], T]) -> list[T]:
        """What `make` gives for each choice, each end of a range and each starting point.

        A search skips the points whose settings clash, so a value is a mistake only if it suits no other values.
        """

        def first_that_works(points: list[Point]) -> T:
            for point in points[:-1]:
                with suppress(UserError):
                    return make(point)
            return make(points[-1])

        extremes = [points for branch in self.branches for points in spaces.extreme_points(branch)]
        return [*map(first_that_works, extremes), *map(make, self.starts)]

    def _configure(self, task: str, name: str, variant: Variant, point: Point, where: str) -> Configuration:
        system = self._system(variant.system)
        overrides = self._overrides(system, task, variant.set, where)
        settings = self.params.settings(system, task, overrides, where)
        return Configuration(system, task, name, point, variant.set, overrides, settings, where)

    def _defaults_with(self, system: SystemSpec, changes: dict[str, Any], where: str) -> dict[str, Any]:
        task = self.task_names[0]
        return self.params.settings(system, task, self._overrides(system, task, changes, where), where)

    def _overrides(self, system: SystemSpec, task: str, changes: dict[str, Any], where: str) -> dict[str, Any]:
        """The study's settings with `changes` on top. The sections of other systems are checked, and left out."""
        given = merge(self.study.by_task.get(task, {}), self.study.set, changes)
        overrides, share = split_share(given)  # every system takes the share
        varied, _ = split_share(merge(changes))
        for section in _EARLIER_STAGES.intersection(overrides):
            key = next(iter(flatten({section: overrides[section]})), section)
            raise UserError(
                f"{self.where}: '{key}' belongs to an earlier stage, which a study can't change. "
                f"Vary it with `{command('dvc', 'exp', 'run', '-S', f'{key}=VALUE')}`, or in params.yaml."
            )
        rivals = [] if self.study.variants else self.systems.values()
        theirs = {section: other for other in rivals for section in other.sections if section not in system.sections}
        for section, reader in (foreign_sections(system) | theirs).items():
            # A grid or a search over such a section stays a mistake: all its points would be one trial.
            if section in overrides and (self.study.variants or section not in varied):
                self.params.settings(reader, task, {section: overrides.pop(section)}, where)
        return merge(overrides, share)

    def _find_systems(self, spanned: Iterable[str]) -> dict[str, SystemSpec]:
        study = self.study
        if study.variants:
            names = [study.variants[name].system or study.system for _, name in self.selected]
        else:
            names = [*(spanned or [study.system]), *(str(start[SYSTEM]) for start in study.start if SYSTEM in start)]
        systems = {name: self._find_system(name) for name in dict.fromkeys(names)}
        written: dict[str, str] = {}
        for name, system in systems.items():
            if not study.variants and written.setdefault(system.name, name) != name:
                raise UserError(f"{self.where}: system: {written[system.name]} and {name} have one name. Rename one.")
        return systems

    def _find_system(self, name: str) -> SystemSpec:
        root = self.workspace.root
        folders = (self.source.parent, root) if isinstance(self.source, Path) else (root, Path())
        try:
            return find_system(name, *folders)
        except UserError as error:
            raise UserError(f"{self.where}: system: {error}") from None

    def _system(self, name: str | None) -> SystemSpec:
        """A system by the name that the study gives it. A point names it by its own, which has no folder."""
        name = name or self.study.system
        known = self.systems if self.study.variants else {each.name: each for each in self.systems.values()}
        return known.get(name) or self.systems.get(name) or self._find_system(name)

    def _in_space(self, point: Point) -> bool:
        return any(spaces.contains(branch, point) for branch in self.branches)

    def _check_configuration(self, configuration: Configuration) -> None:
        for key in sorted(self.part.settings.keys() & flatten(merge(configuration.changes)).keys()):
            setter = f"the {self.study.kind}" if self.space else f"variant {configuration.variant}"
            remedy = "Take it out of the study" if self.space else "Choose other variants with --variant"
            raise UserError(
                f"--set {key}: {setter} of {self.source} sets that itself, so the value would have no effect there. "
                f"{remedy}, or leave the setting out."
            )
        try:
            for table in configuration.tables:
                check_table(self.workspace, configuration.task, table, self.params.embeddings)
        except UserError as error:
            raise UserError(f"{self.where}: {error}") from None
