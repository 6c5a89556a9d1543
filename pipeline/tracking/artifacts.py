"""A run's artifacts, beside a SQLite store or wherever MLflow keeps them."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mpsim.pipeline.core.files import write_text

from .layout import RECORD_FILE
from .location import PORTABLE_SCHEME, Location


class Artifacts:
    """The files of one MLflow run."""

    def __init__(self, location: Location, uri: str) -> None:
        self._location, self._uri = location, uri
        # MLflow's client resolves the portable scheme only through a server.
        beside_database = location.database is not None and uri.startswith(PORTABLE_SCHEME)
        self._folder = location.artifacts / uri.removeprefix(PORTABLE_SCHEME).lstrip("/") if beside_database else None

    def write(self, files: Mapping[str, str]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, text in files.items():
                write_text((self._folder or Path(scratch)) / name, text)
            if self._folder is None:
                self._repository().log_artifacts(scratch)

    def read(self, name: str) -> bytes | None:
        """None if the run has no such file."""
        if self._folder is not None:
            return path.read_bytes() if (path := self._folder / name).exists() else None
        repository = self._repository()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                # The hook of every artifact store. `download_artifacts` adds a listing and a thread pool to it.
                repository._download_file(name, str(path := Path(scratch) / name))
            except Exception:
                if any(file.path == name for file in repository.list_artifacts()):
                    raise
                return None
            return path.read_bytes()

    def _repository(self) -> Any:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        return get_artifact_repository(self._uri, tracking_uri=self._location.uri)


def record_files(folder: Path) -> Iterator[Path]:
    """The record of every run in an mlartifacts/ folder. Each lies under the name of its first study."""
    return folder.glob(f"*/*/artifacts/{RECORD_FILE}")
