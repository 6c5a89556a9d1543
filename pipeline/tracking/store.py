"""Records in MLflow: a run for each trial, in an experiment for each study."""

import itertools
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from mpsim.pipeline.core.stored import parse_stored, safe_name
from mpsim.pipeline.trial.record import Record

from . import layout
from .artifacts import Artifacts
from .client import check_database, connect
from .location import Location
from .outbox import PendingRecord, most_complete, supersedes

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_PAGE = 500  # runs that a busy server still lists within the timeout
_FEW_IDS = 8  # up to here a search for each id beats listing every run
_DOWNLOADS = 8
# Runs are known by their tags, since users rename experiments, and other programs may share the store.
_OURS = f"tags.`{layout.SOURCE_TAG}` = '{layout.SOURCE}' AND tags.{layout.TRIAL_TAG} LIKE '%'"


class Store:
    """Reads and writes records in MLflow.

    A run is RUNNING until all of it is written. Readers skip it, and the next write of its trial completes it.
    """

    def __init__(self, location: Location) -> None:
        self.location = location
        self._checked = False

    def write(self, pending: PendingRecord) -> None:
        with self._connect() as client:
            run = self._run_of(client, pending)
            if supersedes(pending.record, self._record_of(run)):
                self._fill(client, run, pending)
            for study, variant in pending.studies.items():
                if layout.study_tag(study) not in run.data.tags:
                    client.set_tag(run.info.run_id, layout.study_tag(study), variant)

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

    def _run_of(self, client: "MlflowClient", pending: PendingRecord) -> "Run":
        record = pending.record
        for run in _search(client, _with_id(record.trial.id)):
            return run
        study, variant = next(iter(pending.studies.items()))
        # The id goes in with the run itself: whatever happens next, the run is found again.
        tags = {layout.TRIAL_TAG: record.trial.id, "variant": variant, layout.study_tag(study): variant}
        started = round(1000 * (pending.time - record.result.seconds))
        return client.create_run(self._experiment_of(client, study), started, tags, layout.run_name(record, variant))

    def _fill(self, client: "MlflowClient", run: "Run", pending: PendingRecord) -> None:
        from mlflow.entities import Metric, Param, RunTag

        record, run_id, ended = pending.record, run.info.run_id, round(1000 * pending.time)
        if run.info.status != "RUNNING":
            client.update_run(run_id, "RUNNING")
        # With the record's time as the timestamp, MLflow drops the metrics of a repeated write as duplicates.
        client.log_batch(
            run_id,
            [Metric(key, value, ended, step) for key, value, step in layout.metrics(record)],
            [Param(key, value) for key, value in layout.params(record).items()],
            [RunTag(key, value) for key, value in layout.tags(record).items()],
            synchronous=True,
        )
        Artifacts(self.location, run.info.artifact_uri).write(layout.files(record))
        client.set_terminated(run_id, layout.STATUS[record.result.outcome], ended)

    def _experiment_of(self, client: "MlflowClient", study: str) -> str:
        # MLflow keeps the name of a deleted experiment taken.
        for number in itertools.count(1):
            name = layout.EXPERIMENT_PREFIX + safe_name(study) + (f" ({number})" if number > 1 else "")
            found = client.get_experiment_by_name(name)
            if found is None or found.lifecycle_stage == "active":
                break
        if found is None:
            return str(client.create_experiment(name, self.location.artifact_location(safe_name(study))))
        return str(found.experiment_id)

    def _record_of(self, run: "Run") -> Record | None:
        """None unless the run is whole. One that lost its file counts as never recorded, and is filled again."""
        if run.info.status == "RUNNING":
            return None
        text = Artifacts(self.location, run.info.artifact_uri).read(layout.RECORD_FILE)
        where = f"{self.location}, run {run.info.run_id}, {layout.RECORD_FILE}"
        remedy = "Delete the run in `mpsim ui`, and its trial will run again."
        return parse_stored(Record, text, where, remedy) if text else None


def _with_id(value: str, operator: str = "=") -> str:
    return f"tags.{layout.TRIAL_TAG} {operator} '{value}'"


def _search(client: "MlflowClient", condition: str, *, deleted: bool = False) -> Iterator["Run"]:
    """The runs of any experiment that meet a condition, oldest first."""
    from mlflow.entities import ViewType

    found = _all_pages(client.search_experiments, view_type=ViewType.ALL if deleted else ViewType.ACTIVE_ONLY)
    if experiments := [each.experiment_id for each in found]:
        yield from _all_pages(
            client.search_runs,
            experiment_ids=experiments,
            filter_string=condition,
            run_view_type=ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY,
            order_by=["attributes.start_time ASC"],
        )


def _all_pages(search: Callable[..., Any], **query: Any) -> Iterator[Any]:
    yield from (page := search(**query, max_results=_PAGE))
    while page.token:
        yield from (page := search(**query, max_results=_PAGE, page_token=page.token))
