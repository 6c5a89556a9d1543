"""Read a pipe whose writer may pause, perhaps until it has the answers to what it wrote."""

import io
import os
import select
import stat
import time
from collections.abc import Callable
from typing import Any

# Seconds of waiting, in all, that make a pause. The first lines get longer, since the format is judged by them.
_FIRST_PAUSE, _PAUSE = 0.25, 0.02


def may_pause(stream: io.BufferedReader) -> bool:
    """Whether this is a pipe, a socket or a terminal. Windows can't tell when those have data."""
    return os.name == "posix" and not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)


class Pipe(io.RawIOBase):
    """A stream that calls `on_pause` before it waits long for its writer."""

    def __init__(self, stream: io.BufferedReader, on_pause: Callable[[], None]) -> None:
        self._stream, self._on_pause = stream, on_pause
        self._seconds_left = _FIRST_PAUSE
        self._line_count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.has_paused():
            self._on_pause()
            self._seconds_left = _PAUSE if self._line_count else _FIRST_PAUSE
        chunk = self._stream.read1(len(buffer))
        self._line_count += chunk.count(b"\n")
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def has_paused(self) -> bool:
        """Wait briefly for more bytes. Waits add up, so that a steady trickle has pauses too."""
        started = time.monotonic()
        ready, _, _ = select.select([self._stream], [], [], self._seconds_left)
        self._seconds_left = max(0, self._seconds_left - (time.monotonic() - started))
        return not ready

    def has_paused_after(self, line: int) -> bool:
        """Whether the line of this number, from 1, is the last that has arrived, and no more are on their way."""
        return 0 < self._line_count <= line and self.has_paused()
