"""Check a study against params.yaml, and say what it will read. None of this needs prepared data."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mpsim.model.tasks.metrics import METRICS
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.text import command
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.stats.ranking import COSTS
from mpsim.pipeline.systems.registry import SystemSpec, find_system
from mpsim.pipeline.systems.unused import foreign_sections
from mpsim.pipeline.trial.identity import system_code
from mpsim.pipeline.trial.manifest import CHANGE, SYSTEM
from mpsim.pipeline.trial.trial import Trial, differences
from mpsim.pipeline.workspace.params import ALL_TASKS, load_params
from mpsim.pipeline.workspace.paths import Workspace

from . import space as spaces
from .branches import SpaceReader
from .names import check_name
from .part import WHOLE, Part
from .space import Point, Space
from .study import MOST_TRIALS, InlineStudy, Variant, check_requirements, load_study

_EARLIER_STAGES = frozenset({"download", "tasks", "embeddings"})


@dataclass(frozen=True)
class ResolvedVariant:
    """A system on a task, with the `changes` of a variant or a point, and all the `settings` that result."""

    system: SystemSpec
    task: str
    changes: dict[str, Any]
    settings: dict[str, Any]

    def describes(self, trial: Trial) -> bool:
        """Whether a recorded trial ran this variant with today's code. Its data is not compared."""
        if (trial.system, trial.task) != (self.system.name, self.task):
            return False
        today = trial.model_copy(update={"settings": self.settings, "code": system_code(self.system).digest})
        # What the encoder decides is known only once the data is prepared.
        settings = flatten(self.settings)
        undecided = {key for key in getattr(self.system.cls, "encoder_defaults", ()) if settings[key] is None}
        return all(each.field == "settings" and each.key in undecided for each in differences(trial, today))


class Design:
    """A checked study: its systems, its tasks' names and its space. A mistake in the study raises UserError.

    A grid or a search has `branches`: the space of each of its systems. Where it spans systems, each branch has the key
    `system` with one name, and `space` has that key alone, with all the names. Otherwise `space` is the one branch.
    """

    def __init__(self, workspace: Workspace, source: Path | InlineStudy, part: Part = WHOLE) -> None:
        self.workspace, self.part = workspace, part
        self.name = part.name(source.stem if isinstance(source, Path) else source.name)
        self.source, self.where = source, str(source)
        self.whole = load_study(source)
        check_name(workspace, self.name, source)
        self.params = load_params(workspace.params)
        self.study = part.of(self.whole, self.params, self.where)
        check_requirements(self.study.requires, self.params, self.where)
        varied = self.study.search or self.study.grid or {}
        spanned = spaces.read_systems(varied, self.where) if isinstance(varied, dict) else {}
        variants = (self.study.variants or {}).values() or [Variant()]
        names = [*spanned] or [each.system or self.study.system for each in variants]
        self.systems = self._find_systems([*names, *(str(each[SYSTEM]) for each in self.study.start if SYSTEM in each)])
        self.task_names = self._task_names()
        self._check_objective_names()
        reader = SpaceReader(self.study, self.where, self.systems, spanned, self._tuning_settings)
        self.branches, self.starts = reader.branches(), reader.starts()
        self.space: Space = {SYSTEM: [self.systems[name].name for name in spanned]} if spanned else self.branches[0]
        self._check_size(self.task_names)

    @cached_property
    def resolved_variants(self) -> list[ResolvedVariant]:
        """Each variant on each of its tasks, or the extremes of the space. Those with a mistake are left to `Plan`."""
        choices = [[variant] for variant in (self.study.variants or {}).values()]
        choices += [list(map(self._variant_at, points)) for points in self._extreme_points()]
        found = (self._first_that_suits(variants, task) for task in self.task_names for variants in choices)
        return [each for each in found if each]

    @cached_property
    def reads(self) -> dict[str, set[str]]:
        """Each task that the study reads, with the tables that its trials there read."""
        reads: dict[str, set[str]] = {task: set() for task in self.task_names}
        for each in self.resolved_variants:
            reads[each.task].update(each.system.build(each.settings).needs().tables)
        return reads

    @cached_property
    def varied_keys(self) -> list[str]:
        """Every key that some point has, in the study's order."""
        return list(dict.fromkeys(key for keys in (*self.branches, *self.starts) for key in keys))

    @cached_property
    def point_count(self) -> float:
        """At most how many points there are. Infinite if a range is continuous."""
        return sum(map(spaces.size, self.branches)) + sum(not self._in_space(point) for point in self.starts)

    @property
    def skipped(self) -> list[str]:
        """A line for each variant on an absent task. No error: tables.yaml must run without the paper's tasks."""
        return [
            f"Skipping {name} on '{task}', which is no task of params.yaml."
            for name, variant in (self.study.variants or {}).items()
            for task in sorted(set(variant.tasks or ()) - self.params.known_tasks.keys())
        ]

    def has_point(self, point: Point) -> bool:
        return point in self.starts or self._in_space(point)

    def describes_a_point(self, trial: Trial) -> bool:
        """Whether a recorded trial ran one of the study's points, with today's code and other settings."""
        if not (trial.final or (trial.fold.count if trial.fold else None) == self.study.folds):
            return False
        if trial.seed not in (self.study.seeds if trial.final else self.study.ranked_seeds):
            return False
        values = flatten(trial.settings) | {SYSTEM: trial.system}
        points = list(self.starts)
        for branch in self.branches:
            points += spaces.points(branch) if CHANGE in branch else [{key: values.get(key) for key in branch}]
        for point in filter(self.has_point, points):
            system, changes = self.system_at(point), spaces.settings_at(point)
            with suppress(UserError):  # its settings clash
                settings = self._tuning_settings(system, changes, self.where)
                if ResolvedVariant(system, self.task_names[0], changes, settings).describes(trial):
                    return True
        return False

    def as_written(self, point: Point) -> Point:
        """One of the study's points, with its keys in the study's order."""
        keys = next((branch for branch in self.branches if spaces.contains(branch, point)), point)
        return {key: point[key] for key in keys}

    def system_at(self, point: Point) -> SystemSpec:
        return self._system(point.get(SYSTEM))

    def values_at(self, point: Point) -> Point:
        """A point with every setting that it leaves at its default, by dotted key."""
        return flatten(self._tuning_settings(self.system_at(point), spaces.settings_at(point), self.where)) | point

    def _in_space(self, point: Point) -> bool:
        return any(spaces.contains(branch, point) for branch in self.branches)

    def _variant_at(self, point: Point) -> Variant:
        return Variant(system=point.get(SYSTEM), set=spaces.settings_at(point))

    def _system(self, name: str | None) -> SystemSpec:
        """By the name that the study gives it or, as in a point, by its own, which has no folder."""
        found = self.systems.get(name or self.study.system)
        return found or next(system for system in self.systems.values() if system.name == name)

    def _find_systems(self, names: Iterable[str]) -> dict[str, SystemSpec]:
        root = self.workspace.root
        folders = (self.source.parent, root) if isinstance(self.source, Path) else (root, Path())
        try:
            systems = {name: find_system(name, *folders) for name in dict.fromkeys(names)}
        except UserError as error:
            raise UserError(f"{self.where}: system: {error}") from None
        written: dict[str, str] = {}
        for name, system in systems.items():
            if not self.study.variants and written.setdefault(system.name, name) != name:
                raise UserError(f"{self.where}: system: {written[system.name]} and {name} have one name. Rename one.")
        return systems

    def _first_that_suits(self, variants: list[Variant], task: str) -> ResolvedVariant | None:
        for variant in variants:
            if variant.tasks is None or task in variant.tasks:
                system = self._system(variant.system)
                with suppress(UserError):
                    return ResolvedVariant(
                        system, task, variant.set, self._settings(system, task, variant.set, self.where)
                    )
        return None

    def _extreme_points(self) -> Iterator[list[Point]]:
        """For each choice and each end of a range, some points that have it: at two corners of the space, and alone.

        Then each starting point.
        """
        for branch in self.branches:
            bases = [*spaces.corners(branch), {SYSTEM: spaces.extremes(branch[SYSTEM])[0]} if SYSTEM in branch else {}]
            for key, axis in branch.items():
                yield from ([base | {key: value} for base in bases] for value in spaces.extremes(axis))
        yield from ([point] for point in self.starts)

    def _tuning_settings(self, system: SystemSpec, changes: dict[str, Any], where: str) -> dict[str, Any]:
        return self._settings(system, self.task_names[0], changes, where)

    def _settings(self, system: SystemSpec, task: str, changes: dict[str, Any], where: str) -> dict[str, Any]:
        overrides = merge(self.study.set, changes)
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
            if section in overrides and (self.study.variants or section not in merge(changes)):
                reader.build({section: overrides.pop(section)}, where)
        return self.params.settings(system, task, overrides, where)

    def _task_names(self) -> tuple[str, ...]:
        known, asked = self.params.known_tasks, self.study.tasks or self.params.tasks
        if not asked:
            raise UserError("params.yaml lists no tasks. Add one under 'tasks'.")
        names = tuple(name for name in asked if name not in self.study.skip_tasks)
        if not names:
            raise UserError(f"{self.where}: skip_tasks leaves no task to run. Take one out of that list.")
        for name in names:
            if name not in known:
                raise UserError(f"{self.where}: tasks: params.yaml has no task '{name}'. {suggestion(name, known)}")
        for name in self.whole.task_seeds:
            if name not in known and name not in CORPORA:  # tables.yaml must run without the paper's tasks
                hint = suggestion(name, [ALL_TASKS, *known])
                raise UserError(f"{self.where}: seeds: params.yaml has no task '{name}'. {hint}")
        if self.study.kind != "variants" and len(names) > 1:
            raise UserError(f"{self.where}: a {self.study.kind} tunes one task. Name it, as in 'tasks: [{names[0]}]'.")
        return names

    def _check_objective_names(self) -> None:
        """Which of the metrics a task has, only its labels tell."""
        study, second_names = self.study, [*COSTS, *METRICS]
        if study.objective and study.objective not in METRICS:
            hint = suggestion(study.objective, METRICS)
            raise UserError(f"{self.where}: objective: there is no metric '{study.objective}'. {hint}")
        if (second := study.second_objective) is not None and second not in second_names:
            hint = suggestion(second, second_names)
            raise UserError(f"{self.where}: second_objective: there is no cost or metric '{second}'. {hint}")

    def _check_held_out(self, *, has_dev: bool) -> None:
        if self.study.folds is None and not has_dev:
            raise UserError(f"{self.where}: {self.task_names[0]} has no dev pairs to rank by. Add 'folds: 5'.")

    def _check_size(self, tasks: tuple[str, ...]) -> None:
        study = self.study
        if study.variants:
            count = self._count_variants_trials(tasks)
        else:
            # A search by the clock draws at least one point.
            drawn = study.budget.trials or len(self.starts) or 1
            points = min(self.point_count, MOST_TRIALS + 1 if study.grid else drawn)
            count = int(points) * study.trials_per_point + len(study.seeds)
        subject = f"{self.where}: this {study.kind if self.space else 'study'}"
        if count > MOST_TRIALS:
            raise UserError(f"{subject} has over {MOST_TRIALS:,} trials, the most that any may have. Make it smaller.")
        if count > study.max_trials:
            raise UserError(
                f"{subject} has {count:,} trials, over the limit of {study.max_trials:,}. "
                f"Make it smaller, or raise the limit with 'max_trials: {count}'."
            )

    def _count_variants_trials(self, tasks: tuple[str, ...]) -> int:
        variants = (self.study.variants or {}).values()
        runs = [task for variant in variants for task in tasks if variant.tasks is None or task in variant.tasks]
        if not (count := sum(len(self.study.seeds_on(task)) for task in runs)):
            raise UserError(f"{self.where}: no variant applies to the tasks {', '.join(tasks)}. Check their 'tasks'.")
        return count
