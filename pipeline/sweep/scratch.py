"""The disk space that a sweep uses on its way, and how it is freed."""

import errno
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from mpsim.model.files import replacing
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.stored import read_stored
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.workspace.paths import Workspace

from .lock import driver_lock

_RAY_PREFIX = "mpsim-ray-"
_LONGEST_TMPDIR = 18  # Ray's sockets lie 89 bytes deeper, and a socket's path ends at 107
_RESERVE_BYTES = 50e6  # a sweep stops while the records that it holds can still be written


def checkpoints(workspace: Workspace) -> Path:
    """On a shared disk too, each workspace has a folder of its own."""
    if shared := os.environ.get("MPSIM_CHECKPOINTS"):
        return Path(shared).expanduser().absolute() / f"mpsim-{value_digest(str(workspace.root.resolve()))}"
    return workspace.state.absolute() / "checkpoints"


def drop_checkpoints(workspace: Workspace, ids: Collection[str]) -> None:
    for file in checkpoints(workspace).glob("*"):
        if file.name.lstrip(".").partition(".")[0] in ids:
            shutil.rmtree(file) if file.is_dir() else file.unlink(missing_ok=True)


def check_free_space(workspace: Workspace) -> None:
    if shutil.disk_usage(workspace.state).free < _RESERVE_BYTES:
        raise OSError(errno.ENOSPC, f"Under {_RESERVE_BYTES / 1e6:.0f} MB left", str(workspace.state))


def store_weights(workspace: Workspace, trial_id: str, files: dict[str, bytes]) -> None:
    with replacing(workspace.weights / trial_id) as folder:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


@contextmanager
def ray_folder() -> Iterator[Path]:
    """A private folder with a short path, for Ray's sockets and logs. Those of killed drivers go first."""
    for abandoned in _abandoned_ray_folders():
        shutil.rmtree(abandoned, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(prefix=_RAY_PREFIX, dir=_short_tmpdir()))
    try:
        with FileLock(folder / "lock"):
            (folder / "locked").touch()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def clean(workspace: Workspace, *, weights: bool) -> int:
    """Delete what no result depends on, and return how many bytes that was."""
    with driver_lock(workspace, "mpsim clean"):
        doomed = [checkpoints(workspace), *workspace.weights.glob(".*.partial"), *_abandoned_ray_folders()]
        if weights:
            doomed += _unlisted_weights(workspace)
        freed = sum(file.lstat().st_size for folder in doomed for file in folder.rglob("*") if not file.is_dir())
        for folder in doomed:
            shutil.rmtree(folder, ignore_errors=True)
        return freed


def _unlisted_weights(workspace: Workspace) -> list[Path]:
    listed = {
        entry.trial_id
        for file in workspace.manifests.glob("*.json")
        for entry in read_stored(Manifest, file, "Run its study again.").entries
    }
    return [folder for folder in workspace.weights.glob("[0-9a-f]" * 16) if folder.name not in listed]


def _short_tmpdir() -> Path:
    usual = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    return Path(usual if len(os.fsencode(usual)) <= _LONGEST_TMPDIR and Path(usual).is_dir() else "/tmp").absolute()


def _abandoned_ray_folders() -> Iterator[Path]:
    for folder in _short_tmpdir().glob(f"{_RAY_PREFIX}*"):
        with suppress(Timeout, OSError):
            if folder.lstat().st_uid == os.getuid() and (folder / "locked").exists():
                with FileLock(folder / "lock", timeout=0):
                    pass
                yield folder
