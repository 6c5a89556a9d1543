"""Ctrl-C, SIGTERM and quitting a debugger, which end a sweep alike."""

import signal
import sys
import threading
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Self

from mpsim.pipeline.core.errors import UserError

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """The signal with this `number` stopped the sweep."""

    def __init__(self, number: int) -> None:
        self.number = number


class Interrupts:
    """A block that either signal ends with Interrupted. The caller's handlers are put back after it.

    Inside, both raise KeyboardInterrupt, the one exception that Ray's blocking calls let through.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        self._deferring = False

    def __enter__(self) -> Self:
        in_main_thread = threading.current_thread() is threading.main_thread()  # no other gets signals
        self._before = {number: signal.getsignal(number) for number in _SIGNALS if in_main_thread}
        self.listen()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        if error and self.received:
            raise Interrupted(self.received) from None
        if type(error) in (KeyboardInterrupt, BdbQuit):
            raise Interrupted(signal.SIGINT) from None

    def listen(self) -> None:
        """Install the handlers. Call it again after `ray.init`, which installs one of its own."""
        for number in self._before:
            signal.signal(number, self._receive)

    def check(self) -> None:
        """Raise again, in case a library swallowed the first."""
        if self.received:
            raise KeyboardInterrupt

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Let the block run to its end. The next `check` raises."""
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False

    def _receive(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and _is_at_debugger_prompt(frame):
            raise KeyboardInterrupt  # which only clears the line there
        if self.received is None:  # a second signal must not break the cleaning up
            self.received = number
            if not self._deferring:
                raise KeyboardInterrupt


def refuse_windows() -> None:
    """Sweeps rely on process groups and signals, which Windows lacks."""
    if sys.platform == "win32":
        raise UserError("Sweeps need Linux or macOS. On Windows, run them in WSL.")


def _is_at_debugger_prompt(frame: FrameType | None) -> bool:
    return any(each.f_code.co_name == "_cmdloop" for each, _ in traceback.walk_stack(frame))
