"""What a sweep would prepare and run, and for how long. This works before anything is prepared, and writes nothing."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from mpsim.pipeline.core.text import counted, duration, table
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.data.task import load_splits
from mpsim.pipeline.data.task_files import read_task
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace

from . import disk, summary
from .design import ResolvedVariant
from .estimate import CostModel, Size
from .part import WHOLE, Part
from .plan import Plan
from .preflight import Preflight
from .reasons import rerun_reasons
from .schedule import Schedule
from .study import InlineStudy

_RAY_SECONDS, _STEP_SECONDS, _TAGGING_SECONDS = 20, 8, 8e-3  # to start; for a step of preparation; for a training pair
_USUAL_PAIRS = 5000


class Preview:
    """A study's `schedules`, as far as its data is prepared.

    The other trials have no id yet. Such a trial counts as done if the study has a record with its code, settings and
    seed, as after an import.
    """

    def __init__(
        self, workspace: Workspace, source: Path | InlineStudy, part: Part = WHOLE, *, retry: bool = True
    ) -> None:
        self.design = design = Preflight(workspace, source, part)
        self.schedules: list[Schedule] = []
        self._unprepared: list[tuple[str, ResolvedVariant]] = []  # each trial's label
        self._recorded: list[tuple[str, Record]] = []  # likewise, of the unprepared trials that need not run
        if not design.preparation:
            self.schedules.append(Schedule(Plan(workspace, source, part), retry=retry))
            return
        records = self._study_records()
        if design.space:
            self._recorded = [(one.trial.task, one) for one in records if design.describes_a_point(one.trial)]
        for task in design.task_names:
            ready = []
            for name, each in design.variants_on(task).items():
                if design.preparation.lacks(task, each.system.build(each.settings).needs().tables):
                    self._add_unprepared(name, each, records)
                else:
                    ready.append(name)
            if ready:
                plan = Plan(workspace, source, replace(part, tasks=(task,), variants=tuple(ready)))
                self.schedules.append(Schedule(plan, retry=retry))

    def _study_records(self) -> list[Record]:
        """The study's records that a sweep would reuse, if the data comes out as it was."""
        design = self.design
        on_sample = design.params.download.source == "sample"
        return [
            record
            for record in Tracker(design.workspace).read_study(design.name, strict=False).values()
            if record.result.outcome == "finished" or not record.trial.final
            if record.trial.task not in CORPORA or record.used_the_sample == on_sample
        ]

    def _add_unprepared(self, name: str, variant: ResolvedVariant, records: list[Record]) -> None:
        by_seed = {one.trial.seed: one for one in records if one.trial.final and variant.describes(one.trial)}
        for seed in self.design.study.seeds_on(variant.task):
            label = f"{variant.task} {name} seed {seed}"
            if seed in by_seed:
                self._recorded.append((label, by_seed[seed]))
            else:
                self._unprepared.append((label, variant))

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(text for schedule in self.schedules for text in schedule.plan.warnings))

    @property
    def state(self) -> str:
        if not self.design.preparation:
            return summary.state(self.schedules[0])
        records = {one.trial.id: one for _, one in self._recorded}
        for schedule in self.schedules:
            records |= schedule.records
        outcomes = Counter(one.result.outcome_in_words for one in records.values())
        queued = len(self._unprepared) + sum(len(schedule.queue) for schedule in self.schedules)
        grid = int(self._tuning_trials) if self.design.study.grid else 0
        return summary.state_line(self.design, outcomes, queued + grid, self._unplanned - grid, self._search_seconds)

    def text(self, max_concurrent: int | None) -> str:
        """What `mpsim sweep --dry-run` prints."""
        preparation = self.design.preparation
        preparation.check()
        rows = [row for schedule in self.schedules for row in summary.trial_rows(schedule, schedule.jobs)]
        rows += [[one.trial.id, label, one.result.outcome_in_words] for label, one in self._recorded]
        rows += [["(not prepared)", label, "to run"] for label, _ in self._unprepared]
        reasons = [reason for schedule in self.schedules for reason in rerun_reasons(schedule)]
        needs = f"To prepare first: {preparation}." if preparation else disk.estimate(self.schedules[0], max_concurrent)
        return "\n".join(filter(None, [table(rows), self.state, *reasons, str(needs), self._time(max_concurrent)]))

    @property
    def _tuning_trials(self) -> float:
        """The most trials that are left to run, in a grid or a search whose data is not prepared."""
        study, recorded = self.design.study, [one for _, one in self._recorded if not one.trial.final]
        points = min(self.design.point_count, study.budget.trials or math.inf)
        if math.isinf(points) and len(recorded) < len(self._recorded):  # a tested winner shows that the time was up
            return 0
        pruned = sum(one.result.outcome == "pruned" for one in recorded)  # their other folds and seeds never run
        return max((points - pruned) * study.trials_per_point - (len(recorded) - pruned), 0)

    @property
    def _unplanned(self) -> float:
        if not self.design.space:
            return 0
        if self.schedules:
            return self.schedules[0].unplanned
        tested = {one.trial.seed for _, one in self._recorded if one.trial.final}
        return self._tuning_trials + len(self.design.study.seeds) - len(tested)

    @property
    def _search_seconds(self) -> float:
        if self.schedules:
            return self.schedules[0].sampling_seconds
        return 60 * (self.design.study.budget.minutes or math.inf)

    def _time(self, max_concurrent: int | None) -> str:
        design, study = self.design, self.design.study
        queued = [(job.system.name, job.trial.task, job.trial.settings) for one in self.schedules for job in one.queue]
        queued += [(each.system.name, each.task, each.settings) for _, each in self._unprepared]
        drawn = [(each.system.name, each.task, each.settings) for each in design.resolved_variants if self._unplanned]
        if not (queued or drawn):
            return ""
        sizes = dict(self._sizes())
        # Not all of the store's records, which a shared server would have to send.
        records = Tracker(design.workspace).read_study(design.name, strict=False)
        for schedule in self.schedules:
            records |= schedule.records
        costs = CostModel(sizes, records.values())
        slots = study.resources.local_slots(max_concurrent)
        times = [costs.seconds(*trial) for trial in queued]
        seconds = _RAY_SECONDS + max([sum(times) / slots, *times])
        if drawn:
            usual = fmean(costs.seconds(*trial) for trial in drawn)
            seconds += max(usual, min(self._unplanned * usual / slots, self._search_seconds + 2 * usual))
        timed = all(costs.has_timed(system, settings) for system, _, settings in [*queued, *drawn])
        basis = "from this study's records" if timed else "a rough guess for a CPU, which may be 3 times off"
        text = f"Time: about {duration(seconds)} with {counted(slots, 'trial')} at a time ({basis})"
        if preparation := design.preparation:
            steps = len(preparation.tasks) + len(preparation.tables)
            preparing = _STEP_SECONDS * steps + _TAGGING_SECONDS * sum(sizes[task].pairs for task in preparation.tasks)
            text += f", after about {duration(preparing)} of preparing, and any downloads"
        return f"{text}."

    def _sizes(self) -> Iterator[tuple[str, Size]]:
        workspace, preparation = self.design.workspace, self.design.preparation
        loaded = {name: task for schedule in self.schedules for name, task in schedule.plan.tasks.items()}
        for name in self.design.task_names:
            declared = self.design.params.known_tasks[name]
            if name not in preparation.tasks:
                yield name, Size.of((loaded.get(name) or load_splits(workspace.prepared / name)).train)
            elif preparation.corpus_to_download(name):
                yield name, Size.guessed(declared.pairs.get("train", _USUAL_PAIRS))
            else:
                readings = read_task(name, declared, workspace.resolve(declared.folder))
                yield name, Size.guessed(sum(len(reading.pairs) for reading in readings["train"]))
