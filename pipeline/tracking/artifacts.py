"""A run's artifacts, beside a SQLite store or wherever MLflow keeps them."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mpsim.pipeline.core.files import write_text

from .layout import RECORD_FILE
from .location import PORTABLE_SCHEME, Location

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run


class Artifacts:
    """The files of one MLflow run."""

    def __init__(self, location: Location, run: "Run") -> None:
        uri = run.info.artifact_uri
        self._location, self._run_id, self._uri = location, run.info.run_id, uri
        # MLflow's client resolves the portable scheme only through a server.
        beside_database = location.database is not None and uri.startswith(PORTABLE_SCHEME)
        self._folder = location.artifacts / uri.removeprefix(PORTABLE_SCHEME).lstrip("/") if beside_database else None

    def write(self, client: "MlflowClient", files: Mapping[str, str]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, text in files.items():
                write_text((self._folder or Path(scratch)) / name, text)
            if self._folder is None:
                client.log_artifacts(self._run_id, scratch)

    def read(self, name: str) -> bytes | None:
        """None if the run has no such file."""
        if self._folder is not None:
            return path.read_bytes() if (path := self._folder / name).exists() else None
        from mlflow.artifacts import download_artifacts, list_artifacts

        server = self._location.uri
        with tempfile.TemporaryDirectory() as scratch:
            try:
                downloaded = download_artifacts(f"{self._uri}/{name}", dst_path=scratch, tracking_uri=server)
            except Exception:
                if any(Path(file.path).name == name for file in list_artifacts(self._uri, tracking_uri=server)):
                    raise
                return None
            return Path(downloaded).read_bytes()


def record_files(folder: Path) -> Iterator[Path]:
    """The record of every run in an mlartifacts/ folder. Each lies under the name of its first study."""
    return folder.glob(f"*/*/artifacts/{RECORD_FILE}")
