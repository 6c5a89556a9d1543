"""Decode users' text files and pipes, in whichever common encoding they were saved."""

import io
import logging
import os
import re
import select
import stat
import sys
import time
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NoReturn

from .errors import UserError

# Seconds of waiting, in all, that make a pause. The first lines get longer, since the format is judged by them.
_FIRST_PAUSE, _PAUSE = 0.25, 0.02
logger = logging.getLogger(__name__)
NumberedLine = tuple[int, str]  # its number from 1, and its text without the line end
MAX_LINE = 1_000_000  # characters
_SAMPLE_BYTES = 64 * 2**20
# Given every code page to choose from, the library takes short Windows-1252 files for Windows-1250.
_ENCODINGS = {
    "ascii": "UTF-8",
    "utf-8": "UTF-8",
    "utf-8-sig": "UTF-8",
    "cp1252": "Windows-1252",
    "utf-16": "UTF-16",
    "utf-16-le": "UTF-16LE",
    "utf-16-be": "UTF-16BE",
    "utf-32": "UTF-32",
}
# Those of other scripts are offered too, or their files would pass for Windows-1252. They are refused until named.
_OTHER_SCRIPTS = ("cp1251", "koi8-r", "cp1253", "cp1256", "cp932", "gb18030", "cp949")
_GUESSES = ("Windows-1252", "UTF-16LE", "UTF-16BE")  # almost any bytes are valid in these, and no mark confirms them
_UNDECODED = re.compile("[\udc80-\udcff]")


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


class EncodingError(UserError):
    """A file is not text in the encoding that was named or detected."""


class TextFile:
    """The lines of a binary stream, to iterate once. They may end in LF, CRLF or CR.

    Without an `encoding`, the first 64 MB decide it, or what a `pipe` gives before it pauses.
    `name` is the file's name in messages.
    """

    def __init__(
        self,
        stream: io.BufferedIOBase,
        name: str,
        encoding: str | None = None,
        longest: int = MAX_LINE,
        pipe: Pipe | None = None,
    ) -> None:
        self._name, self._longest = name, longest
        sample = b"" if encoding else _sample(stream, pipe)
        self.encoding = encoding or self._detect(sample)
        self._is_guess = not encoding and self.encoding in _GUESSES
        self._text = io.TextIOWrapper(io.BufferedReader(_Rewound(sample, stream)), self.encoding, "surrogateescape")

    def __iter__(self) -> Iterator[NumberedLine]:
        for number in count(1):
            try:
                line = self._text.readline(self._longest + 1)
            except UnicodeError:
                self._refuse(f"not valid {self.encoding}, or cut off")
            if not line:
                return
            line = line.removesuffix("\n")
            self._check(line, number)
            yield number, line.removeprefix("\ufeff") if number == 1 else line

    def _detect(self, sample: bytes) -> str:
        import chardet

        # The library takes text with a terminal's colour codes for binary data.
        sample = sample.replace(b"\x1b", b" ")
        choices = [*_ENCODINGS, *_OTHER_SCRIPTS]
        found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, compat_names=False, include_encodings=choices)
        name = found["encoding"] or "utf-8"  # what is no text is then refused at its first bad line
        if name not in _ENCODINGS:
            self._refuse(f"perhaps {name}, and not UTF-8, UTF-16, UTF-32 or Windows-1252")
        return _ENCODINGS[name]

    def _check(self, line: str, number: int) -> None:
        if "\0" in line:
            self._refuse("holds a zero byte, so this is not plain text", number)
        if len(line) > self._longest:
            raise UserError(
                f"{self._name}, line {number}: longer than the limit of {self._longest:,} characters. "
                "Split it into several lines."
            )
        if line.isascii():
            return
        if _UNDECODED.search(line):
            self._refuse(f"not valid {self.encoding}, or not plain text", number)
        if self._is_guess:
            self._is_guess = False  # one word is enough
            word = next(word for word in re.split("[ \t,;]", line) if not word.isascii())
            logger.warning(f"{self._name}: read as {self.encoding}: line {number} has {word[:40]!r}.")

    def _refuse(self, problem: str, number: int | None = None) -> NoReturn:
        place = self._name if number is None else f"{self._name}, line {number}"
        raise EncodingError(f"{place}: {problem}. Save the file as UTF-8.") from None


def _sample(stream: io.BufferedIOBase, pipe: Pipe | None) -> bytes:
    sample = bytearray()
    while len(sample) <= _SAMPLE_BYTES:
        chunk = stream.read1(2**20)
        sample += chunk
        if not chunk or (pipe and pipe.has_paused_after(sys.maxsize)):
            break
    return bytes(sample)


class _Rewound(io.RawIOBase):
    """The bytes already taken from a stream, and then the rest of it. A pipe can't seek back."""

    def __init__(self, taken: bytes, rest: io.BufferedIOBase) -> None:
        self._taken, self._rest = io.BytesIO(taken), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._taken.read(len(buffer)) or self._rest.read1(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)
