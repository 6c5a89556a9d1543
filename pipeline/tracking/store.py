"""Records in MLflow: a run for each trial, in an experiment for each study."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from mpsim.pipeline.core.stored import parse_stored, safe_name
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.trial import Trial

from . import experiments, layout
from .artifacts import Artifacts
from .client import check_database, connect, unless_forbidden, uploading
from .location import Location
from .outbox import PendingRecord, most_complete, supersedes

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Run

_PAGE = 500  # runs that a busy server still lists within the timeout
_FEW_IDS = 8  # up to here a search for each id beats listing every run
_DOWNLOADS = 8
_UPLOAD_SECONDS = 120
# Runs are known by their tags, since users rename experiments, and other programs may share the store.
_OURS = f"tags.`{layout.SOURCE_TAG}` = '{layout.SOURCE}' AND tags.{layout.TRIAL_TAG} LIKE '%'"


class Store:
    """Reads and writes records in MLflow.

    A run is RUNNING until all of it is written. Readers skip it, and the next write of its trial completes it.
    A run that only shows a running or killed trial lacks the source tag, and has no record's file.
    """

    def __init__(self, location: Location) -> None:
        self.location = location
        self.sweep: str | None = None  # the id of this process's sweep, while it shows running trials
        self._checked = False

    def write(self, pending: PendingRecord) -> None:
        with self._connect() as client:
            runs = list(_search(client, _with_id(pending.record.trial.id)))
            runs.sort(key=lambda run: (not _is_filled(run), self._is_anothers(run)))
            for run in runs:
                with unless_forbidden():
                    self._write_to(client, run, pending)
                    break
            else:
                started = pending.time - pending.record.result.seconds
                run = self._create_run(client, pending.record.trial, *next(iter(pending.studies.items())), started)
                self._write_to(client, run, pending)
            for spare in runs:  # it showed a trial that already had a run
                if spare is not run and not _is_filled(spare) and not self._is_anothers(spare):
                    with unless_forbidden():
                        client.set_terminated(spare.info.run_id, "KILLED")
                        client.delete_run(spare.info.run_id)

    def open_run(self, trial: Trial, study: str, variant: str, started: float) -> tuple[str, int]:
        """Show a trial as running, in the run of a killed attempt if there is one. Returns its id and start time."""
        from mlflow.entities import Param, RunTag

        with self._connect() as client:
            for run in _search(client, _with_id(trial.id)):
                if not _is_filled(run) and not self._is_anothers(run):
                    with unless_forbidden():
                        tags = [RunTag(layout.SWEEP_TAG, self.sweep or ""), RunTag(layout.NOTE_TAG, "")]
                        client.log_batch(run.info.run_id, tags=tags, synchronous=True)
                        client.update_run(run.info.run_id, "RUNNING")
                        break
            else:
                run = self._create_run(client, trial, study, variant, started)
            params = [Param(key, value) for key, value in layout.params(trial).items()]
            client.log_batch(run.info.run_id, params=params, synchronous=True)
            return run.info.run_id, run.info.start_time

    def extend_curve(self, run_id: str, start_time: int, curve: list[dict[str, float]], shown: int) -> None:
        if metrics := _curve(curve, start_time, shown):
            with self._connect() as client:
                client.log_batch(run_id, metrics, synchronous=True)

    def close_runs(self, sweep: str, status: str, note: str, trial_id: str | None = None) -> None:
        """End the runs that a sweep has open, or that of one trial. One that is being filled is left to its record."""
        if self.location.is_missing:
            return
        condition = f"tags.{layout.SWEEP_TAG} = '{sweep}' AND attributes.status = 'RUNNING'"
        with self._connect() as client:
            for run in list(_search(client, condition)):
                if not _is_filled(run) and trial_id in (None, run.data.tags.get(layout.TRIAL_TAG)):
                    with unless_forbidden():
                        client.set_tag(run.info.run_id, layout.NOTE_TAG, note[: layout.LONGEST_VALUE])
                        client.set_terminated(run.info.run_id, status)

    def latest_experiment(self) -> str | None:
        """The id of the experiment with the newest trial, among the user's own if there are any."""
        with self._connect() as client:
            found = list(_all_pages(client.search_experiments))
            for prefix in [*reversed(experiments.prefixes(self.location)), ""]:
                if ids := [each.experiment_id for each in found if each.name.startswith(prefix)]:
                    for run in client.search_runs(ids, _with_id("%", "LIKE"), max_results=1):
                        return str(run.info.experiment_id)
        return None

    def read(self, ids: Collection[str] | None) -> dict[str, Record]:
        if ids is not None and len(ids) <= _FEW_IDS:
            return self._read([_with_id(trial_id) for trial_id in ids if trial_id.isalnum()])
        return self._read([_OURS], None if ids is None else set(ids))

    def read_prefix(self, prefix: str) -> dict[str, Record]:
        return self._read([_with_id(f"{prefix}%", "LIKE")] if prefix.isalnum() else [])

    def read_study(self, study: str) -> dict[str, Record]:
        return self._read([f"{_OURS} AND tags.`{layout.study_tag(study)}` LIKE '%'"])

    def memberships(self) -> list[tuple[str, str, str]]:
        """A study's safe name, a trial's id and its variant there, for each study of each run, oldest run first."""
        if self.location.is_missing:
            return []
        with self._connect() as client:
            return [
                (key.removeprefix(layout.STUDY_TAG_PREFIX), run.data.tags[layout.TRIAL_TAG], variant)
                for run in _search(client, _OURS)
                for key, variant in run.data.tags.items()
                if key.startswith(layout.STUDY_TAG_PREFIX)
            ]

    def deleted(self) -> set[str]:
        """The ids of the trials whose runs someone has deleted."""
        if self.location.is_missing:
            return set()
        with self._connect() as client:
            return {run.data.tags[layout.TRIAL_TAG] for run in _search(client, _OURS, deleted=True)}

    def check(self) -> None:
        if not self._checked:
            check_database(self.location)
            self._checked = True

    def _connect(self) -> AbstractContextManager["MlflowClient"]:
        self.check()
        return connect(self.location)

    def _read(self, conditions: list[str], ids: set[str] | None = None) -> dict[str, Record]:
        """The records of the runs that meet any of the conditions, and are among `ids` if that is given."""
        if not conditions or self.location.is_missing:
            return {}
        with self._connect() as client, ThreadPoolExecutor(_DOWNLOADS if self.location.remote else 1) as pool:
            runs = (run for condition in conditions for run in _search(client, condition))
            wanted = (run for run in runs if ids is None or run.data.tags[layout.TRIAL_TAG] in ids)
            # Two workspaces may have raced to record a trial on one server.
            return most_complete(filter(None, pool.map(self._record_of, wanted)))

    def _is_anothers(self, run: "Run") -> bool:
        """Whether another sweep is showing a running trial in this run."""
        return run.info.status == "RUNNING" and run.data.tags.get(layout.SWEEP_TAG) not in (None, self.sweep)

    def _create_run(self, client: "MlflowClient", trial: Trial, study: str, variant: str, started: float) -> "Run":
        # The id goes in with the run itself: whatever happens next, the run is found again.
        tags = {layout.TRIAL_TAG: trial.id, "variant": variant, layout.study_tag(study): variant}
        return experiments.create_run(
            client,
            [prefix + safe_name(study) for prefix in experiments.prefixes(self.location)],
            self.location.artifact_location(safe_name(study)),
            layout.run_name(trial, variant),
            start_time=round(1000 * started),
            tags=tags | ({layout.SWEEP_TAG: self.sweep} if self.sweep else {}),
        )

    def _write_to(self, client: "MlflowClient", run: "Run", pending: PendingRecord) -> None:
        if supersedes(pending.record, self._record_of(run)):
            self._fill(client, run, pending)
        for study, variant in pending.studies.items():
            if layout.study_tag(study) not in run.data.tags:
                client.set_tag(run.info.run_id, layout.study_tag(study), variant)

    def _fill(self, client: "MlflowClient", run: "Run", pending: PendingRecord) -> None:
        from mlflow.entities import Metric, Param, RunTag

        record, run_id, ended = pending.record, run.info.run_id, round(1000 * pending.time)
        if run.info.status != "RUNNING":
            client.update_run(run_id, "RUNNING")
        # With the record's time as the timestamp, MLflow drops the metrics of a repeated write as duplicates.
        finals = [Metric(key, value, ended, 0) for key, value in layout.final_metrics(record.result).items()]
        client.log_batch(
            run_id,
            [*_curve(record.result.curve, run.info.start_time), *finals],
            [Param(key, value) for key, value in layout.params(record.trial).items()],
            [RunTag(key, value) for key, value in layout.tags(record).items()],
            synchronous=True,
        )
        with uploading(_UPLOAD_SECONDS):
            Artifacts(self.location, run).write(client, layout.files(record))
        client.set_terminated(run_id, layout.STATUS[record.result.outcome], ended)

    def _record_of(self, run: "Run") -> Record | None:
        """None unless the run is whole. One that lost its file counts as never recorded, and is filled again."""
        if run.info.status == "RUNNING" or not _is_filled(run):
            return None
        text = Artifacts(self.location, run).read(layout.RECORD_FILE)
        where = f"{self.location}, run {run.info.run_id}, {layout.RECORD_FILE}"
        remedy = "Delete the run in `mpsim ui`, and its trial will run again."
        return parse_stored(Record, text, where, remedy) if text else None


def _is_filled(run: "Run") -> bool:
    """Whether a record has been written to the run, at least in part."""
    return "outcome" in run.data.tags or run.data.tags.get(layout.SOURCE_TAG) == layout.SOURCE


def _curve(curve: list[dict[str, float]], start_time: int, skip: int = 0) -> list["Metric"]:
    """With the run's start as each timestamp, MLflow drops the epochs that it has seen before as duplicates."""
    from mlflow.entities import Metric

    return [Metric(key, value, start_time, step) for key, value, step in layout.curve_metrics(curve, skip)]


def _with_id(value: str, operator: str = "=") -> str:
    return f"tags.{layout.TRIAL_TAG} {operator} '{value}'"


def _search(client: "MlflowClient", condition: str, *, deleted: bool = False) -> Iterator["Run"]:
    """The runs of any experiment that meet a condition, oldest first."""
    from mlflow.entities import ViewType

    found = _all_pages(client.search_experiments, view_type=ViewType.ALL if deleted else ViewType.ACTIVE_ONLY)
    if ids := [each.experiment_id for each in found]:
        yield from _all_pages(
            client.search_runs,
            experiment_ids=ids,
            filter_string=condition,
            run_view_type=ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY,
            order_by=["attributes.start_time ASC"],
        )


def _all_pages(search: Callable[..., Any], **query: Any) -> Iterator[Any]:
    yield from (page := search(**query, max_results=_PAGE))
    while page.token:
        yield from (page := search(**query, max_results=_PAGE, page_token=page.token))
