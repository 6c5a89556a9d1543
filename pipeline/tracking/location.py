"""Which MLflow store a workspace uses."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mpsim.pipeline.workspace.paths import Workspace

_SQLITE = "sqlite:///"
# MLflow resolves this scheme against whatever folder its server is given, so the database holds no path.
PORTABLE_SCHEME = "mlflow-artifacts:/"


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


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
