"""Which MLflow store a workspace uses, and a client for it that is quiet and gives up quickly."""

import getpass
import itertools
import logging
import os
import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from mpsim.model.files import replacing
from mpsim.pipeline.core.environment import NO_TELEMETRY, environment, logger_level
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.locks import file_lock
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import command
from mpsim.pipeline.workspace.paths import Workspace

from .layout import RECORD_FILE

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_SQLITE = "sqlite:///"
# MLflow resolves this scheme against whatever folder its server is given, so the database holds no path.
PORTABLE_SCHEME = "mlflow-artifacts:/"
_DEFAULTS = {
    # MLflow's own default is 7 retries of 120 s. Here the outbox retries; the one retry renews a stale socket.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "5",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
}
PREFIX_VARIABLE = "MPSIM_EXPERIMENT_PREFIX"
_REMEDIES: dict[int | None, str] = {
    401: "It wants a login (401): set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN.",
    403: f"You may not write there (403). Take experiments of your own, as with `export {PREFIX_VARIABLE}=NAME/`, "
    "or ask their owner for the permission to edit.",
}
_ONE_THREAD = threading.RLock()  # or two threads would each restore the other's environment
DEFAULT_PREFIX = "mpsim/"
_LONGEST_PREFIX = 400  # MLflow's names end at 500 characters
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # or the pages open on the empty GenAI view


@dataclass(frozen=True)
class Location:
    """Where an MLflow store is: a SQLite `database`, or else the `remote` URI of a tracking or database server."""

    folder: Path
    database: Path | None = None
    remote: str = ""

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        uri = os.environ.get("MLFLOW_TRACKING_URI", "").strip()
        if uri and not uri.startswith(_SQLITE):
            return cls(workspace.original.absolute(), remote=uri)
        start = Path() if uri and not workspace.experiment else workspace.original
        database = (start / (uri.removeprefix(_SQLITE) or "mlflow.db")).absolute()
        return cls(database.parent, database)

    @property
    def uri(self) -> str:
        if self.database is None:
            return self.remote
        from sqlalchemy import URL

        return URL.create("sqlite", database=str(self.database)).render_as_string()

    @property
    def is_server(self) -> bool:
        return self.remote.startswith(("http://", "https://", "databricks"))

    @property
    def is_missing(self) -> bool:
        """Whether this is a SQLite store that nothing has been recorded in."""
        return self.database is not None and not self.database.exists()

    @property
    def artifacts(self) -> Path:
        """Where the runs' files are, unless a tracking server keeps them."""
        return self.folder / "mlartifacts"

    def artifact_location(self, name: str) -> str | None:
        """Where a new experiment keeps its files. A tracking server decides for itself."""
        if self.is_server:
            return None
        return f"{PORTABLE_SCHEME}{name}" if self.database else (self.artifacts / name).as_uri()

    def __str__(self) -> str:
        return str(self.database) if self.database else without_passwords(self.remote)


def record_files(folder: Path) -> Iterator[Path]:
    """The record of every run in an mlartifacts/ folder. Each lies under the name of its first study."""
    return folder.glob(f"*/*/artifacts/{RECORD_FILE}")


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


class TrackingError(UserError):
    """The tracking store does not answer, or refuses."""


class Refused(TrackingError):
    """A refusal that no waiting will mend."""


class DamagedDatabase(Refused):
    """The SQLite store is damaged."""

    def __init__(self, location: Location, reason: str) -> None:
        move = command("mv", Path(str(location)), Path(f"{location}.damaged"))
        remedy = f"Move it aside, and mpsim starts a new one:\n  {move}"
        if any(record_files(location.artifacts)):
            restore = command("mpsim", "import", location.artifacts)
            remedy += f"\nThen take its trials back from their files:\n  {restore}"
        super().__init__(f"{location} is damaged ({reason}). {remedy}")


@contextmanager
def connect(location: Location) -> Iterator["MlflowClient"]:
    """Yield a client. A missing SQLite store is created."""
    with explaining_errors(location):
        from mlflow import MlflowClient

        # MLflow logs each migration, and a traceback for errors that it also raises.
        level = logging.getLogger("mlflow").level if "MLFLOW_LOGGING_LEVEL" in os.environ else logging.CRITICAL
        with logger_level("mlflow", level):
            if location.database and not location.database.exists():
                _create_database(location.database)
            yield MlflowClient(location.uri, registry_uri=location.uri)


@contextmanager
def explaining_errors(location: Location) -> Iterator[None]:
    """Use the store with mpsim's defaults for MLflow's variables, and turn what it raises into a TrackingError."""
    with _ONE_THREAD, client_environment():
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # each of MLflow's back ends raises its own kinds
            check_database(location)
            if remedy := _REMEDIES.get(_http_status(error)):
                raise Refused(f"MLflow at {location}: {_reason(error)}. {remedy}") from error
            advice = "Check MLFLOW_TRACKING_URI, and that the server is up." if location.remote else ""
            raise TrackingError(f"MLflow at {location}: {_reason(error)}. {advice}".rstrip()) from error


def client_environment() -> AbstractContextManager[None]:
    return environment({name: os.environ.get(name, value) for name, value in _DEFAULTS.items()} | NO_TELEMETRY)


def uploading(seconds: int) -> AbstractContextManager[None]:
    """Inside `connect`, give a server that has just answered at least this long to take each file."""
    seconds = max(seconds, int(os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"]))
    return environment({"MLFLOW_HTTP_REQUEST_TIMEOUT": str(seconds)})


@contextmanager
def unless_forbidden() -> Iterator[None]:
    """Leave the block if the server answers that this user lacks the permission."""
    try:
        yield
    except Exception as error:
        if _http_status(error) != 403:
            raise


def check_database(location: Location) -> None:
    """Refuse a damaged SQLite store. MLflow would meet the damage late, or take an emptied file for a new store."""
    if location.database is None or not location.database.is_file():
        return
    try:
        with closing(sqlite3.connect(location.database)) as database:
            (finding,) = database.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.OperationalError:
        return  # locked or out of reach, as MLflow will say
    except sqlite3.DatabaseError as error:
        raise DamagedDatabase(location, str(error)) from None
    if finding != "ok":
        raise DamagedDatabase(location, "it fails SQLite's integrity check")
    if not location.database.stat().st_size and any(record_files(location.artifacts)):
        raise DamagedDatabase(location, "it is empty")


def _create_database(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(Path(f"{path}.lock")):
        if not path.exists():
            with replacing(path) as scratch, closing(sqlite3.connect(scratch)) as file:
                _empty_database().backup(file)


@cache
def _empty_database() -> sqlite3.Connection:
    """Run MLflow's migrations in memory: on disk each waits for the drive, and a kill between two ruins the file."""
    from mlflow import MlflowClient

    name = "file:mpsim-empty-store?mode=memory&cache=shared"
    memory = sqlite3.connect(name, uri=True, check_same_thread=False)
    uri = f"sqlite:///{name}&uri=true"
    MlflowClient(uri, registry_uri=uri).search_experiments()  # the first use of a store makes its tables
    return memory


def _http_status(error: Exception) -> int | None:
    """MLflow raises its own errors for runs, and those of requests for files."""
    if hasattr(error, "get_http_status_code"):
        return int(error.get_http_status_code())
    return getattr(getattr(error, "response", None), "status_code", None)


def _reason(error: BaseException) -> str:
    """The innermost cause, such as a refused connection: the errors around it mostly repeat the request."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return without_passwords(" ".join(text.split()))[:400].rstrip(".")


def prefixes(location: Location) -> list[str]:
    """The starts of experiments' names, to try in turn: the user's setting, or the common one and then their own."""
    prefix = os.environ.get(PREFIX_VARIABLE, "").strip()
    if location.remote.startswith("databricks") and not prefix.startswith("/"):
        raise UserError(
            "Databricks wants an experiment's name to be an absolute path. Name a folder of yours there:\n"
            f"  export {PREFIX_VARIABLE}=/Users/you@example.com/mpsim-"
        )
    if len(prefix) > _LONGEST_PREFIX or not prefix.isprintable():
        raise UserError(f"{PREFIX_VARIABLE} must be one line of at most {_LONGEST_PREFIX} characters, such as ann/.")
    if prefix or not location.is_server:
        return [prefix or DEFAULT_PREFIX]
    user = os.environ.get("MLFLOW_TRACKING_USERNAME") or urlsplit(location.remote).username or _login()
    return [DEFAULT_PREFIX, f"{DEFAULT_PREFIX}{safe_name(user)}/"]


def create_run(
    client: "MlflowClient", experiments: Iterable[str], files: str | None, name: str, **fields: object
) -> "Run":
    """A new run in the first of these experiments that the user may write to. A new one keeps its `files` there."""

    def create_in(experiment: str) -> "Run":
        return client.create_run(_experiment_id(client, experiment, files), run_name=name, **fields)  # type: ignore[arg-type]

    *preferred, last = experiments
    for experiment in preferred:
        with unless_forbidden():
            return create_in(experiment)
    return create_in(last)


def _experiment_id(client: "MlflowClient", wanted: str, files: str | None) -> str:
    # MLflow keeps the name of a deleted experiment taken.
    for number in itertools.count(1):
        name = wanted + (f" ({number})" if number > 1 else "")
        found = client.get_experiment_by_name(name)
        if found is None or found.lifecycle_stage == "active":
            break
    return str(found.experiment_id if found else client.create_experiment(name, files, _KIND))


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return str(os.getuid())
