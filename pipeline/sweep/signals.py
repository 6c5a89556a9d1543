"""Ctrl-C and SIGTERM, which end a sweep alike."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupts:
    """Both raise KeyboardInterrupt, the one exception that Ray's blocking calls let through."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._deferring = False

    def __enter__(self) -> Self:
        self._before = {number: signal.getsignal(number) for number in _SIGNALS}
        self.listen()
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def listen(self) -> None:
        """Call again after `ray.init`, which installs a handler of its own."""
        for number in _SIGNALS:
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
        first, self.received = self.received is None, self.received or number
        if first and not self._deferring:
            raise KeyboardInterrupt
