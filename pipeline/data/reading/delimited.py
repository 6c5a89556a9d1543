"""CSV, TSV and their kin: work out the delimiter and what quotes mean, and split lines into fields."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from mpsim.pipeline.core.decoding import MAX_LINE, NumberedLine

from .clues import is_label, label_like
from .columns import named_header
from .options import DELIMITERS, ReadOptions
from .table import ReadLog, Row, Table, peek_lines

_EXCEL_HINT = re.compile(r'"?sep=([^"])"?[,;\t]*', re.IGNORECASE)
_WHOLLY_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"')
_INSIDE_QUOTES = re.compile(r'(?:[^"]++|"")*+')
_SAMPLE_ROWS = 200


def read_delimited(lines: Iterator[NumberedLine], options: ReadOptions, log: ReadLog) -> Table:
    head, lines = peek_lines(lines, log)
    delimiter, quotes = options.delimiter, options.quotes
    hint = _EXCEL_HINT.fullmatch(head[0][1]) if head else None
    if hint:
        delimiter = delimiter or hint[1]
        head, lines = head[1:], islice(lines, 1, None)
    delimiter = delimiter or max(DELIMITERS.values(), key=lambda candidate: _fit(head, candidate, quotes))
    names = {character: name for name, character in DELIMITERS.items()}
    log.facts["delimiter"] = names.get(delimiter, repr(delimiter))
    rows = _tab_rows(lines, log) if quotes is None and delimiter == "\t" else _split(lines, delimiter, quotes, log)
    return Table(rows, options, log, delimited=True)


def _split(lines: Iterator[NumberedLine], delimiter: str, quotes: bool | None, log: ReadLog) -> Iterator[Row]:
    log.facts["quotes"] = "part of the text" if quotes is False else "may enclose fields"
    return iter(_Splitter(lines, delimiter, quotes))


def _tab_rows(lines: Iterator[NumberedLine], log: ReadLog) -> Iterator[Row]:
    """What quotes mean is judged from the lines around the first one, however late it comes."""
    above: deque[NumberedLine] = deque(maxlen=20)
    for line in lines:
        if '"' in line[1]:
            below, rest = peek_lines(chain([line], lines), log)
            yield from _split(rest, "\t", False if _quotes_are_text([*above, *below]) else None, log)
            return
        above.append(line)
        yield Row(line[0], [field.strip() for field in line[1].split("\t")])


def _rows(head: list[NumberedLine], delimiter: str, quotes: bool | None) -> Iterator[Row]:
    return (row for row in _Splitter(head, delimiter, quotes) if not row.blank)


def _regular(rows: list[Row]) -> float:
    """The share of rows that have the commonest number of fields, two or more."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.values(), default=0) / max(len(rows), 1)


def _fit(head: list[NumberedLine], delimiter: str, quotes: bool | None) -> tuple[bool, bool, bool, float]:
    """How much like a table of pairs this delimiter makes the file look. Ties go to the one rarest in prose."""
    rows = list(islice(_rows(head, delimiter, quotes), _SAMPLE_ROWS))
    split = [row for row in rows if len(row.cells) > 1]
    mostly = len(split) >= len(rows) / 2
    columns = range(min(max((len(row.cells) for row in split), default=0), 50))
    labelled = mostly and any(label_like([row.text(column) for row in split[-50:]]) for column in columns)
    regular = len(split) / max(len(rows), 1) if delimiter == "\t" else _regular(rows)
    header = named_header(rows)
    named = header is not None and "\t" not in "".join(header.filled)
    return mostly, named, labelled and len(columns) > 2, regular


def _quotes_are_text(head: list[NumberedLine]) -> bool:
    """Spreadsheets quote the fields of tab-separated files, and corpora don't. Weigh the signs of each."""
    bare, quoted = list(_rows(head, "\t", False)), list(_rows(head, "\t", None))
    if _regular(bare) != _regular(quoted):
        return _regular(bare) > _regular(quoted)
    signs_of_text = 0
    for row in bare:
        has_plain_sentence = any(" " in cell and '"' not in cell for cell in row.filled)
        for cell in row.filled:
            if whole := _WHOLLY_QUOTED.fullmatch(cell):
                if '""' in whole[1] or not has_plain_sentence:
                    signs_of_text -= '""' in whole[1] or " " not in whole[1]
                elif not re.search("[,;]", whole[1]):
                    signs_of_text += 1  # a spreadsheet had no reason to quote just this one
            elif '"' in cell:
                signs_of_text += 1
    return signs_of_text > 0


class _Splitter:
    """Splits lines into rows. With `quotes` None, a quote that would swallow whole rows is taken as text.

    The csv module won't do: in real files some quotes enclose a field and others are just text, and it lets a quote
    that is never closed swallow the rows below.
    """

    def __init__(self, lines: Iterable[NumberedLine], delimiter: str, quotes: bool | None) -> None:
        self._lines = iter(lines)
        self._put_back: deque[NumberedLine] = deque()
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

    def _next_line(self) -> NumberedLine | None:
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
        opening = self._opening.match(first, start)
        if not opening:
            return None
        text, start, size = first, opening.end(), 0
        parts: list[str] = []
        taken: list[NumberedLine] = []
        while inside := _INSIDE_QUOTES.match(text, start):
            parts.append(inside[0])
            size += len(inside[0]) + 1
            if inside.end() < len(text):
                closing = self._closing.match(text, inside.end())
                if closing and not (taken and self._are_separate_rows(first, text)):
                    return "\n".join(parts).replace('""', '"'), text, closing.end()
                break
            line = self._next_line() if size <= MAX_LINE else None
            if not line:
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
