"""From a source's rows to pairs. Every row becomes a pair, a note in the log, or an error."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .columns import Columns, is_sts_benchmark
from .header import Top, find_top
from .limits import MAX_SENTENCE, check_sentence
from .log import ReadLog, excerpt
from .options import ReadOptions
from .rows import Row, Source, peek_rows

_NO_SENTENCES = ("", "total", "sum", "mean", "average")


class Record(NamedTuple):
    """A pair, with its label still as text and empty if there is none."""

    line: int
    a: str
    b: str
    label: str
    label_line: int


def read_records(source: Source, options: ReadOptions, *, with_labels: bool) -> Iterator[Record]:
    log = source.log
    head, rows = peek_rows(source.rows)
    top = _top(source, head, options)
    if not top.body:
        if row := next((row for row in rows if not row.blank and row not in head), None):
            log.refuse("the pairs start too far down. Pass over the rows above with --skip-rows.", row.line)
        return
    layout = _layout(source, top, options, with_labels)
    top_line = max((row.line for row in (*top.titles, top.header) if row), default=0)
    for row in _without_blanks((row for row in rows if row.line > top_line), source):
        if top.header and row.cells == top.header.cells:
            log.tally("repeats of the header skipped", row.line)
        else:
            yield layout.record(row)


def _without_blanks(rows: Iterator[Row], source: Source) -> Iterator[Row]:
    waiting = range(0)  # empty lines, which are not worth a note if nothing follows them
    for row in rows:
        # In JSON and Parquet, empty values were put there on purpose.
        blank = not row.cells if source.names else row.blank
        if blank:
            waiting = range(waiting.start if waiting else row.line, row.line + 1)
        if not blank or (source.delimited and len(row.cells) > 1):
            for line in waiting:
                source.log.tally("blank rows skipped", line)
            waiting = range(0)
        if not blank:
            yield row


def labelled_pairs(records: list[Record], log: ReadLog) -> list[Record]:
    """Leave out what can be neither learned from nor evaluated on."""
    kept = []
    for record in records:
        if not record.label:
            log.tally("pairs skipped because they have no label", record.line)
        elif (record.a + record.b).casefold().rstrip(":") in _NO_SENTENCES and not (record.a and record.b):
            log.tally("rows skipped because they have no sentences, like a total", record.line)
        else:
            kept.append(record)
    if not any(record.a and record.b for record in kept):
        log.refuse("no row has two sentences and a label. Check the file, and --a-column and --b-column.")
    return kept


@dataclass(frozen=True)
class _Layout:
    columns: Columns
    a: int
    b: int
    label: int | None
    fewest: int  # fields in a row
    most: int | None
    delimited: bool

    @property
    def log(self) -> ReadLog:
        return self.columns.log

    def record(self, row: Row) -> Record:
        if len(row.cells) < self.fewest or (self.most and len(row.cells) > self.most and row.width > self.most):
            self._refuse_width(row)
        a, b = self._cell(row, self.a), self._cell(row, self.b)
        if max(len(a), len(b)) > MAX_SENTENCE:
            check_sentence(max(a, b, key=len), f"{self.log.name}, {self.log.unit} {row.line}")
        if not (a and b):
            self.log.tally("pairs with an empty sentence", row.line)
        if self.delimited and ("\n" in a or "\n" in b):
            self.log.tally("pairs with a line break inside quotes", row.line)
        return Record(row.line, a, b, "" if self.label is None else self._cell(row, self.label), row.line)

    def _cell(self, row: Row, column: int) -> str:
        text = row.cells[column] if column < len(row.cells) else ""
        if text is None:
            problem = "is missing, or holds neither text nor a number. Mend it, or delete the row."
            self.log.refuse(f"{self.columns.describe(column)} {problem}", row.line)
        return text

    def _refuse_width(self, row: Row) -> None:
        count, expected = len(row.cells), self.most or self.fewest
        remedy = (
            "Put double quotes around any field that holds the delimiter."
            if count > expected
            else "Add what is missing or delete the line; if a quote joined two fields, pass --no-quotes."
        )
        found = f"{count} field{'s' * (count > 1)}"
        self.log.refuse(f"{found} where {expected} are expected, in {excerpt(row.filled[0])}. {remedy}", row.line)


def _top(source: Source, head: list[Row], options: ReadOptions) -> Top:
    if source.names or source.sentences or not head:
        return Top([], None, head)
    top = find_top(head, options, source.log)
    unit = source.log.unit
    for row in top.titles:
        source.log.remark(f"{unit} {row.line} skipped as a title: {excerpt(' '.join(row.filled))}")
    source.log.facts["header"] = f"{unit} {top.header.line}" if top.header else "none"
    return top


def _layout(source: Source, top: Top, options: ReadOptions, with_labels: bool) -> _Layout:
    log = source.log
    names = source.names or ([cell or "" for cell in top.header.cells] if top.header else [])
    widths = Counter(len(row.cells) for row in top.body)
    usual = widths.most_common(1)[0][0] if source.delimited else max(widths)
    columns = Columns(names, top.body, len(names) or usual, options, log)
    sentences, label = source.sentences, None
    if not names and is_sts_benchmark(top.body):
        log.facts["layout"] = "STS Benchmark"
        sentences, label = (5, 6), 4
    a, b = columns.sentences(sentences)
    wanted = with_labels and (options.label_column or not source.sentences)
    label = columns.label((a, b), label) if wanted else None
    chosen = {"a": a, "b": b, "label": label}
    log.facts |= {role: columns.describe(column) for role, column in chosen.items() if column is not None}

    fewest, most = 0, None
    if source.delimited:
        fewest = max(a, b, label or 0) + 1
        if not sentences:
            most = columns.width
            if top.header and usual <= top.header.width:
                most = top.header.width
            if label is None:
                # An unread label still guards the row: without its field, a sentence may be what is missing.
                fewest = max(fewest, min(most, usual, 3))
    return _Layout(columns, a, b, label, fewest, most, source.delimited)
