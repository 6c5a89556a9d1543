"""Find MLflow's runs by their tags, and read and write their files.

A SQLite store is read without MLflow, whose import takes longer than all the rest of a sweep that has nothing to run.
"""

import json
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mpsim.pipeline.core.files import write_text

from .client import PORTABLE_SCHEME, Location, connect, explaining_errors

if TYPE_CHECKING:
    from mlflow import MlflowClient

_PAGE = 500  # runs that a busy server still lists within the timeout
_BUSY_SECONDS = 20  # as long as MLflow waits for another writer
_RUNS = """
    SELECT run_uuid, CAST(experiment_id AS TEXT), status, start_time, artifact_uri,
        (SELECT json_group_object(key, value) FROM tags WHERE tags.run_uuid = runs.run_uuid)
    FROM runs WHERE lifecycle_stage = ? {conditions} ORDER BY start_time, run_uuid
"""
_HAS_TAG = "AND run_uuid IN (SELECT run_uuid FROM tags WHERE key = ? AND value GLOB ?) "


class Run(NamedTuple):
    """What mpsim reads of an MLflow run."""

    id: str
    experiment_id: str
    status: str
    start_time: int
    artifact_uri: str
    tags: dict[str, str]

    @classmethod
    def of(cls, run: Any) -> "Run":
        info = run.info
        return cls(info.run_id, info.experiment_id, info.status, info.start_time, info.artifact_uri, run.data.tags)


def find_runs(location: Location, tags: Mapping[str, str], *, deleted: bool = False) -> list[Run]:
    """The runs of any experiment that have these tags, oldest first. A value may end in `*`, for any text."""
    if location.is_missing:
        return []
    if location.database:
        with explaining_errors(location):
            return _from_database(location.database, tags, deleted)
    with connect(location) as client:
        return _from_client(client, tags, deleted)


def read_artifact(location: Location, run: Run, name: str) -> bytes | None:
    """A file of a run, or None if it has none of that name."""
    if folder := _local_folder(location, run):
        return (folder / name).read_bytes() if (folder / name).exists() else None
    from mlflow.artifacts import download_artifacts, list_artifacts

    with tempfile.TemporaryDirectory() as scratch:
        try:
            path = download_artifacts(f"{run.artifact_uri}/{name}", dst_path=scratch, tracking_uri=location.uri)
        except Exception:
            files = list_artifacts(run.artifact_uri, tracking_uri=location.uri)
            if any(Path(file.path).name == name for file in files):
                raise
            return None
        return Path(path).read_bytes()


def write_artifacts(location: Location, client: "MlflowClient", run: Run, files: Mapping[str, str]) -> None:
    folder = _local_folder(location, run)
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in files.items():
            write_text((folder or Path(scratch)) / name, text)
        if folder is None:
            client.log_artifacts(run.id, scratch)


def all_pages(search: Callable[..., Any], **query: Any) -> Iterator[Any]:
    """Every result of one of MLflow's searches."""
    page = search(**query, max_results=_PAGE)
    yield from page
    while page.token:
        page = search(**query, max_results=_PAGE, page_token=page.token)
        yield from page


def _local_folder(location: Location, run: Run) -> Path | None:
    """The folder of a run's files beside a SQLite store. MLflow's client could reach it only through a server."""
    if location.database and run.artifact_uri.startswith(PORTABLE_SCHEME):
        return location.artifacts / run.artifact_uri.removeprefix(PORTABLE_SCHEME).lstrip("/")
    return None


def _from_database(path: Path, tags: Mapping[str, str], deleted: bool) -> list[Run]:
    values = ["deleted" if deleted else "active", *(text for tag in tags.items() for text in tag)]
    with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchone():
            return []
        rows = database.execute(_RUNS.format(conditions=_HAS_TAG * len(tags)), values).fetchall()
    return [Run._make([*row[:-1], json.loads(row[-1])]) for row in rows]


def _from_client(client: "MlflowClient", tags: Mapping[str, str], deleted: bool) -> list[Run]:
    from mlflow.entities import ViewType

    experiments = all_pages(client.search_experiments, view_type=ViewType.ALL if deleted else ViewType.ACTIVE_ONLY)
    ids = [experiment.experiment_id for experiment in experiments]
    if not ids:
        return []
    conditions = (
        f"tags.`{key}` LIKE '{value[:-1]}%'" if value.endswith("*") else f"tags.`{key}` = '{value}'"
        for key, value in tags.items()
    )
    runs = all_pages(
        client.search_runs,
        experiment_ids=ids,
        filter_string=" AND ".join(conditions),
        run_view_type=ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY,
        order_by=["attributes.start_time ASC"],
    )
    return list(map(Run.of, runs))
