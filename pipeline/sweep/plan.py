"""Check a study against its workspace, and turn its variants and points into trials."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import metric_named
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.shell import command
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.embeddings.coverage import training_warnings
from mpsim.pipeline.systems.memory import check_size
from mpsim.pipeline.systems.registry import SystemSpec, find_system
from mpsim.pipeline.systems.unused import foreign_sections, unused_settings
from mpsim.pipeline.systems.user_file import UserFile
from mpsim.pipeline.trial.manifest import Entry, Range
from mpsim.pipeline.trial.run import training_of
from mpsim.pipeline.trial.trial import Trial, plan_trial
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.prepared import load_task

from . import space as spaces
from .names import check_name
from .space import Point, Space
from .study import MOST_TRIALS, InlineStudy, Variant, check_requirements, load_study

logger = logging.getLogger(__name__)

_EARLIER_STAGES = frozenset({"download", "tasks", "embeddings"})


@dataclass(frozen=True, eq=False)
class Job:
    """A trial as a study runs it: with its variant or point, and what becomes of its weights."""

    system: SystemSpec
    trial: Trial
    variant: str
    point: Point
    weight_bytes: int
    keeps_weights: bool
    prunable: bool

    @cached_property
    def id(self) -> str:
        return self.trial.id

    @property
    def label(self) -> str:
        trial = self.trial
        if trial.final:
            return f"{trial.task} {'winner' if self.point else self.variant} seed {trial.seed}"
        fold = f" fold {trial.fold.index + 1}/{trial.fold.count}" if trial.fold else ""
        return f"{trial.task} {spaces.describe(self.point)}{fold}"

    @property
    def entry(self) -> Entry:
        identity = self.trial.model_dump(include={"system", "task", "seed", "final"})
        return Entry(trial_id=self.id, variant=self.variant, point=self.point, **identity)


class Plan:
    """A checked study with its tasks loaded, which makes the trials. A mistake in the study raises UserError."""

    def __init__(self, workspace: Workspace, source: Path | InlineStudy) -> None:
        self.workspace = workspace
        self.name = source.stem if isinstance(source, Path) else source.name
        self.source, self.where = source, str(source)
        self.study = load_study(source)
        check_name(workspace, self.name, source)
        self._params = load_params(workspace.params)
        check_requirements(self.study.requires, self._params, self.where)
        variants = (self.study.variants or {}).values() or [Variant()]
        systems = dict.fromkeys(each.system or self.study.system for each in variants)
        folders = (source.parent, workspace.root) if isinstance(source, Path) else (workspace.root, Path())
        try:
            self.systems = {name: find_system(name, *folders) for name in systems}
        except UserError as error:
            raise UserError(f"{source}: system: {error}") from None
        names = self._task_names()
        self.space = self._space(names[0])
        self._check_size(names)
        self._inputs: dict[str, set[str]] = {name: set() for name in names}  # that each task's planned trials read
        self.tasks = {name: load_task(workspace, name) for name in names}
        if self.space:
            self._check_tuning()

    @property
    def warnings(self) -> list[str]:
        found = (self._params.without_effect(system, list(self.tasks)) for system in self.systems.values())
        files = [each.origin.path for each in self.systems.values() if isinstance(each.origin, UserFile)]
        watched = self.workspace.studies.resolve()
        return [
            *(f"{self.where}: {text}" for text in dict.fromkeys(self._unused_settings())),
            *(
                f"{name}: {text}"
                for name, task in self.tasks.items()
                for text in training_warnings(task.train, {key: task.tables[key] for key in sorted(self._inputs[name])})
            ),
            *(f"params.yaml: {text}" for text in dict.fromkeys(text for texts in found for _, text in texts)),
            *(
                f"`dvc repro` won't notice an edit to {file}. Move it into {watched}."
                for file in files
                if self.name in self._params.studies and not file.resolve().is_relative_to(watched)
            ),
        ]

    @property
    def task(self) -> Task:
        """The one task of a grid or a search."""
        return next(iter(self.tasks.values()))

    @property
    def objective(self) -> str:
        return self.study.objective or kind_of(self.task.target).headline

    @property
    def minimises(self) -> bool:
        return metric_named(self.objective).lower_is_better

    @cached_property
    def words(self) -> dict[str, int]:
        """The length of each task's training text, which is what mostly sets a trial's time."""
        return {name: sum(len(s.words) for s in task.train.sentences) for name, task in self.tasks.items()}

    @cached_property
    def extreme_jobs(self) -> list[Job]:
        """For each choice and each end of a range, a trial that has it: the extremes of the space."""
        values = {key: spaces.extremes(axis) for key, axis in self.space.items()}
        corners = [{key: axis[end] for key, axis in values.items()} for end in (-1, 0)]
        return [self._some_job_with({key: value}, corners) for key, axis in values.items() for value in axis]

    def variant_jobs(self) -> list[Job]:
        return [
            self._job(task, name, variant, {}, seed)
            for task in self.tasks.values()
            for name, variant in (self.study.variants or {}).items()
            if variant.tasks is None or task.name in variant.tasks
            for seed in self.study.seeds
        ]

    def tuning_jobs(self, point: Point) -> list[Job]:
        """The trials that score a point: one on the dev pairs, or one for each fold."""
        return [self._tuning_job(point, index) for index in range(self.study.folds or 1)]

    def first_trial(self, point: Point) -> str | None:
        """The id of a point's first trial. None for a point outside the space, or whose settings clash."""
        try:
            return self._tuning_job(point).id if spaces.contains(self.space, point) else None
        except UserError:
            return None

    def winner_jobs(self, point: Point) -> list[Job]:
        return [self._point_job(point, seed, None, final=True) for seed in self.study.seeds]

    def _tuning_job(self, point: Point, index: int = 0) -> Job:
        fold = Fold(index=index, count=self.study.folds) if self.study.folds else None
        return self._point_job(point, self.study.tuning_seed, fold, final=False)

    def _point_job(self, point: Point, seed: int, fold: Fold | None, *, final: bool) -> Job:
        return self._job(self.task, self.name, Variant(set=spaces.settings_at(point)), point, seed, fold, final)

    def _job(
        self,
        task: Task,
        name: str,
        variant: Variant,
        point: Point,
        seed: int,
        fold: Fold | None = None,
        final: bool = True,
    ) -> Job:
        where = f"{self.where}, " + (f"at {spaces.describe(point)}" if point else f"variant {name} on {task.name}")
        system = self.systems[variant.system or self.study.system]
        settings = self._settings(system, task.name, variant.set, where)
        try:
            trial = plan_trial(system, settings, task, seed=seed, fold=fold, final=final)
            built = system.build(settings)
            check_size(built, training := training_of(built, trial, task))
            weights = built.estimated_bytes(training)
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
        self._inputs[task.name].update(built.needs().tables)
        kept = final and (bool(point) or name == self.study.baseline)
        # Only the first fold is pruned: judging every fold would prune a good point sooner or later.
        prunable = self.study.pruning is not None and not final and (fold is None or fold.index == 0)
        if fold and built.selects_on_dev() and "train.keep" in self.space:
            prunable = False  # its curve is on the dev pairs, and those of its rivals are on the fold
        return Job(system, trial, name, point, weights, kept, prunable)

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
        return self._params.settings(system, task, overrides, where)

    def _unused_settings(self) -> Iterator[str]:
        if self.space:
            system, jobs = self.systems[self.study.system], self.extreme_jobs
            given = merge(self.study.set, *(spaces.settings_at(job.point) for job in jobs))
            yield from unused_settings(system, given, [job.trial.settings for job in jobs], system.name)
        for name, variant in (self.study.variants or {}).items():
            system, given = self.systems[variant.system or self.study.system], merge(self.study.set, variant.set)
            tasks = [task for task in self.tasks if variant.tasks is None or task in variant.tasks]
            trials = [self._settings(system, task, variant.set, self.where) for task in tasks]
            yield from unused_settings(system, given, trials, f"{system.name}, in the variant {name},")

    def _some_job_with(self, value: Point, corners: list[Point]) -> Job:
        """A trial with this value. It is a mistake only if no other values suit it, since a search skips clashes."""
        for corner in corners:
            try:
                return self._tuning_job(corner | value)
            except UserError:
                continue
        return self._tuning_job(value)

    def _task_names(self) -> tuple[str, ...]:
        known = self._params.tasks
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
            for task in sorted(set(variant.tasks or ()) - self._params.tasks.keys()):
                logger.info(f"Skipping {name} on '{task}', which is no task of params.yaml.")
        if not count:
            raise UserError(f"{self.where}: no variant applies to the tasks {', '.join(tasks)}. Check their 'tasks'.")
        return count

    def _check_tuning(self) -> None:
        task, folds = self.task, self.study.folds
        ends = [task.target.low, task.target.high]
        if self.objective not in (metrics := kind_of(task.target).evaluate(ends, ends)):
            raise UserError(
                f"{self.where}: objective: {task.name} has no metric '{self.objective}'. "
                f"{suggestion(self.objective, metrics)}"
            )
        if folds is None and task.dev is None:
            raise UserError(f"{self.where}: {task.name} has no dev pairs to rank by. Add 'folds: 5'.")
        if folds and 2 * folds > len(task.train):
            raise UserError(f"{self.where}: folds: {len(task.train)} pairs are too few for {folds} folds. Use fewer.")
        _ = self.extreme_jobs
