"""Atomic writes and format versions. They are down here because checkpoints need them on a machine without the rest."""

import ctypes
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_NEW, _OLD, _LOCK = "new", "old", "lock"  # in a writer's scratch folder
_AT_FDCWD, _EXCHANGE = -100, 2  # Linux's RENAME_EXCHANGE and macOS's RENAME_SWAP are the same number


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a free path. The file or folder that the block makes there takes the place of `path`, if it succeeds.

    That happens in one step, so a kill leaves the old content or the new. The next writer clears what a kill left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.name[:40]}."
    for scratch in path.parent.glob(f"{glob.escape(prefix)}{'?' * 8}.partial"):
        with suppress(OSError), (scratch / _LOCK).open("ab") as lock:
            if _take(lock):
                _clear(scratch)
    with _scratch_folder(path.parent, prefix) as scratch:
        new = scratch / _NEW
        yield new
        if new.is_dir() and path.is_dir():  # a rename replaces a file, but not a full folder
            if _exchange(new, path):
                return
            (scratch / _OLD).mkdir()
            path.rename(scratch / _OLD / path.name)
        new.replace(path)


@contextmanager
def _scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """A new folder, locked for as long as its writer lives."""
    while True:
        scratch = parent / f"{prefix}{secrets.token_hex(4)}.partial"
        scratch.mkdir()
        try:
            lock = (scratch / _LOCK).open("ab")
        except FileNotFoundError:  # until it is locked, another writer may take it for abandoned
            continue
        try:
            with lock:
                if _take(lock) is not False:
                    yield scratch
                    return
        finally:
            _clear(scratch)


def _take(lock: BinaryIO) -> bool | None:
    """Lock an open file. False if someone else holds it or has deleted it, and None if the system has no locks."""
    try:
        import fcntl

        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(lock.fileno()), Path(lock.name).stat())
    except (BlockingIOError, FileNotFoundError):
        return False
    except (ImportError, OSError):
        return None


def _clear(scratch: Path) -> None:
    """Delete a scratch folder. An old folder that it holds goes back first, if the new one never took its place."""
    with suppress(FileNotFoundError):  # another writer may be clearing it too
        for old in (scratch / _OLD).iterdir():
            if (scratch / _NEW).exists() and not (scratch.parent / old.name).exists():
                old.rename(scratch.parent / old.name)
    shutil.rmtree(scratch, ignore_errors=True)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, which Python has no call for. False where the file system can't, as NFS can't."""
    libc, a, b = ctypes.CDLL(None) if os.name == "posix" else None, os.fsencode(first), os.fsencode(second)
    if swap := getattr(libc, "renameat2", None):
        return not swap(_AT_FDCWD, a, _AT_FDCWD, b, _EXCHANGE)
    if swap := getattr(libc, "renamex_np", None):
        return not swap(a, b, _EXCHANGE)
    return False


def check_format(version: int, newest: int = 1) -> int:
    """Return the version of something stored, or raise ValueError if a later release wrote it."""
    if version > newest:
        raise ValueError(f"format {version} needs a newer mpsim; this one reads up to {newest}")
    return version
