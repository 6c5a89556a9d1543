"""Records in MLflow: a run for each trial, in an experiment for each study."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from mpsim.pipeline.core.stored import parse_stored, safe_name
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.trial import Trial

from . import layout
from .client import (
    Location,
    check_database,
    connect,
    create_run,
    explaining_errors,
    prefixes,
    unless_forbidden,
    uploading,
)
from .layout import NOTE_TAG, SOURCE, SOURCE_TAG, STUDY_TAG_PREFIX, SWEEP_TAG, TRIAL_TAG, study_tag
from .outbox import PendingRecord, most_complete, supersedes
from .runs import Run, all_pages, find_runs, read_artifact, write_artifacts

if TYPE_CHECKING:
    from mlflow import MlflowClient

_FEW_IDS = 8  # up to here a search for each id beats listing every run
_DOWNLOADS = 8
_UPLOAD_SECONDS = 120
# Runs are known by their tags, since users rename experiments, and other programs may share the store.
_RECORDED = {SOURCE_TAG: SOURCE, TRIAL_TAG: "*"}


class Store:
    """Reads and writes records in MLflow.

    A run is RUNNING until all of it is written. Readers skip it, and the next write of its trial completes it.
    A run that only shows a running or killed trial lacks the source tag, and has no record's file.
    """

    def __init__(self, location: Location) -> None:
        self.location = location
        self.sweep: str | None = None  # the id of this process's sweep, while it shows running trials
        self._checked = False

    def check(self) -> None:
        if not self._checked:
            check_database(self.location)
            self._checked = True

    def read(self, ids: Collection[str] | None) -> dict[str, Record]:
        if ids is None:
            return self._read(self._find(_RECORDED))
        if len(ids) <= _FEW_IDS:
            return self._read([run for id_ in ids if id_.isalnum() for run in self._find({TRIAL_TAG: id_})])
        wanted = set(ids)
        return self._read([run for run in self._find(_RECORDED) if run.tags[TRIAL_TAG] in wanted])

    def read_prefix(self, prefix: str) -> dict[str, Record]:
        return self._read(self._find({TRIAL_TAG: f"{prefix}*"})) if prefix.isalnum() else {}

    def read_study(self, study: str) -> dict[str, Record]:
        return self._read(self._find(_RECORDED | {study_tag(study): "*"}))

    def memberships(self) -> list[tuple[str, str, str]]:
        """A study's safe name, a trial's id and its variant there, for each study of each run, oldest run first."""
        return [
            (key.removeprefix(STUDY_TAG_PREFIX), run.tags[TRIAL_TAG], variant)
            for run in self._find(_RECORDED)
            for key, variant in run.tags.items()
            if key.startswith(STUDY_TAG_PREFIX)
        ]

    def deleted(self) -> set[str]:
        """The ids of the trials whose runs someone has deleted."""
        return {run.tags[TRIAL_TAG] for run in self._find(_RECORDED, deleted=True)}

    def latest_experiment(self) -> str | None:
        """The id of the experiment with the newest trial, among the user's own if there are any."""
        with self._connect() as client:
            experiments = list(all_pages(client.search_experiments))
            for prefix in [*reversed(prefixes(self.location)), ""]:
                ids = [each.experiment_id for each in experiments if each.name.startswith(prefix)]
                for run in client.search_runs(ids, f"tags.{TRIAL_TAG} LIKE '%'", max_results=1) if ids else ():
                    return str(run.info.experiment_id)
        return None

    def write(self, pending: PendingRecord) -> None:
        """Put a record in its trial's run, or in a new one if this user may edit none."""
        trial = pending.record.trial
        with self._connect() as client:
            runs = self._find({TRIAL_TAG: trial.id})
            runs.sort(key=lambda run: (not _has_record(run), self._is_in_use(run)))
            for run in runs:
                with unless_forbidden():
                    self._write_to(client, run, pending)
                    break
            else:
                study, variant = next(iter(pending.studies.items()))
                run = self._create_run(client, trial, study, variant, pending.time - pending.record.result.seconds)
                self._write_to(client, run, pending)
            for spare in runs:  # it showed a trial that already had a run
                if spare is not run and self._is_vacant(spare):
                    with unless_forbidden():
                        client.set_terminated(spare.id, "KILLED")
                        client.delete_run(spare.id)

    def open_run(self, trial: Trial, study: str, variant: str, started: float) -> Run:
        """Show a trial as running, in the run of a killed attempt if there is one."""
        with self._connect() as client:
            for run in filter(self._is_vacant, self._find({TRIAL_TAG: trial.id})):
                with unless_forbidden():
                    _log(client, run, tags={SWEEP_TAG: self.sweep or "", NOTE_TAG: ""})
                    client.update_run(run.id, "RUNNING")
                    break
            else:
                run = self._create_run(client, trial, study, variant, started)
            _log(client, run, params=layout.params(trial))
        return run

    def extend_curve(self, run: Run, curve: list[dict[str, float]], epochs_shown: int) -> None:
        if metrics := layout.curve_metrics(curve, run.start_time, epochs_shown):
            with self._connect() as client:
                _log(client, run, metrics)

    def close_runs(self, sweep: str, status: str, note: str, trial_id: str | None = None) -> None:
        """End the runs that a sweep has open, or that of one trial. One that is being filled is left to its record."""
        for run in self._find({SWEEP_TAG: sweep, TRIAL_TAG: trial_id or "*"}):
            if run.status == "RUNNING" and not _has_record(run):
                with self._connect() as client, unless_forbidden():
                    client.set_tag(run.id, NOTE_TAG, note[: layout.LONGEST_VALUE])
                    client.set_terminated(run.id, status)

    def _connect(self) -> AbstractContextManager["MlflowClient"]:
        self.check()
        return connect(self.location)

    def _find(self, tags: dict[str, str], *, deleted: bool = False) -> list[Run]:
        self.check()
        return find_runs(self.location, tags, deleted=deleted)

    def _read(self, runs: list[Run]) -> dict[str, Record]:
        with explaining_errors(self.location), ThreadPoolExecutor(_DOWNLOADS if self.location.remote else 1) as pool:
            # Two workspaces may have raced to record a trial on one server.
            return most_complete(record for record in pool.map(self._record_of, runs) if record)

    def _record_of(self, run: Run) -> Record | None:
        """None unless the run is whole. One that lost its file counts as never recorded, and is filled again."""
        if run.status == "RUNNING" or not _has_record(run):
            return None
        text = read_artifact(self.location, run, layout.RECORD_FILE)
        where = f"{self.location}, run {run.id}, {layout.RECORD_FILE}"
        remedy = "Delete the run in `mpsim ui`, and its trial will run again."
        return parse_stored(Record, text, where, remedy) if text else None

    def _is_in_use(self, run: Run) -> bool:
        """Whether another sweep is showing a running trial in this run."""
        return run.status == "RUNNING" and run.tags.get(SWEEP_TAG) not in (None, self.sweep)

    def _is_vacant(self, run: Run) -> bool:
        return not _has_record(run) and not self._is_in_use(run)

    def _create_run(self, client: "MlflowClient", trial: Trial, study: str, variant: str, started: float) -> Run:
        # The id goes in with the run itself: whatever happens next, the run is found again.
        tags = {TRIAL_TAG: trial.id, "variant": variant, study_tag(study): variant}
        if self.sweep:
            tags[SWEEP_TAG] = self.sweep
        experiments = [prefix + safe_name(study) for prefix in prefixes(self.location)]
        files = self.location.artifact_location(safe_name(study))
        name = layout.run_name(trial, variant)
        return Run.of(create_run(client, experiments, files, name, start_time=round(1000 * started), tags=tags))

    def _write_to(self, client: "MlflowClient", run: Run, pending: PendingRecord) -> None:
        record, ended = pending.record, round(1000 * pending.time)
        if supersedes(record, self._record_of(run)):
            if run.status != "RUNNING":
                client.update_run(run.id, "RUNNING")
            metrics = layout.curve_metrics(record.result.curve, run.start_time)
            # With the record's time as the timestamp, MLflow drops the metrics of a repeated write as duplicates.
            metrics += [(key, value, ended, 0) for key, value in layout.final_metrics(record.result).items()]
            _log(client, run, metrics, layout.params(record.trial), layout.tags(record))
            with uploading(_UPLOAD_SECONDS):
                write_artifacts(self.location, client, run, layout.files(record))
            client.set_terminated(run.id, layout.STATUS[record.result.outcome], ended)
        for study, variant in pending.studies.items():
            if study_tag(study) not in run.tags:
                client.set_tag(run.id, study_tag(study), variant)


def _has_record(run: Run) -> bool:
    """Whether a record has been written to the run, at least in part."""
    return "outcome" in run.tags or run.tags.get(SOURCE_TAG) == SOURCE


def _log(
    client: "MlflowClient",
    run: Run,
    metrics: Collection[layout.Metric] = (),
    params: dict[str, str] | None = None,
    tags: dict[str, str] | None = None,
) -> None:
    from mlflow.entities import Metric, Param, RunTag

    client.log_batch(
        run.id,
        [Metric(*metric) for metric in metrics],
        [Param(*param) for param in (params or {}).items()],
        [RunTag(*tag) for tag in (tags or {}).items()],
        synchronous=True,
    )
