"""Decode users' text files, in whichever common encoding they were saved."""

import io
import logging
import re
from collections.abc import Iterator
from itertools import count
from typing import Any, NoReturn

from .errors import UserError

logger = logging.getLogger(__name__)

NumberedLine = tuple[int, str]  # its number from 1, and its text without the line end

MAX_LINE = 1_000_000  # characters
_SAMPLE_BYTES = 64 * 2**20
# Given every code page to choose from, the library takes short Windows-1252 files for Windows-1250.
_ENCODINGS = {
    "utf_8": "UTF-8",
    "cp1252": "Windows-1252",
    "utf_16": "UTF-16",
    "utf_16_le": "UTF-16LE",
    "utf_16_be": "UTF-16BE",
    "utf_32": "UTF-32",
}
_GUESSES = ("Windows-1252", "UTF-16LE", "UTF-16BE")  # almost any bytes are valid in these, and no mark confirms them
_UNDECODED = re.compile("[\udc80-\udcff]")


class EncodingError(UserError):
    """A file is not text in the encoding that was named or detected."""


class TextFile:
    """The lines of a binary stream, to iterate once. They may end in LF, CRLF or CR.

    Without an `encoding`, the first 64 MB decide it. `name` is the file's name in messages.
    """

    def __init__(
        self, stream: io.BufferedIOBase, name: str, encoding: str | None = None, longest: int = MAX_LINE
    ) -> None:
        self._name, self._longest = name, longest
        sample = b"" if encoding else stream.read(_SAMPLE_BYTES)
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
        from charset_normalizer import from_bytes

        if len(sample) == _SAMPLE_BYTES:
            end = max(sample.rfind(b"\n"), sample.rfind(b"\r")) + 1
            sample = sample[:end] + bytes(-end % 4)  # in UTF-16 and UTF-32, a line end goes on with zero bytes
        match = from_bytes(sample, cp_isolation=list(_ENCODINGS), preemptive_behaviour=False).best()
        if match is None:
            self._refuse("cut off, or not plain text in UTF-8, UTF-16, UTF-32 or Windows-1252")
        return _ENCODINGS[match.encoding]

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
            self._refuse(f"not valid {self.encoding}", number)
        if self._is_guess:
            self._is_guess = False  # one word is enough
            word = next(word for word in re.split("[ \t,;]", line) if not word.isascii())
            logger.warning(f"{self._name}: read as {self.encoding}: line {number} has {word[:40]!r}.")

    def _refuse(self, problem: str, number: int | None = None) -> NoReturn:
        place = self._name if number is None else f"{self._name}, line {number}"
        raise EncodingError(f"{place}: {problem}. Save the file as UTF-8.") from None


class _Rewound(io.RawIOBase):
    """The bytes already taken from a stream, and then the rest of it. A pipe can't seek back."""

    def __init__(self, taken: bytes, rest: io.BufferedIOBase) -> None:
        self._taken, self._rest = io.BytesIO(taken), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._taken.readinto(buffer) or self._rest.readinto1(buffer)
