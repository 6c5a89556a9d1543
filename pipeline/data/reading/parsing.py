"""Turn rows into pairs. Every row becomes a pair, a warning or an error."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted

from .candidates import Candidates, find_candidates
from .cells import BadCell, NumberCell
from .classes import is_class_name
from .columns import Columns, is_sts_benchmark, split_pair
from .header import FirstRows, find_top
from .log import ReadLog, excerpt
from .names import could_be_header, names_label, names_vote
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
    """The pairs, each checked as it is asked for, and what the file calls their parts.

    None stands for a row among the pairs that holds none. The `options` include a model's columns that were found.
    """

    pairs: Iterator[RawPair | None]
    options: ReadOptions
    names: dict[str, str]  # of the columns, by their options
    classes: Sequence[str] = ()  # as declared for the labels 0, 1, 2 and so on
    labels_from_names: bool = False  # of the columns, as a triplet's are


def parse_pairs(stream: RowStream, options: ReadOptions, *, with_labels: bool, with_groups: bool) -> ParsedRows:
    log = stream.log
    head, rows = peek_rows(stream, lambda head: _has_data(stream, head, options))
    top = _top(stream, head, options)
    if not top.body:
        if row := next((row for row in rows if not row.blank and row not in head), None):
            log.refuse(
                "the pairs start too far down. Pass over the rows above with --skip-rows.", row.line, option="skip_rows"
            )
        return ParsedRows(iter(()), options, {})
    if top.header and stream.delimited:
        header = top.header
        top = replace(top, body=[_with_label_last(row, header) for row in top.body])
        rows = (_with_label_last(row, header) for row in rows)
    schema = _schema(stream, top, options, with_labels, with_groups)
    top_line = max((row.line for row in (*top.titles, top.header) if row), default=0)

    def pairs() -> Iterator[RawPair | None]:
        for row in _without_blanks((row for row in rows if row.line > top_line), stream):
            if row is None:
                yield None
            elif top.header and row.cells == top.header.cells:
                log.tally("repeats of the header skipped", row.line)
                yield None
            else:
                found: Sequence[RawPair | None] = schema.pairs(row)
                yield from found or [None]

    columns = schema.columns
    classes = () if schema.label is None else stream.classes.get(columns.name(schema.label), ())
    labels_from_names = schema.candidates is not None and schema.candidates.sources[0].label is not None
    return ParsedRows(pairs(), columns.options, _names(schema, stream), classes, labels_from_names)


def check_sentence(text: str, where: str) -> None:
    if len(text) > MAX_SENTENCE:
        raise UserError(
            f"{where}: a sentence of {len(text):,} characters is past the limit of {MAX_SENTENCE:,}. "
            "Shorten it, or split it into sentences."
        )


def _names(schema: "_Schema", stream: RowStream) -> dict[str, str]:
    """The columns for a model to remember. Without a header, those are only the ones that the user chose."""
    columns = schema.columns
    chosen = {"a_column": schema.a, "b_column": schema.b, "label_column": schema.label, "group_column": schema.group}
    if schema.candidates:
        chosen = {"group_column": schema.group}
    given = set(columns.options.columns)
    if "label_column" not in given and schema.label is not None and names_label(columns.name(schema.label)):
        del chosen["label_column"]  # it is found again, and a later `score` beside a `label` may hold predictions
    if given & {"a_column", "b_column"}:
        given |= {"a_column", "b_column"}
    return {
        option: columns.stored_name(column)
        for option, column in chosen.items()
        if column is not None and column not in stream.made_up_names and (columns.names or option in given)
    }


def _with_label_last(row: RawRow, header: RawRow) -> RawRow:
    """A row of GLUE's SNLI in its header's width. It has one to five annotators' labels, and then the gold one."""
    width = header.width
    if len(row.cells) == width or not names_vote(header.text(width - 2)):
        return row
    if names_vote(header.text(width - 1)) or not names_label(header.text(width - 1)):
        return row
    first_vote = next(column for column in range(width) if names_vote(header.text(column)))
    end = row.width if len(header.cells) > width else len(row.cells)  # a spreadsheet pads the header too
    labels = [row.text(column) for column in range(first_vote, end)]
    if len(labels) < 2 or not all(map(is_class_name, filter(None, labels))):
        return row
    votes = (labels[:-1] + [""] * width)[: width - 1 - first_vote]
    padding = [""] * (len(header.cells) - width)
    return RawRow(row.line, [*row.cells[:first_vote], *votes, labels[-1], *padding])


def _without_blanks(rows: Iterator[RawRow], stream: RowStream) -> Iterator[RawRow | None]:
    """With None for each blank row that a filled one follows."""
    waiting = range(0)  # empty lines, which are not worth a note if nothing follows them
    blank_count = 0
    for row in rows:
        # In JSON and Parquet, empty values were put there on purpose.
        blank = not row.cells if stream.names else row.blank
        if blank:
            waiting = range(waiting.start if waiting else row.line, row.line + 1)
            blank_count += 1
        if not blank or (stream.delimited and len(row.cells) > 1):
            for line in waiting:
                stream.log.tally("blank rows skipped", line)
            waiting = range(0)
        if not blank:
            yield from repeat(None, blank_count)
            blank_count = 0
            yield row


def labelled_pairs(raw_pairs: list[RawPair], blanks: Collection[str], log: ReadLog) -> list[RawPair]:
    """Leave out what can be neither learned from nor evaluated on. `blanks` stand for a missing label."""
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
    candidates: Candidates | None  # which then stand in for `b` and `label`

    @property
    def log(self) -> ReadLog:
        return self.columns.log

    def pairs(self, row: RawRow) -> list[RawPair]:
        if len(row.cells) < self.fewest or (self.most and len(row.cells) > self.most and row.width > self.most):
            self._refuse_width(row)
        a = self._sentence(row, self.a)
        if self.candidates:
            found = [self._pair(row, a, b, label) for b, label in self.candidates.of(row)]
            if not found:
                self.log.tally("rows skipped because they have no candidates", row.line)
            return found
        b = self._sentence(row, self.b)
        if self.separator and a:
            a, b = self._split(a, self.separator, row)
        return [self._pair(row, a, b, self._cell(row, self.label))]

    def _pair(self, row: RawRow, a: str, b: str, label: str) -> RawPair:
        if max(len(a), len(b)) > MAX_SENTENCE:
            check_sentence(max(a, b, key=len), self.log.place(row.line))
        if not (a and b):
            self.log.tally("pairs with an empty sentence", row.line)
        if self.delimited and ("\n" in a or "\n" in b):
            self.log.tally("pairs with a line break inside quotes", row.line)
        return RawPair(row.line, a, b, label, row.line, self._cell(row, self.group))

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


def _has_data(stream: RowStream, head: list[RawRow], options: ReadOptions) -> bool:
    """Whether the first rows go on past any title and header."""
    if len(head) == 1 and not stream.names and options.header is None and could_be_header(head[0].filled):
        return False
    return bool(_top(replace(stream, log=ReadLog(stream.log.name)), head, options).body)


def _top(stream: RowStream, head: list[RawRow], options: ReadOptions) -> FirstRows:
    if stream.names or stream.sentences or not head:
        return FirstRows([], None, head)
    top = find_top(head, options, stream.log)
    unit = stream.log.unit
    for row in top.titles:
        stream.log.remark(f"{unit} {row.line} skipped as a title: {excerpt(' '.join(row.filled))}")
    stream.log.facts["header"] = f"{unit} {top.header.line}" if top.header else "none"
    return top


def _schema(stream: RowStream, top: FirstRows, options: ReadOptions, with_labels: bool, with_groups: bool) -> _Schema:
    log = stream.log
    names = stream.names or ([cell or "" for cell in top.header.cells] if top.header else [])
    widths = Counter(len(row.cells) for row in top.body)
    usual = widths.most_common(1)[0][0] if stream.delimited else max(widths)
    roles = ["a_column", "b_column", *["label_column"] * with_labels, *["group_column"] * with_groups]
    columns = Columns(names, top.body, len(names) or usual, options, log)
    remembering = columns.with_remembered(roles)
    # A model's own columns make a plain pair only if they come with labels, or none are wanted.
    is_plain = remembering.options.b_column and (remembering.options.label_column or not with_labels)
    candidates = None if is_plain else find_candidates(columns)
    columns = remembering
    sentences, label = stream.sentences, None
    if not names and is_sts_benchmark(top.body):
        log.facts["layout"] = "STS Benchmark"
        sentences, label = (5, 6), 4
    if candidates:
        a, b = candidates.anchor, candidates.last_column
    else:
        a, b = columns.sentences(sentences)
        wanted = with_labels and (columns.options.label_column or not stream.sentences)
        label = columns.label((a, b), label) if wanted else None
    group = columns.group
    chosen = {"a": a, "b": b, "label": label, "group": group}
    log.facts |= {role: columns.describe(column) for role, column in chosen.items() if column is not None}
    log.facts |= candidates.facts if candidates else {}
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
    return _Schema(columns, a, b, separator, label, group, fewest, most, stream.delimited, candidates)
