"""Set MLflow up: quiet, impatient, and with a database."""

import importlib
import logging
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from mpsim.model.files import replacing
from mpsim.pipeline.core.environment import NO_TELEMETRY

_DEFAULTS = {
    # MLflow's own patience is 7 retries of 120 s. Here the outbox retries; the one retry renews a stale socket.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "5",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
}


def import_mlflow() -> None:
    """Import MLflow with the defaults above. What the user has set stays."""
    os.environ.update(NO_TELEMETRY)
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    importlib.import_module("mlflow")
    # MLflow logs each migration, and a traceback for errors that it also raises.
    if "MLFLOW_LOGGING_LEVEL" not in os.environ:
        logging.getLogger("mlflow").setLevel(logging.CRITICAL)


def create_database(path: Path) -> None:
    """Make an empty store, unless there is one.

    MLflow's migrations run in memory: on disk each waits for the drive, and a kill between two ruins the file.
    """
    if path.exists():
        return
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"), closing(sqlite3.connect(":memory:")) as memory:
        if not path.exists():
            _initialize_tables(create_engine("sqlite://", creator=lambda: memory))
            with replacing(path) as scratch, closing(sqlite3.connect(scratch)) as file:
                memory.backup(file)
