"""Records in MLflow: a run for each trial, in an experiment for each study."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import parse_stored, safe_name
from mpsim.pipeline.trial.record import Record

from . import layout
from .backend import create_database, import_mlflow
from .location import Location, without_passwords
from .outbox import PendingRecord, supersedes
from .run_files import RunFiles

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_PAGE = 500  # runs that a busy server still lists within the timeout
_FEW_IDS = 8  # up to here a search for each id beats listing every run
_DOWNLOADS = 8


class TrackingError(UserError):
    """The store is away, or refuses."""


class Store:
    """A run is RUNNING until all of it is written. Readers skip it, and the next write of its trial completes it."""

    def __init__(self, location: Location) -> None:
        self.location = location

    def write(self, parcel: PendingRecord) -> None:
        with self.failing_clearly():
            run = self._run_of(parcel)
            if supersedes(parcel.record, self._record_of(run)):
                self._fill(run, parcel)
            for study, variant in parcel.studies.items():
                if layout.study_tag(study) not in run.data.tags:
                    self.client.set_tag(run.info.run_id, layout.study_tag(study), variant)

    def read(self, ids: Collection[str] | None) -> dict[str, Record]:
        with self.failing_clearly():
            if ids is not None and len(ids) <= _FEW_IDS:
                return self._records(run for trial_id in ids for run in self._runs_of(trial_id))
            runs, wanted = self._runs(f"tags.{layout.TRIAL_TAG} LIKE '%'"), set(ids or ())
            return self._records(run for run in runs if ids is None or run.data.tags[layout.TRIAL_TAG] in wanted)

    def read_prefix(self, prefix: str) -> dict[str, Record]:
        with self.failing_clearly():
            return self._records(self._runs(f"tags.{layout.TRIAL_TAG} LIKE '{prefix}%'") if prefix.isalnum() else [])

    def read_study(self, study: str) -> dict[str, Record]:
        with self.failing_clearly():
            return self._records(self._runs(f"tags.`{layout.study_tag(study)}` LIKE '%'"))

    @cached_property
    def client(self) -> "MlflowClient":
        """MLflow's client. A missing SQLite store is created."""
        import_mlflow()
        from mlflow import MlflowClient

        if self.location.database:
            create_database(self.location.database)
        return MlflowClient(self.location.uri, registry_uri=self.location.uri)

    def _run_of(self, parcel: PendingRecord) -> "Run":
        record = parcel.record
        for run in self._runs_of(record.trial.id):
            return run
        study, variant = next(iter(parcel.studies.items()))
        # The id goes in with the run itself: whatever happens next, the run is found again.
        tags = {layout.TRIAL_TAG: record.trial.id, "variant": variant, layout.study_tag(study): variant}
        started = round(1000 * (parcel.time - record.result.seconds))
        return self.client.create_run(self._experiment_of(study), started, tags, layout.run_name(record, variant))

    def _fill(self, run: "Run", parcel: PendingRecord) -> None:
        from mlflow.entities import Metric, Param, RunTag

        record, run_id, ended = parcel.record, run.info.run_id, round(1000 * parcel.time)
        if run.info.status != "RUNNING":
            self.client.update_run(run_id, "RUNNING")
        # With the parcel's time as the timestamp, MLflow drops the metrics of a repeated write as duplicates.
        self.client.log_batch(
            run_id,
            [Metric(key, value, ended, step) for key, value, step in layout.metrics(record)],
            [Param(key, value) for key, value in layout.params(record).items()],
            [RunTag(key, value) for key, value in layout.tags(record).items()],
            synchronous=True,
        )
        RunFiles(self.location, run.info.artifact_uri).write(layout.files(record))
        self.client.set_terminated(run_id, layout.STATUS[record.result.outcome], ended)

    def _experiment_of(self, study: str) -> str:
        # MLflow keeps the name of a deleted experiment taken.
        for number in itertools.count(1):
            name = layout.EXPERIMENT_PREFIX + safe_name(study) + (f" ({number})" if number > 1 else "")
            found = self.client.get_experiment_by_name(name)
            if found is None or found.lifecycle_stage == "active":
                break
        if found is None:
            return str(self.client.create_experiment(name, self.location.artifact_location(safe_name(study))))
        return str(found.experiment_id)

    def _runs_of(self, trial_id: str) -> Iterable["Run"]:
        return self._runs(f"tags.{layout.TRIAL_TAG} = '{trial_id}'") if trial_id.isalnum() else []

    def _runs(self, condition: str) -> Iterable["Run"]:
        if self.location.database and not self.location.database.exists():
            return []
        ours = f"name LIKE '{layout.EXPERIMENT_PREFIX}%'"
        experiments = [found.experiment_id for found in _every(self.client.search_experiments, filter_string=ours)]
        if not experiments:
            return []
        oldest_first = ["attributes.start_time ASC"]
        return _every(
            self.client.search_runs, experiment_ids=experiments, filter_string=condition, order_by=oldest_first
        )

    def _records(self, runs: Iterable["Run"]) -> dict[str, Record]:
        with ThreadPoolExecutor(_DOWNLOADS if self.location.remote else 1) as pool:
            found = [record for record in pool.map(self._record_of, runs) if record]
        records: dict[str, Record] = {}
        for record in found:
            # Two workspaces may have raced to record a trial on one server.
            if supersedes(record, records.get(trial_id := record.trial.id)):
                records[trial_id] = record
        return records

    def _record_of(self, run: "Run") -> Record | None:
        """None unless the run is whole. One that lost its file counts as never recorded, and is filled again."""
        if run.info.status == "RUNNING":
            return None
        text = RunFiles(self.location, run.info.artifact_uri).read(layout.RECORD_FILE)
        where = f"{self.location}, run {run.info.run_id}, {layout.RECORD_FILE}"
        remedy = "Delete the run in `mpsim ui`, and its trial will run again."
        return parse_stored(Record, text, where, remedy) if text else None

    @contextmanager
    def failing_clearly(self) -> Iterator[None]:
        """Turn whatever MLflow raises in the block into a TrackingError."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # each of MLflow's back ends raises its own kinds
            advice = "Check MLFLOW_TRACKING_URI, and that the server is up." if self.location.remote else ""
            raise TrackingError(f"MLflow at {self.location}: {_reason(error)}. {advice}".rstrip()) from error


def _every(search: Callable[..., Any], **query: Any) -> Iterator[Any]:
    yield from (page := search(**query, max_results=_PAGE))
    while page.token:
        yield from (page := search(**query, max_results=_PAGE, page_token=page.token))


def _reason(error: BaseException) -> str:
    """The innermost cause, such as a refused connection: the errors around it mostly repeat the request."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return without_passwords(" ".join(text.split()))[:400].rstrip(".")
