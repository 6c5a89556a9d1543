"""Split lines into fields.

The csv module won't do: in real files some quotes enclose a field and others are just text, and it lets a quote
that is never closed swallow the rows below.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from .labels import is_label
from .limits import MAX_ROW
from .rows import Row
from .text import Line

_INSIDE_QUOTES = re.compile(r'(?:[^"]++|"")*+')


class Splitter:
    """Iterates over rows. With `quotes` None, a quote that would swallow whole rows is taken as text."""

    def __init__(self, lines: Iterable[Line], delimiter: str, quotes: bool | None) -> None:
        self._lines = iter(lines)
        self._put_back: deque[Line] = deque()
        self._delimiter = delimiter
        self._quotes = quotes
        padding = "" if delimiter == " " else " *"
        self._opening = re.compile(f'{padding}"')
        self._closing = re.compile(f'"{padding}(?={re.escape(delimiter)}|$)')

    def __iter__(self) -> Iterator[Row]:
        while line := self._next_line():
            number, text = line
            plain = self._quotes is False or '"' not in text
            fields = text.split(self._delimiter) if plain else self._fields(text)
            yield Row(number, [field.strip() for field in fields])

    def _next_line(self) -> Line | None:
        return self._put_back.popleft() if self._put_back else next(self._lines, None)

    def _fields(self, text: str) -> Iterator[str]:
        start = 0
        while start <= len(text):
            if quoted := self._quoted_field(text, start):
                field, text, end = quoted
            else:
                end = text.find(self._delimiter, start)
                end = len(text) if end < 0 else end
                field = text[start:end]
            yield field
            start = end + 1

    def _quoted_field(self, first: str, start: int) -> tuple[str, str, int] | None:
        """The well-formed quoted field at `start`, if any: its content, the line where it ends, and the position."""
        if not (opening := self._opening.match(first, start)):
            return None
        text, start, size = first, opening.end(), 0
        parts: list[str] = []
        taken: list[Line] = []
        while inside := _INSIDE_QUOTES.match(text, start):
            parts.append(inside[0])
            size += len(inside[0]) + 1
            if inside.end() < len(text):
                closing = self._closing.match(text, inside.end())
                if closing and not (taken and self._are_separate_rows(first, text)):
                    return "\n".join(parts).replace('""', '"'), text, closing.end()
                break
            if size > MAX_ROW or not (line := self._next_line()):
                break
            taken.append(line)
            text, start = line[1], 0
        self._put_back.extendleft(reversed(taken))
        return None

    def _are_separate_rows(self, first: str, last: str) -> bool:
        """Whether the two ends of a field over several lines each look like a whole row."""
        upper, lower = first.split(self._delimiter), last.split(self._delimiter)
        if self._quotes or len(upper) != len(lower) or len(upper) < 3:
            return False
        return any(is_label(above) and is_label(below) for above, below in zip(upper, lower, strict=True))
