"""Check a study against params.yaml, and say what it will read. None of this needs prepared data."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.shell import command
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.systems.registry import SystemSpec, find_system
from mpsim.pipeline.systems.unused import foreign_sections
from mpsim.pipeline.trial.manifest import Range
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace

from . import space as spaces
from .names import check_name
from .part import WHOLE, Part
from .space import Point, Space
from .study import MOST_TRIALS, InlineStudy, Variant, check_requirements, load_study

logger = logging.getLogger(__name__)

_EARLIER_STAGES = frozenset({"download", "tasks", "embeddings"})


@dataclass(frozen=True)
class ResolvedVariant:
    """A system on a task, with the `changes` of a variant or a point, and all the `settings` that result."""

    system: SystemSpec
    task: str
    changes: dict[str, Any]
    settings: dict[str, Any]


class Design:
    """A checked study: its systems, its tasks' names and its space. A mistake in the study raises UserError."""

    def __init__(self, workspace: Workspace, source: Path | InlineStudy, part: Part = WHOLE) -> None:
        self.workspace, self.part = workspace, part
        self.name = part.name(source.stem if isinstance(source, Path) else source.name)
        self.source, self.where = source, str(source)
        self.whole = load_study(source)
        check_name(workspace, self.name, source)
        self.params = load_params(workspace.params)
        self.study = part.of(self.whole, self.params, self.where)
        check_requirements(self.study.requires, self.params, self.where)
        variants = (self.study.variants or {}).values() or [Variant()]
        systems = dict.fromkeys(each.system or self.study.system for each in variants)
        folders = (source.parent, workspace.root) if isinstance(source, Path) else (workspace.root, Path())
        try:
            self.systems = {name: find_system(name, *folders) for name in systems}
        except UserError as error:
            raise UserError(f"{source}: system: {error}") from None
        self.task_names = self._task_names()
        self.space = self._space(self.task_names[0])
        self._check_size(self.task_names)

    @cached_property
    def resolved_variants(self) -> list[ResolvedVariant]:
        """Each variant on each of its tasks, or the extremes of the space. Those with a mistake are left to `Plan`."""
        choices = [[variant] for variant in (self.study.variants or {}).values()]
        choices += [[Variant(set=spaces.settings_at(point)) for point in points] for points in self._extreme_points()]
        found = (self._first_that_suits(variants, task) for task in self.task_names for variants in choices)
        return [each for each in found if each]

    @cached_property
    def reads(self) -> dict[str, set[str]]:
        """Each task that the study reads, with the tables that its trials there read."""
        reads: dict[str, set[str]] = {task: set() for task in self.task_names}
        for each in self.resolved_variants:
            reads[each.task].update(each.system.build(each.settings).needs().tables)
        return reads

    def _first_that_suits(self, variants: list[Variant], task: str) -> ResolvedVariant | None:
        for variant in variants:
            if variant.tasks is None or task in variant.tasks:
                system = self.systems[variant.system or self.study.system]
                with suppress(UserError):
                    return ResolvedVariant(
                        system, task, variant.set, self._settings(system, task, variant.set, self.where)
                    )
        return None

    def _extreme_points(self) -> Iterator[list[Point]]:
        """For each choice and each end of a range, some points that have it: at two corners of the space, and alone."""
        values = {key: spaces.extremes(axis) for key, axis in self.space.items()}
        corners = [{key: axis[end] for key, axis in values.items()} for end in (-1, 0)]
        return ([corner | {key: value} for corner in (*corners, {})] for key, axis in values.items() for value in axis)

    def _settings(self, system: SystemSpec, task: str, changes: dict[str, Any], where: str) -> dict[str, Any]:
        overrides = merge(self.study.set, changes)
        for section in _EARLIER_STAGES.intersection(overrides):
            key = next(iter(flatten({section: overrides[section]})), section)
            raise UserError(
                f"{self.where}: '{key}' belongs to an earlier stage, which a study can't change. "
                f"Vary it with `{command('dvc', 'exp', 'run', '-S', f'{key}=VALUE')}`, or in params.yaml."
            )
        for section, reader in foreign_sections(system).items():
            # A grid or a search over such a section stays a mistake: all its points would be one trial.
            if section in overrides and (self.study.variants or section not in merge(changes)):
                reader.build({section: overrides.pop(section)}, where)
        return self.params.settings(system, task, overrides, where)

    def _task_names(self) -> tuple[str, ...]:
        known = self.params.tasks
        if not known:
            raise UserError("params.yaml lists no tasks. Add one under 'tasks'.")
        names = tuple(name for name in self.study.tasks or known if name not in self.study.skip_tasks)
        if not names:
            raise UserError(f"{self.where}: skip_tasks leaves no task to run. Take one out of that list.")
        for name in names:
            if name not in known:
                raise UserError(f"{self.where}: tasks: params.yaml has no task '{name}'. {suggestion(name, known)}")
        if self.study.kind != "variants" and len(names) > 1:
            raise UserError(f"{self.where}: a {self.study.kind} tunes one task. Name it, as in 'tasks: [{names[0]}]'.")
        return names

    def _space(self, task: str) -> Space:
        if isinstance(self.study.grid, list):
            return spaces.read_changes(self.study.grid, self.where)
        space = spaces.read_space(self.study.grid or self.study.search or {}, self.where)
        for key, axis in space.items():
            if isinstance(axis, Range) and self.study.grid:
                raise UserError(f"{self.where}: {key}: a grid takes lists. List the values, or use 'search'.")
            if isinstance(axis, Range) and self._is_integer(task, key, axis):
                space |= spaces.read_space({key: axis.model_dump() | {"integer": True}}, self.where)
        return space

    def _is_integer(self, task: str, key: str, span: Range) -> bool:
        """Whether a setting is a whole number. One that is null shows its type only once it has a value."""
        system = self.systems[self.study.system]
        current = flatten(self._settings(system, task, {}, f"{self.where}, set")).get(key)
        if current is None:
            current = flatten(self._settings(system, task, {key: span.high}, self.where)).get(key)
        if type(current) not in (int, float):
            raise UserError(f"{self.where}: {key} takes no numbers, so it has no range. List its values.")
        return isinstance(current, int)

    def _check_size(self, tasks: tuple[str, ...]) -> None:
        study = self.study
        if study.variants:
            count = len(study.seeds) * self._count_configurations(tasks)
        else:
            # A search by the clock draws at least one point.
            points = min(spaces.size(self.space), MOST_TRIALS + 1 if study.grid else study.budget.trials or 1)
            count = int(points) * (study.folds or 1) + len(study.seeds)
        subject = f"{self.where}: this {study.kind if self.space else 'study'}"
        if count > MOST_TRIALS:
            raise UserError(f"{subject} has over {MOST_TRIALS:,} trials, the most that any may have. Make it smaller.")
        if count > study.max_trials:
            raise UserError(
                f"{subject} has {count:,} trials, over the limit of {study.max_trials:,}. "
                f"Make it smaller, or raise the limit with 'max_trials: {count}'."
            )

    def _count_configurations(self, tasks: tuple[str, ...]) -> int:
        count = 0
        for name, variant in (self.study.variants or {}).items():
            count += sum(variant.tasks is None or task in variant.tasks for task in tasks)
            # No error: tables.yaml must also run in a workspace that has dropped one of the paper's tasks.
            for task in sorted(set(variant.tasks or ()) - self.params.tasks.keys()):
                logger.info(f"Skipping {name} on '{task}', which is no task of params.yaml.")
        if not count:
            raise UserError(f"{self.where}: no variant applies to the tasks {', '.join(tasks)}. Check their 'tasks'.")
        return count
