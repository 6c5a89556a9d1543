"""Turn rows into pairs. Every row becomes a pair, a warning or an error."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted

from .cells import BadCell, NumberCell
from .classes import no_class_marks
from .columns import Columns, is_sts_benchmark, split_pair
from .header import FirstRows, find_top
from .labels import DASHES
from .log import ReadLog, excerpt
from .options import ReadOptions
from .rows import RawRow, RowStream, peek_rows

MAX_SENTENCE = 10_000  # characters, far above any real sentence
_CURLY_QUOTE = re.compile("[\u201c-\u201e]")
_RETYPE_QUOTES = "Curly quotes, as a word processor makes them, enclose no field: retype them as straight ones"
_NO_SENTENCES = ("", "total", "sum", "mean", "average")


class RawPair(NamedTuple):
    """A pair, with its label still as text and empty if there is none."""

    line: int
    a: str
    b: str
    label: str
    label_line: int
    group: str


class ParsedRows(NamedTuple):
    """The pairs, each checked as it is asked for, and what the file calls their parts."""

    pairs: Iterator[RawPair]
    sides: tuple[str, str] = ("", "")  # the names of the sentences' columns
    classes: Sequence[str] = ()  # as declared for the labels 0, 1, 2 and so on


def parse_pairs(stream: RowStream, options: ReadOptions, *, with_labels: bool) -> ParsedRows:
    log = stream.log
    head, rows = peek_rows(stream.rows)
    top = _top(stream, head, options)
    if not top.body:
        if row := next((row for row in rows if not row.blank and row not in head), None):
            log.refuse(
                "the pairs start too far down. Pass over the rows above with --skip-rows.", row.line, option="skip_rows"
            )
        return ParsedRows(iter(()))
    schema = _schema(stream, top, options, with_labels)
    top_line = max((row.line for row in (*top.titles, top.header) if row), default=0)

    def pairs() -> Iterator[RawPair]:
        for row in _without_blanks((row for row in rows if row.line > top_line), stream):
            if top.header and row.cells == top.header.cells:
                log.tally("repeats of the header skipped", row.line)
            else:
                yield schema.pair(row)

    name = schema.columns.name
    classes = () if schema.label is None else stream.classes.get(name(schema.label), ())
    return ParsedRows(pairs(), (name(schema.a), name(schema.b)), classes)


def check_sentence(text: str, where: str) -> None:
    if len(text) > MAX_SENTENCE:
        raise UserError(
            f"{where}: a sentence of {len(text):,} characters is past the limit of {MAX_SENTENCE:,}. "
            "Shorten it, or split it into sentences."
        )


def _without_blanks(rows: Iterator[RawRow], stream: RowStream) -> Iterator[RawRow]:
    waiting = range(0)  # empty lines, which are not worth a note if nothing follows them
    for row in rows:
        # In JSON and Parquet, empty values were put there on purpose.
        blank = not row.cells if stream.names else row.blank
        if blank:
            waiting = range(waiting.start if waiting else row.line, row.line + 1)
        if not blank or (stream.delimited and len(row.cells) > 1):
            for line in waiting:
                stream.log.tally("blank rows skipped", line)
            waiting = range(0)
        if not blank:
            yield row


def labelled_pairs(raw_pairs: list[RawPair], class_names: Sequence[str], log: ReadLog) -> list[RawPair]:
    """Leave out what can be neither learned from nor evaluated on."""
    blanks = DASHES | no_class_marks({pair.label for pair in raw_pairs}, class_names)
    kept = []
    for pair in raw_pairs:
        if not pair.label:
            log.tally("pairs skipped because they have no label", pair.line)
        elif pair.label in blanks:
            log.tally(f"pairs skipped because their label is '{pair.label}'", pair.line)
        elif (pair.a + pair.b).casefold().rstrip(":") in _NO_SENTENCES and not (pair.a and pair.b):
            log.tally("rows skipped because they have no sentences, like a total", pair.line)
        else:
            kept.append(pair)
    if not any(pair.a and pair.b for pair in kept):
        log.refuse(
            "no row has two sentences and a label. Check the file, and --a-column and --b-column.", option="a_column"
        )
    return kept


@dataclass(frozen=True)
class _Schema:
    """Which columns of a file hold the pair, and how many fields its rows may have."""

    columns: Columns
    a: int
    b: int
    separator: str | None  # between the sentences, if one cell holds both
    label: int | None
    group: int | None
    fewest: int  # fields in a row
    most: int | None
    delimited: bool

    @property
    def log(self) -> ReadLog:
        return self.columns.log

    def pair(self, row: RawRow) -> RawPair:
        if len(row.cells) < self.fewest or (self.most and len(row.cells) > self.most and row.width > self.most):
            self._refuse_width(row)
        a, b = self._sentence(row, self.a), self._sentence(row, self.b)
        if self.separator and a:
            a, b = self._split(a, self.separator, row)
        if max(len(a), len(b)) > MAX_SENTENCE:
            check_sentence(max(a, b, key=len), self.log.place(row.line))
        if not (a and b):
            self.log.tally("pairs with an empty sentence", row.line)
        if self.delimited and ("\n" in a or "\n" in b):
            self.log.tally("pairs with a line break inside quotes", row.line)
        return RawPair(row.line, a, b, self._cell(row, self.label), row.line, self._cell(row, self.group))

    def _split(self, cell: str, separator: str, row: RawRow) -> list[str]:
        if len(sentences := split_pair(cell, separator)) != 2:
            problem = f"holds {counted(len(sentences), 'sentence')}, where others hold two with {separator!r} between"
            self.log.refuse(f"{self.columns.describe(self.a)} {problem}. Mend it, or delete the row.", row.line)
        return sentences

    def _sentence(self, row: RawRow, column: int) -> str:
        if isinstance(text := self._cell(row, column), NumberCell):
            self.log.refuse(f"{self.columns.describe(column)} holds {text}, but a sentence must be a string.", row.line)
        return text

    def _cell(self, row: RawRow, column: int | None) -> str:
        if column is None or column >= len(row.cells):
            return ""
        if isinstance(text := row.cells[column], BadCell):
            self.columns.refuse_cell(text, row, column)
        return text

    def _refuse_width(self, row: RawRow) -> None:
        count, expected = len(row.cells), self.most or self.fewest
        problem = f"{counted(count, 'field')} where {expected} are expected, in {excerpt(row.filled[0])}"
        if count > expected and any(map(_CURLY_QUOTE.match, row.filled)):
            self.log.refuse(f"{problem}. {_RETYPE_QUOTES}.", row.line)
        if count > expected:
            self.log.refuse(f"{problem}. Put double quotes around any field that holds the delimiter.", row.line)
        remedy = "Add what is missing or delete the line; if a quote joined two fields, pass --no-quotes."
        self.log.refuse(f"{problem}. {remedy}", row.line, option="quotes")


def _top(stream: RowStream, head: list[RawRow], options: ReadOptions) -> FirstRows:
    if stream.names or stream.sentences or not head:
        return FirstRows([], None, head)
    top = find_top(head, options, stream.log)
    unit = stream.log.unit
    for row in top.titles:
        stream.log.remark(f"{unit} {row.line} skipped as a title: {excerpt(' '.join(row.filled))}")
    stream.log.facts["header"] = f"{unit} {top.header.line}" if top.header else "none"
    return top


def _schema(stream: RowStream, top: FirstRows, options: ReadOptions, with_labels: bool) -> _Schema:
    log = stream.log
    names = stream.names or ([cell or "" for cell in top.header.cells] if top.header else [])
    widths = Counter(len(row.cells) for row in top.body)
    usual = widths.most_common(1)[0][0] if stream.delimited else max(widths)
    columns = Columns(names, top.body, len(names) or usual, options, log)
    sentences, label = stream.sentences, None
    if not names and is_sts_benchmark(top.body):
        log.facts["layout"] = "STS Benchmark"
        sentences, label = (5, 6), 4
    a, b = columns.sentences(sentences)
    wanted = with_labels and (options.label_column or not stream.sentences)
    label = columns.label((a, b), label) if wanted else None
    group = columns.group
    chosen = {"a": a, "b": b, "label": label, "group": group}
    log.facts |= {role: columns.describe(column) for role, column in chosen.items() if column is not None}
    if separator := columns.separator(a) if a == b else None:
        log.remark(f"split {columns.describe(a)} into the two sentences at {separator!r}")

    fewest, most = 0, None
    if stream.delimited:
        if all(_CURLY_QUOTE.match(row.text(column)) for row in top.body for column in (a, b)):
            log.remark(f"every sentence starts with a quote. {_RETYPE_QUOTES}")
        fewest = max(a, b, label or 0, group or 0) + 1
        if not sentences:
            most = columns.width
            if top.header and usual <= top.header.width:
                most = top.header.width
            if label is None:
                # An unread label still guards the row: without its field, a sentence may be what is missing.
                fewest = max(fewest, min(most, usual, 3))
    return _Schema(columns, a, b, separator, label, group, fewest, most, stream.delimited)
