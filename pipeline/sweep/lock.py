"""The lock that allows one sweep in a workspace. It is the operating system's, so it dies with its holder."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.workspace.paths import Workspace

_TIMEOUT_SECONDS = 1  # `mpsim status` holds the lock for an instant


@contextmanager
def driver_lock(workspace: Workspace, command: str) -> Iterator[Callable[[str], None]]:
    """Hold the lock, and yield a function that sets the status that `current_driver` reports."""

    def set_status(status: str) -> None:
        holder = f"{command} (process {os.getpid()} on {socket.gethostname()})"
        with suppress(OSError):  # `mpsim clean` must work on a full disk
            write_text(workspace.state / "driver.txt", f"{holder}: {status}" if status else holder)

    workspace.state.mkdir(exist_ok=True)
    try:
        held = _lock(workspace).acquire(timeout=_TIMEOUT_SECONDS)
    except Timeout:
        raise UserError(
            f"Another command is already running in {workspace.root}: {_holder(workspace)}. "
            "Wait for it or stop it; `mpsim status` shows how far it is."
        ) from None
    with held:
        set_status("")
        yield set_status


def current_driver(workspace: Workspace) -> str | None:
    if not workspace.state.is_dir():
        return None
    try:
        with _lock(workspace).acquire(timeout=0):
            return None
    except Timeout:
        return _holder(workspace)


def _lock(workspace: Workspace) -> FileLock:
    return FileLock(workspace.state / "driver.lock")


def _holder(workspace: Workspace) -> str:
    try:
        return (workspace.state / "driver.txt").read_text("utf-8")
    except OSError:
        return "a sweep"
