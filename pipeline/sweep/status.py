"""How far studies are, for `mpsim status` and `mpsim sweep --dry-run`.

This writes nothing and takes no lock, so it works beside a running sweep, and before any data is prepared.
"""

import logging
import math
from contextlib import suppress
from functools import cached_property
from statistics import fmean

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted, duration, table
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.data.task_files import read_task
from mpsim.pipeline.embeddings.settings import ENCODERS
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.manifest import CHANGE, SYSTEM
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.trial import Trial
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace

from . import disk, summary
from . import space as spaces
from .estimate import CostModel, Size
from .plan import Configuration, Plan
from .schedule import Schedule
from .stages import lacks_its_tasks

logger = logging.getLogger(__name__)

_RAY_SECONDS = 20  # to start
_STEP_SECONDS = 8  # for a step of preparation
_TAGGING_SECONDS = 8e-3  # for a training pair
_USUAL_PAIRS = 5000


class StudyStatus:
    """What a study has done, and what it has left.

    A trial has no id until its data is prepared. Until then it counts as done if the study has a record with its code,
    settings and seed, as after an import.

    Attributes:
        schedule: The trials whose data is prepared. None for a grid or a search whose data is not.
    """

    def __init__(self, plan: Plan, tracker: Tracker, *, retry: bool = False) -> None:
        self.plan, self._tracker = plan, tracker
        plan.check_data()
        self.schedule = None if plan.space and plan.preparation else Schedule(plan, retry=retry)
        # The other trials, each with its label.
        self._done: list[tuple[str, Record]] = []
        self._left: list[tuple[str, Configuration]] = []
        if self.schedule is None:
            self._done = [(one.trial.task, one) for one in self._reusable if self._ran_a_point(one.trial)]
        elif plan.preparation:
            ready = plan.ready
            for configuration in plan.configurations:
                if configuration not in ready:
                    self._add_unprepared(configuration)

    @property
    def state(self) -> str:
        """The line that a sweep starts with."""
        plan, done = self.plan, {record.trial.id: record for _, record in self._done}
        if self.schedule is None:
            finals = len(plan.study.seeds) - len({one.trial.seed for one in done.values() if one.trial.final})
            if plan.study.grid:
                return summary.state_line(plan, done.values(), int(self._unplanned) - finals, finals, 0, 0)
            return summary.state_line(plan, done.values(), 0, finals, self._points_left, self._search_seconds)
        if not plan.preparation:
            return summary.state(self.schedule)
        queued = len(self._left) + len(self.schedule.queue)
        return summary.state_line(plan, (done | self.schedule.records).values(), queued, 0, 0, 0)

    def dry_run(self, max_concurrent: int | None, *, in_process: bool = False) -> str:
        """List the trials, and say what a sweep would prepare and choose, and how long it would take."""
        plan, schedule = self.plan, self.schedule
        plan.preparation.check()
        for line in summary.skipped(plan):
            logger.info(line)
        for line in summary.warnings(plan):
            logger.warning(line)

        rows = summary.trial_rows(schedule, schedule.jobs) if schedule else []
        rows += [[record.trial.id, label, record.result.outcome_in_words] for label, record in self._done]
        rows += [["(not prepared)", label, "to run"] for label, _ in self._left]
        lines = [
            table(rows),
            self.state,
            *summary.choices(plan),
            *(summary.rerun_reasons(schedule) if schedule else ()),
        ]
        slots = 1 if in_process else plan.study.resources.local_slots(max_concurrent)
        if schedule and not plan.preparation:
            lines.append(str(disk.estimate(schedule, slots)))
        else:
            lines.append(f"To prepare first: {plan.preparation}.")
        lines.append(self._time(slots, 0 if in_process else _RAY_SECONDS))
        return "\n".join(line for line in lines if line)

    @cached_property
    def _records(self) -> dict[str, Record]:
        """The study's own. Reading all would be slow on a shared server."""
        return self._tracker.read_study(self.plan.name, strict=False)

    @property
    def _reusable(self) -> list[Record]:
        """The records that a sweep would reuse, if the data comes out as it was."""
        on_sample = self.plan.params.download.source == "sample"
        return [
            record
            for record in self._records.values()
            if record.result.outcome == "finished" or not record.trial.final
            if record.trial.task not in CORPORA or record.used_the_sample == on_sample
        ]

    def _add_unprepared(self, configuration: Configuration) -> None:
        finals = (record for record in self._reusable if record.trial.final)
        by_seed = {one.trial.seed: one for one in finals if self.plan.describes(configuration, one.trial)}
        for seed in self.plan.study.seeds_on(configuration.task):
            label = f"{configuration.task} {configuration.variant} seed {seed}"
            if seed in by_seed:
                self._done.append((label, by_seed[seed]))
            else:
                self._left.append((label, configuration))

    def _ran_a_point(self, trial: Trial) -> bool:
        """Whether a recorded trial ran one of the points of a grid or a search, with today's code and settings."""
        plan, study = self.plan, self.plan.study
        if trial.seed not in (study.seeds if trial.final else study.ranked_seeds):
            return False
        if not trial.final and (trial.fold and trial.fold.count) != study.folds:
            return False
        values = flatten(trial.settings) | {SYSTEM: trial.system}
        points = list(plan.starts)
        for branch in plan.branches:
            points += spaces.points(branch) if CHANGE in branch else [{key: values.get(key) for key in branch}]
        for point in filter(plan.has_point, points):
            with suppress(UserError):  # its settings clash
                if plan.describes(plan.configure_point(point), trial):
                    return True
        return False

    @property
    def _points_left(self) -> float:
        """At most how many points have not begun, in a grid or a search whose data is not prepared."""
        study, trials = self.plan.study, [record.trial for _, record in self._done]
        points = min(self.plan.point_count, study.budget.trials or math.inf)
        if math.isinf(points) and any(trial.final for trial in trials):  # a tested winner shows that the time was up
            return 0
        firsts = [one for one in trials if one.seed == study.ranked_seeds[0] and not (one.fold and one.fold.index)]
        return max(points - sum(not trial.final for trial in firsts), 0)

    @property
    def _unplanned(self) -> float:
        """At most how many trials of a grid or a search are left, besides those that are queued."""
        if self.schedule:
            return self.schedule.unplanned
        study = self.plan.study
        if study.grid:
            return max(self.plan.point_count * study.trials_per_point + len(study.seeds) - len(self._done), 0)
        tested = {record.trial.seed for _, record in self._done if record.trial.final}
        return self._points_left * study.trials_per_point + len(study.seeds) - len(tested)

    @property
    def _search_seconds(self) -> float:
        return self.schedule.sampling_seconds if self.schedule else 60 * (self.plan.study.budget.minutes or math.inf)

    def _time(self, slots: int, seconds: float) -> str:
        """How long the rest takes with so many trials at a time, after a start of so many seconds."""
        plan, jobs = self.plan, self.schedule.queue if self.schedule else []
        queued = [(job.system.name, job.trial.task, job.trial.settings) for job in jobs]
        queued += [(each.system.name, each.task, each.settings) for _, each in self._left]
        drawn = [(each.system.name, each.task, each.settings) for each in plan.configurations if self._unplanned]
        if not (queued or drawn):
            return ""
        sizes = {name: self._size(name) for name in plan.task_names}
        costs = CostModel(sizes, (self._records | (self.schedule.records if self.schedule else {})).values())
        times = [costs.seconds(*trial) for trial in queued]
        seconds += max([sum(times) / slots, *times])
        if drawn:
            usual = fmean(costs.seconds(*trial) for trial in drawn)
            seconds += max(usual, min(self._unplanned * usual / slots, self._search_seconds + 2 * usual))

        timed = all(costs.has_timed(system, settings) for system, _, settings in queued + drawn)
        basis = "from this study's records" if timed else "a rough guess for a CPU, which may be 3 times off"
        text = f"Time: about {duration(seconds)} with {counted(slots, 'trial')} at a time ({basis})"
        if plan.preparation:
            tasks, tables = plan.preparation.tasks, plan.preparation.tables
            tagging = _TAGGING_SECONDS * sum(sizes[task].pairs for task in tasks)
            preparing = tagging + _STEP_SECONDS * (len(tasks) + len(tables))
            text += f", after about {duration(preparing)} of preparing, and any downloads"
        return f"{text}."

    def _size(self, task: str) -> Size:
        plan, declared = self.plan, self.plan.params.known_tasks[task]
        if task in plan.tasks:
            return Size.of(plan.tasks[task].train)
        if plan.preparation.corpus_to_download(task):
            return Size.guessed(declared.pairs.get("train", _USUAL_PAIRS))
        readings = read_task(task, declared, plan.workspace.resolve(declared.folder))
        return Size.guessed(sum(len(reading.pairs) for reading in readings["train"]))


def read_statuses(workspace: Workspace, tracker: Tracker) -> dict[str, StudyStatus | UserError]:
    """The status of each study that `dvc repro` runs or that has begun here, or what is wrong with it."""
    begun = [*workspace.manifests.glob("*.json"), *workspace.journals.glob("*.json")]
    others = sorted(file.stem for file in begun if (workspace.studies / f"{file.stem}.yaml").exists())
    statuses: dict[str, StudyStatus | UserError] = {}
    for name in dict.fromkeys([*load_params(workspace.params).studies, *others, *_imported(workspace, tracker)]):
        try:
            statuses[name] = StudyStatus(Plan(workspace, workspace.studies / f"{name}.yaml"), tracker)
        except UserError as error:
            if not lacks_its_tasks(workspace, load_params(workspace.params), name):
                statuses[name] = error
    return statuses


def _imported(workspace: Workspace, tracker: Tracker) -> list[str]:
    """The studies in sweeps/ that have records, but for those whose trials' ids would take an encoder's download."""
    try:
        recorded = tracker.studies()
    except UserError:  # MLflow is away
        return []
    names = []
    for file in sorted(workspace.studies.glob("*.yaml")):
        if safe_name(file.stem) in recorded:
            with suppress(UserError):
                if not any(tables.intersection(ENCODERS) for tables in Plan(workspace, file).reads.values()):
                    names.append(file.stem)
    return names
