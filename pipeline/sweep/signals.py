"""Ctrl-C and SIGTERM, which end a sweep alike."""

import signal
import threading
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """The signal with this `number` stopped the sweep."""

    def __init__(self, number: int) -> None:
        self.number = number


class Interrupts:
    """Turns both signals into KeyboardInterrupt, the one exception that Ray's blocking calls let through."""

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
        if isinstance(error, KeyboardInterrupt | BdbQuit) and not isinstance(error, Interrupted):
            raise Interrupted(self.received or signal.SIGINT) from None
        # While Ray starts, its own handler turns SIGTERM into SystemExit.
        if error and (self.received or isinstance(error, SystemExit)):
            raise Interrupted(self.received or signal.SIGTERM) from None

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
            raise KeyboardInterrupt  # which only clears the line
        first, self.received = self.received is None, self.received or number
        if first and not self._deferring:
            raise KeyboardInterrupt


def _is_at_debugger_prompt(frame: FrameType | None) -> bool:
    return any(each.f_code.co_name == "cmdloop" for each, _ in traceback.walk_stack(frame))
