"""CSV, TSV and their kin: work out the delimiter, and what quotes mean."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, islice

from .columns import label_like
from .fields import Splitter
from .header import named_header
from .log import ReadLog
from .options import DELIMITERS, ReadOptions
from .rows import Row, Source
from .text import Line, peek_lines

_EXCEL_HINT = re.compile(r'"?sep=([^"])"?[,;\t]*', re.IGNORECASE)
_WHOLLY_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"')
_SAMPLE_ROWS = 200


def read_delimited(lines: Iterator[Line], options: ReadOptions, log: ReadLog) -> Source:
    head, lines = peek_lines(lines)
    delimiter, quotes = options.delimiter, options.quotes
    if head and (hint := _EXCEL_HINT.fullmatch(head[0][1])):
        delimiter = delimiter or hint[1]
        head, lines = head[1:], islice(lines, 1, None)
    delimiter = delimiter or max(DELIMITERS.values(), key=lambda candidate: _fit(head, candidate, quotes))
    names = {character: name for name, character in DELIMITERS.items()}
    log.facts["delimiter"] = names.get(delimiter, repr(delimiter))
    if quotes is None and delimiter == "\t":
        return Source(log, _tab_rows(lines, log), delimited=True)
    return Source(log, _split(lines, delimiter, quotes, log), delimited=True)


def _split(lines: Iterator[Line], delimiter: str, quotes: bool | None, log: ReadLog) -> Iterator[Row]:
    log.facts["quotes"] = "part of the text" if quotes is False else "may enclose fields"
    return iter(Splitter(lines, delimiter, quotes))


def _tab_rows(lines: Iterator[Line], log: ReadLog) -> Iterator[Row]:
    """What quotes mean is judged from the lines around the first one, however late it comes."""
    above: deque[Line] = deque(maxlen=20)
    for line in lines:
        if '"' in line[1]:
            below, rest = peek_lines(chain([line], lines))
            yield from _split(rest, "\t", False if _quotes_are_text([*above, *below]) else None, log)
            return
        above.append(line)
        yield Row(line[0], [field.strip() for field in line[1].split("\t")])


def _rows(head: list[Line], delimiter: str, quotes: bool | None) -> Iterator[Row]:
    return (row for row in Splitter(head, delimiter, quotes) if not row.blank)


def _regular(rows: list[Row]) -> float:
    """The share of rows that have the commonest number of fields, two or more."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.values(), default=0) / max(len(rows), 1)


def _fit(head: list[Line], delimiter: str, quotes: bool | None) -> tuple[bool, bool, bool, float]:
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


def _quotes_are_text(head: list[Line]) -> bool:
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
