"""Keep a running search's study in optuna.db up to date."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta

from mpsim.pipeline.core.validation import flatten

from ..schedule import Candidate, Schedule
from .optuna_db import Database, harmless, search_manifests
from .optuna_trials import STOPPED, OptunaTrials, TriedPoint


@contextmanager
def shown_in_optuna(schedule: Schedule) -> Iterator[None]:
    """Keep optuna.db up to date while a sweep runs. The caller holds the workspace's lock."""
    workspace = schedule.plan.workspace
    if schedule.search is None:
        if workspace.optuna_db.exists():
            with harmless(workspace), closing(Database(workspace)) as database:
                database.stop_running()
        yield
        return
    with closing(_LiveSearch(schedule)) as live:
        schedule.on_change = live.update
        yield


class _LiveSearch:
    """The study of a running search. After any trouble it rests, and is renewed when the sweep ends."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._workspace = schedule, schedule.plan.workspace
        self._manifest = manifest = schedule.manifest()
        starts = [manifest.filled(point, schedule.plan.values_at(point)) for point in schedule.plan.starts]
        self._trials = OptunaTrials(manifest, starts)
        self._database = Database(self._workspace)
        self._running: dict[Candidate, int] = {}
        self._works = False
        self._renew()

    def update(self, candidate: Candidate, epoch: dict[str, float] | None) -> None:
        """Show that a point has started or ended, or an epoch of its first trial."""
        if self._works and not self._workspace.optuna_db.exists():
            self._renew()
            if candidate.ended:
                return
        if self._works:
            self._works = False
            with harmless(self._workspace):
                self._write(candidate, epoch)
                self._works = True

    def close(self) -> None:
        if not (self._works and self._workspace.optuna_db.exists()):
            self._renew()
        if self._works:
            with harmless(self._workspace):
                self._database.stop_running()
        self._database.close()

    def _renew(self) -> None:
        self._database.close()
        self._database, self._running, self._works = Database(self._workspace), {}, False
        schedule, database = self._schedule, self._database
        with harmless(self._workspace):
            database.stop_running()
            ended = (self._point(candidate) for candidate in schedule.candidates if candidate.ended)
            database.show(self._manifest, [self._trials.ended(point, schedule.records) for point in ended])
            self._works = True
            if database.is_new:
                database.show_recorded(
                    each for each in search_manifests(self._workspace) if each.study != schedule.plan.name
                )

    def _write(self, candidate: Candidate, epoch: dict[str, float] | None) -> None:
        storage, point = self._database.storage, self._point(candidate)
        ended = self._trials.ended(point, self._schedule.records) if candidate.ended else None
        if candidate not in self._running:
            study_id, trial = storage.get_study_id_from_name(self._manifest.study), ended or self._trials.running(point)
            if ended:  # by another study's records
                ended.datetime_start = datetime.now() - timedelta(seconds=ended.user_attrs["seconds"])
            self._running[candidate] = storage.create_new_trial(study_id, trial)
        elif ended:
            for step, score in ended.intermediate_values.items():
                storage.set_trial_intermediate_value(self._running[candidate], step, score)
            for key, value in ended.user_attrs.items():
                storage.set_trial_user_attr(self._running[candidate], key, value)
            storage.set_trial_state_values(self._running[candidate], ended.state, ended.values)
        if epoch and (key := self._trials.curve_key) in epoch:
            storage.set_trial_intermediate_value(self._running[candidate], int(epoch["epoch"]), epoch[key])

    def _point(self, candidate: Candidate) -> TriedPoint:
        values = self._manifest.filled(candidate.point, flatten(candidate.jobs[0].trial.settings))
        failed = any(job.id in self._schedule.failures for job in candidate.jobs)
        return TriedPoint(values, [job.id for job in candidate.jobs], "failed" if failed else STOPPED)
