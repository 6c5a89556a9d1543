"""Locks between processes, which a holder's death frees.

A lock is the operating system's `flock`. Where the file system has none, it is a folder with one file, whose name tells
the holder. filelock's own fallback can't clear the lock of another host, which is where a requeued job comes from.
"""

import errno
import logging
import math
import os
import secrets
import shutil
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
from filelock import FileLock

from . import slurm
from .text import command

logger = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.5
_SILENT_BEATS = 10
_HOLDER = "*,*,*,*"  # a random token, the process, its host, and its SLURM job if any


@contextmanager
def file_lock(path: Path, timeout: float = math.inf) -> Iterator[None]:
    """Hold a lock for the block, or raise TimeoutError after `timeout` seconds."""
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(path, timeout=-1 if timeout == math.inf else timeout, fallback_to_soft=False))
        except OSError as error:
            if error.errno != errno.ENOSYS:
                raise
            held.enter_context(_folder_lock(Path(f"{path}.held"), time.monotonic() + timeout))
        yield


def is_locked(path: Path) -> bool:
    """Whether someone holds a lock. This writes nothing, so it works on a read-only disk."""
    import fcntl  # not at the top: Windows lacks it, and only sweeps come here

    with suppress(OSError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return not all(map(_is_dead, _holders(Path(f"{path}.held"))))


@contextmanager
def _folder_lock(folder: Path, deadline: float) -> Iterator[None]:
    """A rename takes the lock, as it replaces only an empty folder. Deleting one holder's file can free no other's."""
    token = secrets.token_hex(8)
    name, claim = f"{token},{os.getpid()},{socket.gethostname()},{slurm.current_job()}", Path(f"{folder}.{token}")
    released = threading.Event()
    try:
        claim.mkdir()
        (claim / name).touch()
        while not _renamed(claim, folder):
            if dead := next(filter(_is_dead, _holders(folder)), None):
                dead.unlink(missing_ok=True)
                logger.info(f"Cleared the lock {folder}: {_holder(dead)} has ended.")
            elif time.monotonic() >= deadline:
                raise TimeoutError(f"{folder} is held.")
            else:
                time.sleep(_HEARTBEAT_SECONDS / 10)
        threading.Thread(target=_beat, args=(folder / name, released), daemon=True).start()
        yield
    finally:
        released.set()
        shutil.rmtree(claim, ignore_errors=True)
        with suppress(OSError):
            (folder / name).unlink()
            folder.rmdir()


def _renamed(claim: Path, folder: Path) -> bool:
    try:
        claim.rename(folder)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            return False
        raise
    return True


def _holders(folder: Path) -> list[Path]:
    try:
        return list(folder.glob(_HOLDER))
    except FileNotFoundError:  # released meanwhile
        return []


def _is_dead(file: Path) -> bool:
    """This takes two proofs: a suspended holder is silent too, and one whose node SLURM has lost outlives its job."""
    _, pid, host, job = file.name.split(",", 3)
    if not _is_silent(file):
        return False
    if (host == socket.gethostname() and not psutil.pid_exists(int(pid))) or slurm.has_ended(job):
        return True
    _warn_once(file)
    return False


def _beat(file: Path, released: threading.Event) -> None:
    while not released.wait(_HEARTBEAT_SECONDS):
        with suppress(OSError):
            os.utime(file)


def _is_silent(file: Path) -> bool:
    """Whether the heartbeat has stopped. This compares no clocks, which differ between hosts."""
    beats = set()
    for _ in range(_SILENT_BEATS):
        try:
            with file.open("rb") as opened:  # opening gets past a network disk's cache
                beats.add(os.fstat(opened.fileno()).st_mtime_ns)
        except OSError:  # released meanwhile, or not ours to read
            return False
        if len(beats) > 1:
            return False
        time.sleep(_HEARTBEAT_SECONDS)
    return True


def _holder(file: Path) -> str:
    return "process {1} on {2}".format(*file.name.split(","))


@cache
def _warn_once(file: Path) -> None:
    logger.warning(
        f"A lock's holder is silent: {_holder(file)}. If it has ended, clear the lock: {command('rm', file)}"
    )
