"""Which of a workspace's sweeps may have runs open in MLflow, and whether they still live."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.locks import file_lock

from .location import Location


class Leases:
    """A folder with a file for each such sweep. The sweep holds its lock, which its death frees."""

    def __init__(self, folder: Path, location: Location) -> None:
        self._folder = folder
        # A copy of the workspace has these files unlocked, and must leave the original's runs on a server alone.
        self._scope = value_digest([str(location), str(folder.resolve())]) if location.remote else "sqlite"

    @contextmanager
    def hold(self) -> Iterator[str]:
        """Yield a new sweep's id. It counts as abandoned once the block or the process has ended."""
        self._folder.mkdir(parents=True, exist_ok=True)
        file = self._folder / f"{uuid.uuid4().hex}.{self._scope}"
        with file_lock(file.with_suffix(".lock")):
            file.touch()
            yield file.stem

    def abandoned(self) -> list[str]:
        ended = []
        for file in self._folder.glob(f"*.{self._scope}"):
            with suppress(TimeoutError, OSError), file_lock(file.with_suffix(".lock"), timeout=0):
                ended.append(file.stem)
        return ended

    def forget(self, sweep: str) -> None:
        for file in self._folder.glob(f"{sweep}.*"):
            with suppress(OSError):  # gone already, or the folder of a lock without flock
                file.unlink()
