"""Turn a study's variants and points into trials."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.validation import merge
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.embeddings.coverage import training_warnings
from mpsim.pipeline.stats.ranking import COSTS
from mpsim.pipeline.systems.memory import check_size
from mpsim.pipeline.systems.readable import check_readable
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.systems.unused import unused_settings
from mpsim.pipeline.trial.manifest import Entry
from mpsim.pipeline.trial.run import training_of
from mpsim.pipeline.trial.trial import Trial, plan_trial
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.prepared import load_task
from mpsim.pipeline.workspace.staleness import refuse_stale

from . import space as spaces
from .design import Design
from .part import WHOLE, Part
from .space import Point
from .study import InlineStudy, Variant

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Job:
    """A trial as a study runs it: with its variant or point, and what becomes of its weights.

    ASHA is shown the curve of a trial that is `judged`, and may stop one that is also `prunable`.
    """

    system: SystemSpec
    trial: Trial
    variant: str
    point: Point
    weight_bytes: int
    keeps_weights: bool
    prunable: bool
    judged: bool = False
    wins: bool = False
    one_of_seeds: bool = False

    @cached_property
    def id(self) -> str:
        return self.trial.id

    @property
    def label(self) -> str:
        trial = self.trial
        if trial.final:
            return f"{trial.task} {'winner' if self.wins else self.variant} seed {trial.seed}"
        fold = f" fold {trial.fold.index + 1}/{trial.fold.count}" if trial.fold else ""
        return f"{trial.task} {spaces.describe(self.point)}{fold}{f' seed {trial.seed}' * self.one_of_seeds}"

    @property
    def entry(self) -> Entry:
        identity = self.trial.model_dump(include={"system", "task", "seed", "final"})
        return Entry(trial_id=self.id, variant=self.variant, point=self.point, **identity)


class Plan(Design):
    """A checked study with its tasks loaded, which makes the trials. Prepared data that is stale raises UserError."""

    def __init__(self, workspace: Workspace, source: Path | InlineStudy, part: Part = WHOLE) -> None:
        super().__init__(workspace, source, part)
        refuse_stale(workspace, self.params, self.reads)
        first, *others = self.task_names
        self.tasks = {first: load_task(workspace, first)}
        self._variant_jobs(most_seeds=1)  # most mistakes show here, before the other tasks take time to load
        self.tasks |= {name: load_task(workspace, name) for name in others}
        self._check_readable()
        if self.space:
            self._check_tuning()

    @property
    def warnings(self) -> list[str]:
        found = (self.params.without_effect(system, list(self.tasks)) for system in self.systems.values())
        return [
            *(f"{self.where}: {text}" for text in dict.fromkeys(self._unused_settings())),
            *(
                f"{name}: {text}"
                for name, task in self.tasks.items()
                for text in training_warnings(task.train, {key: task.tables[key] for key in sorted(self.reads[name])})
            ),
            *(f"params.yaml: {text}" for text in dict.fromkeys(text for texts in found for _, text in texts)),
        ]

    @property
    def task(self) -> Task:
        """The one task of a grid or a search."""
        return next(iter(self.tasks.values()))

    @property
    def objective(self) -> str:
        return self.study.objective or kind_of(self.task.target).headline

    @property
    def objectives(self) -> list[str]:
        """The objective that picks the winner, and the second one if there is one."""
        return [self.objective, *filter(None, [self.study.second_objective])]

    @cached_property
    def words(self) -> dict[str, int]:
        """The length of each task's training text, which is what mostly sets a trial's time."""
        return {name: sum(len(s.words) for s in task.train.sentences) for name, task in self.tasks.items()}

    @cached_property
    def extreme_jobs(self) -> list[Job]:
        """For each choice and each end of a range, a trial that has it: the extremes of the space, and the starts."""
        return [self._some_job_among(points) for points in self._extreme_points()]

    def variant_jobs(self) -> list[Job]:
        return self._variant_jobs()

    def _variant_jobs(self, most_seeds: int | None = None) -> list[Job]:
        return [
            self._job(task, name, variant, {}, seed)
            for task in self.tasks.values()
            for name, variant in (self.study.variants or {}).items()
            if variant.tasks is None or task.name in variant.tasks
            for seed in self.study.seeds_on(task.name)[:most_seeds]
        ]

    def tuning_jobs(self, point: Point) -> list[Job]:
        """The trials that score a point: for each seed, one on the dev pairs or one for each fold."""
        return [self._tuning_job(point, index) for index in range(self.study.trials_per_point)]

    def first_trial(self, point: Point) -> str | None:
        """The id of a point's first trial. None for a point that the study lacks, or whose settings clash."""
        try:
            return self._tuning_job(point).id if self.has_point(point) else None
        except UserError:
            return None

    def winner_jobs(self, point: Point) -> list[Job]:
        return [self._point_job(point, seed, None, final=True) for seed in self.study.seeds]

    def _tuning_job(self, point: Point, index: int = 0) -> Job:
        seed, part = divmod(index, self.study.folds or 1)
        fold = Fold(index=part, count=self.study.folds) if self.study.folds else None
        return self._point_job(point, self.study.ranked_seeds[seed], fold, final=False)

    def _point_job(self, point: Point, seed: int, fold: Fold | None, *, final: bool) -> Job:
        return self._job(self.task, self.name, self._variant_at(point), point, seed, fold, final)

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
        where = f"{self.where}, " + (f"at {spaces.describe(point)}" if self.space else f"variant {name} on {task.name}")
        system = self._system(variant.system)
        settings = self._settings(system, task.name, variant.set, where)
        try:
            trial = plan_trial(system, settings, task, seed=seed, fold=fold, final=final)
            built = system.build(settings)
            check_size(built, training := training_of(built, trial, task))
            weights = built.estimated_bytes(training)
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
        wins = final and bool(self.space)
        kept = wins or (final and name == self.study.baseline)
        # Only a point's first trial is pruned: judging every fold and seed would prune a good point sooner or later.
        is_first = seed == self.study.ranked_seeds[0] and (fold is None or fold.index == 0)
        judged = self.study.pruning is not None and not final and is_first
        if fold and built.selects_on_dev() and "train.keep" in self.varied_keys:
            judged = False  # its curve is on the dev pairs, and those of its rivals are on the fold
        prunable, one_of_seeds = judged and point not in self.starts, len(self.study.ranked_seeds) > 1
        return Job(system, trial, name, point, weights, kept, prunable, judged, wins, one_of_seeds)

    def _unused_settings(self) -> Iterator[str]:
        for system in self.systems.values() if self.space else ():
            jobs = [job for job in self.extreme_jobs if job.system is system]
            given = merge(self.study.set, *(spaces.settings_at(job.point) for job in jobs))
            theirs = {section for other in self.systems.values() for section in other.sections} - {*system.sections}
            own = {section: values for section, values in given.items() if section not in theirs}
            yield from unused_settings(system, own, [job.trial.settings for job in jobs], system.name)
        for name, variant in (self.study.variants or {}).items():
            system, given = self.systems[variant.system or self.study.system], merge(self.study.set, variant.set)
            tasks = [task for task in self.tasks if variant.tasks is None or task in variant.tasks]
            trials = [self._settings(system, task, variant.set, self.where) for task in tasks]
            yield from unused_settings(system, given, trials, f"{system.name}, in the variant {name},")

    def _some_job_among(self, points: list[Point]) -> Job:
        """The first trial whose settings suit one another. It is a mistake only if none do: a search skips clashes."""
        for point in points[:-1]:
            with suppress(UserError):
                return self._tuning_job(point)
        return self._tuning_job(points[-1])

    def _check_readable(self) -> None:
        for each in self.resolved_variants:
            task = self.tasks[each.task]
            try:
                check_readable(each.system.build(each.settings), each.system.name, task.train, task.tables)
            except UserError as error:
                raise UserError(f"{self.where}, on {task.name}: {error}") from None

    def _check_tuning(self) -> None:
        task, folds = self.task, self.study.folds
        if self.objective not in (metrics := kind_of(task.target).metric_names):
            raise UserError(
                f"{self.where}: objective: {task.name} has no metric '{self.objective}'. "
                f"{suggestion(self.objective, metrics)}"
            )
        others = [name for name in (*COSTS, *metrics) if name != self.objective]
        if (second := self.study.second_objective) is not None and second not in others:
            raise UserError(
                f"{self.where}: second_objective: '{second}' is no cost, and no metric of {task.name} besides the "
                f"objective. Use one of {', '.join(others)}."
            )
        self._check_held_out(has_dev=task.dev is not None)
        if folds and 2 * folds > len(task.train):
            raise UserError(f"{self.where}: folds: {len(task.train)} pairs are too few for {folds} folds. Use fewer.")
        _ = self.extreme_jobs
