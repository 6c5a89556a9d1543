"""The plan of a study: the data that its configurations read, and their trials.

A trial's id depends on its data. Until that is prepared, a job is good only for telling how far the study is.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.data.task_files import read_task
from mpsim.pipeline.systems.checks import check_readable, check_size
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.systems.share import flat_settings
from mpsim.pipeline.systems.user_file import UserFile
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.identity import system_code
from mpsim.pipeline.trial.manifest import SYSTEM, Defaults, Entry
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.run import task_seen_by, training_of
from mpsim.pipeline.trial.trial import Trial, plan_trial
from mpsim.pipeline.workspace.params import Resolved
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.preparation import Preparation
from mpsim.pipeline.workspace.prepared import load_task

from . import space as spaces
from .checks import check_held_out, check_judging, check_networks, check_ranking, declares_dev
from .configurations import Configuration, ExpandedStudy
from .estimate import Size
from .space import Point
from .study import WHOLE, InlineStudy, Part

_USUAL_PAIRS = 5000  # for a task without files, whose size params.yaml does not give

_Runs = list[tuple[int, Fold | None]]  # each trial's seed and fold


@dataclass(frozen=True, eq=False)
class Job:
    """A trial as a study runs it. ASHA sees the curve of one that is `judged`, and may stop one that is `prunable`."""

    system: SystemSpec
    trial: Trial
    variant: str
    point: Point
    label: str
    weight_bytes: int
    keeps_weights: bool
    judged: bool = False
    prunable: bool = False

    @property
    def id(self) -> str:
        return self.trial.id

    @property
    def has_id(self) -> bool:
        """False for the stand-in of a trial that has neither prepared data nor a record."""
        return bool(self.trial.inputs)

    @property
    def entry(self) -> Entry:
        return Entry.of(self.trial, self.variant, self.point)


class Plan(ExpandedStudy):
    """A study with its data and its trials. Making one reads no data; `prepare` then fetches it."""

    def __init__(
        self, workspace: Workspace, source: Path | InlineStudy, part: Part = WHOLE, tracker: Tracker | None = None
    ) -> None:
        super().__init__(workspace, source, part, tracker)
        self._loaded: dict[str, Task] = {}
        self._recorded_trials: dict[frozenset[str], dict[str, Trial]] = {}  # see `_stand_ins`

    def values_at(self, point: Point) -> Point:
        """A point together with every setting that it leaves at its default, by dotted key."""
        return flat_settings(self.resolve(self.configure_point(point)).settings) | point

    def defaults_of(self, system: SystemSpec) -> Defaults:
        """One system of a grid or a search, with the study's `set` and no swept setting changed."""
        named = system.name
        if isinstance(system.origin, UserFile):
            named = os.path.relpath(system.origin.path, self.workspace.root)
        settings = None
        with suppress(UserError):
            settings = self.resolve(self.configure_point({SYSTEM: system.name})).settings
        return Defaults(
            system=named, set=self._overrides(system, self.task_names[0], {}, self.where), settings=settings
        )

    # Data

    @cached_property
    def reads(self) -> dict[str, set[str]]:
        """Each task that the study reads, with the embeddings that its trials read there."""
        reads: dict[str, set[str]] = {task: set() for task in self.task_names}
        for configuration in self.configurations:
            reads[configuration.task].update(configuration.tables)
        return reads

    @cached_property
    def preparation(self) -> Preparation:
        """What the study reads and the workspace lacks. Prepared data that is out of date raises UserError."""
        preparation = Preparation(self.workspace, self.params, self.reads)
        if self.space and preparation.tasks:
            check_held_out(self.study, self.task_names[0], declares_dev(self.task_names[0], self.params), self.where)
        return preparation

    def prepare(self) -> Self:
        """Download and prepare what is missing, and check the study against its data."""
        if self.waiting:
            raise UserError("\n".join(self.waiting.values()))
        if self.preparation:
            self.preparation.run()
            del self.preparation
        self.check_data()
        return self

    def is_prepared(self, configuration: Configuration) -> bool:
        task, tables = configuration.task, configuration.tables
        if task in self.reads and self.reads[task].issuperset(tables):
            return not self.preparation.lacks(task, tables)
        return not Preparation(self.workspace, self.params, {task: tables})  # it lies outside the part

    @property
    def ready(self) -> list[Configuration]:
        """The configurations whose data is prepared. After `prepare`, that is all of them."""
        return list(filter(self.is_prepared, self.configurations))

    @property
    def tasks(self) -> dict[str, Task]:
        """The tasks that are prepared."""
        return {name: self._load(name) for name in self.task_names if name not in self.preparation.tasks}

    @property
    def task(self) -> Task:
        """The one task of a grid or a search."""
        return self.tasks[self.task_names[0]]

    @cached_property
    def sizes(self) -> dict[str, Size]:
        """How much training text each task has, which is what mostly sets a trial's time."""
        return {name: self._size(name) for name in self.task_names}

    @property
    def objective(self) -> str:
        return self.study.objective or kind_of(self._target(self.task_names[0])).headline

    @property
    def objectives(self) -> list[str]:
        """The objective that picks the winner, and the second one if there is one."""
        second = self.study.second_objective
        return [self.objective, second] if second else [self.objective]

    def resolve(self, configuration: Configuration) -> Resolved:
        """A configuration's settings once its data has decided those that were left open."""
        if not self.is_prepared(configuration):
            return Resolved(configuration.settings, [])
        task = self._load(configuration.task)
        return self.params.resolve(configuration.system, task, configuration.overrides, configuration.where)

    def check_data(self) -> None:
        """Refuse the mistakes that only prepared data can show."""
        for each in self.ready:
            task = self._load(each.task)
            try:
                check_readable(each.system.build(each.settings), each.system.name, task.train, task.tables)
            except UserError as error:
                raise UserError(f"{self.where}, on {task.name}: {error}") from None
        if self.study.factors:
            check_networks(
                (each.where, each.system.build(self.resolve(each).settings), self._load(each.task))
                for each in self.ready
            )
        if self.study.variants and not self.preparation:
            check_judging(self.study, self.tasks, self.where, all_tasks=not (self.part.tasks or self.part.variants))
        if self.space and not self.preparation:
            check_ranking(self.study, self.task, self.where)
            _ = self.extreme_jobs  # making them checks them

    # Trials

    @cached_property
    def recorded(self) -> dict[str, Record]:
        """The records that the study had when this was first asked. Reading all would be slow on a shared server."""
        return self.tracker.read_study(self.name, strict=False)

    def variant_jobs(self) -> list[Job]:
        jobs = [job for each in self.configurations for job in self.final_jobs(each, self.study.seeds_on(each.task))]
        return jobs + [job for each in self.configurations for job in self.fold_jobs(each)]

    def fold_jobs(self, configuration: Configuration) -> list[Job]:
        """The trials that choose among combinations of factors, on a task that has no dev pairs to do so."""
        if not (self.study.factors and self.study.folds):
            return []
        task = configuration.task
        has_dev = self._load(task).dev if self.is_prepared(configuration) else declares_dev(task, self.params)
        return [] if has_dev else self._jobs(configuration, self._held_out_runs, final=False)

    def winner_jobs(self, point: Point) -> list[Job]:
        return self.final_jobs(self.configure_point(point), self.study.seeds)

    def final_jobs(self, configuration: Configuration, seeds: Iterable[int]) -> list[Job]:
        """The trials that are scored on the test pairs."""
        return self._jobs(configuration, [(seed, None) for seed in seeds], final=True)

    def tuning_jobs(self, point: Point, most: int | None = None) -> list[Job]:
        """The trials that score a point: for each seed, one on the dev pairs or one for each fold."""
        count, configuration = self.study.folds, self.configure_point(point)
        jobs = self._jobs(configuration, self._held_out_runs[:most], final=False)
        # Such a trial's curve is on the dev pairs, and can't be compared with the curves of its rivals on the fold.
        stops_on_dev = (
            "train.keep" in self.varied_keys and jobs[0].system.build(jobs[0].trial.settings).selects_on_dev()
        )
        if self.study.pruning and not (count and stops_on_dev):
            # Only the first is judged: judging every fold and seed would prune a good point sooner or later.
            jobs[0] = replace(jobs[0], judged=True, prunable=point not in self.starts)
        return jobs

    def first_trial(self, point: Point) -> str | None:
        """The id of a point's first trial. None for a point that the study lacks, or whose settings clash."""
        if not (point in self.starts or self._in_space(point)):
            return None
        try:
            return self.tuning_jobs(point, most=1)[0].id
        except UserError:
            return None

    @cached_property
    def extreme_jobs(self) -> list[Job]:
        """A trial for each choice, each end of a range and each starting point."""
        return self._at_extremes(lambda point: self.tuning_jobs(point, most=1)[0])

    @property
    def _held_out_runs(self) -> _Runs:
        count = self.study.folds
        folds = [Fold(index=index, count=count) for index in range(count)] if count else [None]
        return [(seed, fold) for seed in self.study.ranked_seeds for fold in folds]

    def _jobs(self, configuration: Configuration, runs: _Runs, *, final: bool) -> list[Job]:
        """A configuration's trial for each of these seeds and folds."""
        if not runs:
            return []
        try:
            make = self._trials if self.is_prepared(configuration) else self._stand_ins
            trials, weight_bytes = make(configuration, runs, final)
        except UserError as error:
            raise UserError(f"{configuration.where}: {error}") from None
        system, variant, point = configuration.system, configuration.variant, configuration.point
        keeps_weights = final and (bool(self.space) or variant == self.study.baseline)
        return [
            Job(system, trial, variant, point, self._label(configuration, trial), weight_bytes, keeps_weights)
            for trial in trials
        ]

    def _trials(self, configuration: Configuration, runs: _Runs, final: bool) -> tuple[list[Trial], int]:
        """The trials, and the size in bytes of the model that each trains."""
        system, task = configuration.system, self._load(configuration.task)
        settings = self.resolve(configuration).settings
        trials = [plan_trial(system, settings, task, seed=seed, fold=fold, final=final) for seed, fold in runs]
        built = system.build(settings)
        training = training_of(built, trials[0], task_seen_by(built, trials[0], task))
        check_size(built, training)
        return trials, built.estimated_bytes(training)

    def _stand_ins(self, configuration: Configuration, runs: _Runs, final: bool) -> tuple[list[Trial], int]:
        """Without the data, each trial is taken to be the latest recorded one with its code, settings and seed."""
        system, task = configuration.system, configuration.task
        blank = Trial(
            system=system.name,
            task=task,
            target=self._target(task),
            settings=configuration.settings,
            seed=0,
            fold=None,
            final=final,
            inputs={},
            code=system_code(system).digest if self.recorded else "",  # which spares reading every source file
        )
        trials = [blank.model_copy(update={"seed": seed, "fold": fold}) for seed, fold in runs]
        undecided = frozenset(self.params.open_keys(system, task, configuration.overrides))
        if undecided not in self._recorded_trials:
            on_sample = self.params.download.source == "sample"
            self._recorded_trials[undecided] = {
                _digest_without_data(record.trial, undecided): record.trial
                for record in self.recorded.values()
                if record.trial.task not in CORPORA or record.used_the_sample == on_sample
            }
        return [self._recorded_trials[undecided].get(_digest_without_data(each, undecided), each) for each in trials], 0

    def _target(self, task: str) -> Target:
        """A task's kind of label. Without its data or a record, there is no score to which that would matter."""
        if task in self.tasks:
            return self.tasks[task].target
        recorded = (record.trial.target for record in self.recorded.values() if record.trial.task == task)
        return next(recorded, Target("graded", 0, 1))

    def _size(self, task: str) -> Size:
        declared = self.params.known_tasks[task]
        if task in self.tasks:
            return Size.of(self.tasks[task].train, self.tasks[task].dev)
        with suppress(UserError):  # its files are yet to be downloaded or made
            readings = read_task(task, declared, self.workspace.resolve(declared.folder))
            return Size.guessed(sum(len(reading.pairs) for reading in readings["train"]))
        return Size.guessed(declared.pairs.get("train", _USUAL_PAIRS))

    def _label(self, configuration: Configuration, trial: Trial) -> str:
        if trial.final:
            return f"{trial.task} {'winner' if self.space else configuration.variant} seed {trial.seed}"
        fold = f" fold {trial.fold.index + 1}/{trial.fold.count}" if trial.fold else ""
        seed = f" seed {trial.seed}" if len(self.study.ranked_seeds) > 1 else ""
        name = spaces.describe(configuration.point) if self.space else configuration.variant
        return f"{trial.task} {name}{fold}{seed}"

    def _load(self, task: str) -> Task:
        if task not in self._loaded:
            self._loaded[task] = load_task(self.workspace, task)
        return self._loaded[task]


def _digest_without_data(trial: Trial, undecided: frozenset[str]) -> str:
    """A digest of all in a trial that its data does not decide. `undecided` are the settings that it does."""
    fields = trial.model_dump(mode="json", exclude={"id", "inputs", "target"})
    settings = {key: value for key, value in flatten(fields.pop("settings")).items() if key not in undecided}
    return value_digest([fields, settings])
