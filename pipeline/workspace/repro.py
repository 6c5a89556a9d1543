"""Run DVC in a workspace, and first free the files that a killed DVC left locked.

DVC notes in .dvc/tmp/rwlock which process reads and writes which files, and takes any process with that id for the
holder. In a new container, or after a restart, the id is often another program's.
"""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

import psutil

from mpsim.pipeline.core.environment import NO_TELEMETRY
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.locks import file_lock, is_locked

from .paths import Workspace

logger = logging.getLogger(__name__)


def reproduce(workspace: Workspace, *arguments: str, stdout: TextIO | None = None) -> None:
    """Run `dvc repro` with these arguments. Unlike plain DVC, it resumes after a DVC that was killed."""
    with running_dvc(workspace):
        run_dvc(workspace, "repro", *arguments, stdout=stdout)


def run_dvc(workspace: Workspace, *arguments: str, stdout: TextIO | None = None) -> None:
    # The stages call whichever `mpsim` is on the path, and this environment may not be activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    command = [sys.executable, "-P", "-m", "dvc", *arguments]
    variables = os.environ | NO_TELEMETRY | {"PATH": path}
    if subprocess.run(command, cwd=workspace.root, env=variables, stdout=stdout).returncode:
        raise UserError(f"dvc {arguments[0]} stopped in {workspace.root}; see above. The same command resumes it.")


@contextmanager
def running_dvc(workspace: Workspace) -> Iterator[None]:
    """Clear the locks of a DVC that has ended, and then show other commands that DVC runs until the block ends.

    Process ids say nothing of another container or host. So nothing is cleared while someone holds this lock or a
    sweep's, which the operating system frees with their holders.
    """
    workspace.state.mkdir(exist_ok=True)
    with ExitStack() as held:
        with suppress(TimeoutError):  # DVC itself then says which files are busy
            held.enter_context(file_lock(workspace.state / "dvc.lock", timeout=0))
            if not is_locked(workspace.driver_lock):
                _clear_stale_lock(workspace.root)
        yield


def _clear_stale_lock(root: Path) -> None:
    rwlock = root / ".dvc" / "tmp" / "rwlock"
    if not _is_stale(rwlock, root):
        return
    from dvc.lock import LockError
    from dvc.repo import Repo

    # DVC changes the file only under the repository's lock, which a DVC that is between two stages holds.
    with suppress(LockError), Repo(str(root)) as repository, repository.lock:
        if _is_stale(rwlock, root):
            rwlock.unlink()
            logger.info("Cleared the lock of a DVC that was killed.")


def _is_stale(rwlock: Path, root: Path) -> bool:
    """Whether the file locks something, and none of its holders runs."""
    try:
        locks, written = json.loads(rwlock.read_bytes()), rwlock.stat().st_mtime
    except FileNotFoundError:
        return False
    except ValueError:  # DVC was killed as it wrote the file
        return True
    holders = [*locks.get("write", {}).values(), *(each for some in locks.get("read", {}).values() for each in some)]
    return bool(holders) and not any(_runs(holder["pid"], holder["cmd"], root, written) for holder in holders)


def _runs(pid: int, command: str, root: Path, written: float) -> bool:
    """Whether the process with this id may be the one that took the lock. `command` was that one's `sys.argv`."""
    if pid == os.getpid():
        return False
    try:
        process = psutil.Process(pid)
        arguments = [argument for argument in process.cmdline() if argument]
        if not arguments:  # a zombie, or a thread of the kernel
            return False
        # Python's own arguments are not in `sys.argv`, so only the ends compare, and a bare script's not at all.
        if not (command.endswith(arguments[-1]) or (" " not in command and "python" in process.name())):
            return False
        return process.create_time() <= written or Path(process.cwd()).is_relative_to(root.resolve())
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True
