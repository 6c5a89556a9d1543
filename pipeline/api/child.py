"""Call a function in a child process, which sends back its log and then its result.

Ray, MLflow and Optuna install signal handlers, set variables and log levels, print, and read their settings only once.
In a process of their own, none of that reaches the caller, whose thread and earlier imports don't matter either.
"""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import psutil

from mpsim.pipeline.core.environment import NO_TELEMETRY, collect_garbage_seldom
from mpsim.pipeline.core.errors import UserError, explaining_memory
from mpsim.pipeline.sweep.signals import refuse_windows
from mpsim.pipeline.systems.user_errors import blaming_user_code

_STOP_SECONDS = 30  # for a child to shut Ray down, before it is killed
_WATCH_SECONDS = 0.5
_SHOWN_CHARACTERS = 4000
_uses_child = ContextVar("uses_child", default=True)


@contextmanager
def without_child() -> Iterator[None]:
    """Make `call_in_child` call in this process. A command owns its process, and shows progress bars from it."""
    token = _uses_child.set(False)
    try:
        yield
    finally:
        _uses_child.reset(token)


def call_in_child(function: str, *arguments: object, variables: Mapping[str, str] | None = None) -> Any:
    """Return what `module:function` returns, or raise UserError. No process outlives the call, however it ends."""
    refuse_windows()
    if not _uses_child.get():
        return resolve_name(function)(*arguments)
    path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    environment = os.environ | NO_TELEMETRY | {"PYTHONPATH": path, **(variables or {})}
    ours, theirs = Pipe()
    with ours, tempfile.TemporaryFile("w+", errors="replace") as output:
        with theirs:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(os.getpid())],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # so that a terminal's Ctrl-C reaches the caller alone
            )
        try:
            ours.send((function, arguments))
            while isinstance(answer := ours.recv(), logging.LogRecord):
                source = logging.getLogger(answer.name)
                if source.isEnabledFor(answer.levelno):
                    source.handle(answer)
        except (EOFError, ConnectionError):
            status = child.wait()
            output.seek(0)
            printed = output.read()[-_SHOWN_CHARACTERS:]
            raise UserError(f"mpsim's child process ended with status {status}.\n{printed}".rstrip()) from None
        finally:
            ours.close()
            _stop(child)
    if isinstance(answer, UserError):
        raise answer
    return answer


@contextmanager
def user_errors() -> Iterator[None]:
    """Raise as UserError all that a user can mend: an error in their system, or a lack of memory, disk or access."""
    try:
        with blaming_user_code(), explaining_memory("The call"):
            yield
    except OSError as error:
        raise UserError(str(error)) from error


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Ask the child to end. After a while, or at a second Ctrl-C, kill it with all that it has started."""
    if child.poll() is not None:
        return
    descendants = _descendants(child)
    try:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_STOP_SECONDS)
    finally:
        for process in descendants + _descendants(child):
            with suppress(psutil.Error):
                process.kill()
        child.kill()
        child.wait()


def _descendants(child: subprocess.Popen[bytes]) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(child.pid).children(recursive=True) if child.poll() is None else []
    return []


class _Sender(QueueHandler):
    """Sends log records, and at the last the answer, to a parent that may have stopped listening."""

    def __init__(self, parent: Connection) -> None:
        logging.Handler.__init__(self)
        self._parent = parent

    def enqueue(self, record: object) -> None:
        with suppress(OSError):
            self._parent.send(record)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_STOP_SECONDS)
    os.kill(os.getpid(), signal.SIGKILL)


def _serve(descriptor: int, parent_id: int) -> None:
    collect_garbage_seldom()
    threading.Thread(target=_end_with, args=[parent_id], daemon=True).start()
    os.set_inheritable(descriptor, False)
    parent = Connection(descriptor)
    sender = _Sender(parent)
    logging.getLogger("mpsim").addHandler(sender)
    logging.getLogger("mpsim").setLevel(logging.DEBUG)
    function, arguments = parent.recv()
    try:
        with user_errors():
            answer = resolve_name(function)(*arguments)
    except UserError as error:
        answer = UserError(str(error))
    sender.enqueue(answer)


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
