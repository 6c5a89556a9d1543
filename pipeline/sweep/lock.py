"""The lock that allows one sweep in a workspace.

DVC's queued experiments hold the lock of the workspace that they were copied from. A sweep fills the machine, so little
is lost by taking turns, and each finds the trials that the others have trained.
"""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.core.locks import file_lock, is_locked
from mpsim.pipeline.workspace.dvc_experiment import inherit_journals
from mpsim.pipeline.workspace.paths import Workspace

from .signals import refuse_windows

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 1  # `mpsim status` holds the lock for an instant
_EXPERIMENT = "DVC experiment"


@contextmanager
def driver_lock(workspace: Workspace, command: str) -> Iterator[Callable[[str], None]]:
    """Hold the lock, and yield a function that sets the status that `current_driver` reports."""
    refuse_windows()
    if workspace.experiment:
        command = f"{_EXPERIMENT} {workspace.experiment}, {command}"

    def set_status(status: str) -> None:
        holder = f"{command} (process {os.getpid()} on {socket.gethostname()})"
        with suppress(OSError):  # `mpsim clean` must work on a full disk
            write_text(workspace.state / "driver.txt", f"{holder}: {status}" if status else holder)

    workspace.state.mkdir(exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(file_lock(workspace.driver_lock, _TIMEOUT_SECONDS))
        except TimeoutError:
            holder = _holder(workspace)
            if not (workspace.experiment or holder.startswith(_EXPERIMENT)):
                raise UserError(
                    f"Another command is already running in {workspace.root}: {holder}. "
                    "Wait for it or stop it; `mpsim status` shows how far it is."
                ) from None
            logger.info(f"Waiting for {holder}.")
            held.enter_context(file_lock(workspace.driver_lock))
        set_status("")
        inherit_journals(workspace)
        yield set_status


def current_driver(workspace: Workspace) -> str | None:
    """The command that holds the lock, if any."""
    return _holder(workspace) if is_locked(workspace.driver_lock) else None


def _holder(workspace: Workspace) -> str:
    try:
        return (workspace.state / "driver.txt").read_text("utf-8")
    except OSError:
        return "a sweep"
