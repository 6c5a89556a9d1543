"""Bytes to numbered lines, in whichever common encoding they were saved."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain, count

from .limits import MAX_ROW
from .log import ReadLog, excerpt
from .rows import HEAD_ROWS

Line = tuple[int, str]

_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
# Western text has no such runs of accented letters and signs; Cyrillic or Chinese read as Windows-1252 does.
_NOT_WESTERN = re.compile("[^\x00-\x7f\xa0\u2013-\u2026]{4}|\ufffd")
_REMEDY = "Save the file as UTF-8, or name its encoding with --encoding."


def read_lines(stream: io.BufferedReader, encoding: str | None, log: ReadLog) -> Iterator[Line]:
    """Lines without their ends, which may be LF, CRLF or CR."""
    encoding = encoding or _evident_encoding(stream.peek(1024)[:1024])
    log.facts["encoding"] = encoding or "UTF-8"
    lines = _split(io.TextIOWrapper(stream, encoding or "utf-8", errors="surrogateescape"), log)
    for number, line in lines if encoding else _utf8_or_windows(lines, log):
        if not line.isascii() and _UNDECODED.search(line):
            log.refuse(f"not valid {encoding}. {_REMEDY}", number)
        # Files joined by `cat` keep their byte-order marks, and DOS ended files with Ctrl-Z.
        yield number, "" if line == "\x1a" else line.lstrip("\ufeff")


def peek_lines(lines: Iterator[Line]) -> tuple[list[Line], Iterator[Line]]:
    """The first lines, and all the lines again."""
    head, size = [], 0
    for line in lines:
        head.append(line)
        size += len(line[1])
        if len(head) == HEAD_ROWS or size > MAX_ROW:
            break
    return head, chain(head, lines)


def _evident_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 > 4 * min(even, odd):
        return "UTF-16BE" if even > odd else "UTF-16LE"
    return None


def _split(text: io.TextIOWrapper, log: ReadLog) -> Iterator[Line]:
    for number in count(1):
        try:
            line = text.readline(MAX_ROW + 1)
        except UnicodeError:
            log.refuse(f"not valid {text.encoding}, or cut off. {_REMEDY}")
        if not line:
            return
        line = line.removesuffix("\n")
        if "\0" in line:
            log.refuse(f"holds a zero byte, so this is not plain text. {_REMEDY}", number)
        if len(line) > MAX_ROW:
            log.refuse(f"longer than the limit of {MAX_ROW:,} characters. Put each pair on its own line.", number)
        yield number, line


def _utf8_or_windows(lines: Iterator[Line], log: ReadLog) -> Iterator[Line]:
    """The first line that is not ASCII decides, however late it comes, and the others must agree."""
    decided_at, windows = 0, False
    for number, line in lines:
        if not line.isascii():
            undecoded = _UNDECODED.search(line)
            if undecoded:
                line = line.encode("utf-8", "surrogateescape").decode("cp1252", "replace")
            if not decided_at:
                decided_at, windows = number, bool(undecoded)
                if windows:
                    word = next(word for word in re.split("[ \t,;]", line) if not word.isascii())
                    log.facts["encoding"] = "Windows-1252"
                    log.remark(f"not UTF-8, so read as Windows-1252: line {number} has {excerpt(word)}")
            if bool(undecoded) != windows:
                this, other = ("is", "is not") if windows else ("is not", "is")
                log.refuse(f"mixed encodings: this line {this} UTF-8, but line {decided_at} {other}. {_REMEDY}", number)
            if windows and _NOT_WESTERN.search(line):
                log.refuse(f"neither UTF-8 nor Windows-1252. {_REMEDY}", number)
        yield number, line
