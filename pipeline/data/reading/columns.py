"""From rows to columns: find any title and header, and judge what each column holds by the first rows."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise
from statistics import fmean, median, mode
from typing import NamedTuple, NoReturn

from mpsim.pipeline.core.errors import suggestion

from . import clues
from .table import BadCell, Row, Table, excerpt, take_head

_MAX_TITLE_ROWS = 20
_LETTER = re.compile(r"[^\W\d_]")


@dataclass(eq=False)
class Column:
    """A column of a table, with its `cells` in the first rows, less the empty ones."""

    index: int
    name: str
    cells: list[str]
    table: Table

    def __str__(self) -> str:
        return f"column {self.index + 1} ({excerpt(self.name)})" if self.name else f"column {self.index + 1}"

    def read(self, row: Row) -> str:
        cell = row.cell(self.index)
        if isinstance(cell, BadCell):
            self.refuse(cell, row)
        return cell

    def refuse(self, cell: BadCell, row: Row) -> NoReturn:
        problem = cell.problem
        if self.name and hasattr(cell.content, "keys"):
            choices = " or ".join(excerpt(f"{self.name}.{key}") for key in islice(cell.content, 5))
            problem += f". Name a key of it with --a-column, --b-column or --label-column: {choices}"
        self.table.log.refuse(f"{self} {problem}.", row.line)

    @cached_property
    def has_labels(self) -> bool:
        """Whether it holds numbers, or yes and no."""
        return clues.label_like(self.cells, self.table.options.likely_positive)

    @cached_property
    def is_category(self) -> bool:
        return clues.category_like(self.cells)

    @cached_property
    def is_text(self) -> bool:
        return not self.has_labels and any(map(_LETTER.search, self.cells))

    @cached_property
    def is_prose(self) -> bool:
        """Sentences have several words, or are in a script without spaces; ids and categories are neither."""
        return self.is_text and fmean(" " in cell or not cell.isascii() for cell in self.cells) >= 0.5

    def is_bookkeeping(self, first_sentence: "Column", has_header: bool) -> bool:
        """Whether its numbers are ids, years or the like, and so not the label."""
        if clues.rules_out_label(self.name):
            return True
        if not all(cell.isdecimal() and len(cell) < 100 for cell in self.cells):
            return False
        numbers = list(map(int, self.cells))
        if any(len(cell) > 1 and cell.startswith("0") for cell in self.cells) or min(numbers) > 100:
            return True
        rising = all(before < after for before, after in pairwise(numbers))
        is_index = has_header and not self.name  # as pandas and R write it
        if self.index < first_sentence.index and (is_index or (rising and (len(numbers) > 2 or max(numbers) > 1))):
            return True
        # Among more than a few whole-number scores, some repeat.
        return len(set(numbers)) == len(numbers) > (6 if rising or max(numbers) > 100 else 50)


def joined(columns: Iterable[Column], conjunction: str) -> str:
    return f" {conjunction} ".join(map(str, islice(columns, 8)))


class Top(NamedTuple):
    """The start of a table: so many rows of titles, and perhaps a header, which may be only a guess."""

    titles: int = 0
    header: Row | None = None
    is_guess: bool = False

    @property
    def length(self) -> int:
        return self.titles + bool(self.header)


class Columns:
    """The columns of a table. `body` is the first rows below its header, less blank ones, and `rows` is all of them."""

    def __init__(self, table: Table, find_top: Callable[[list[Row], Table], Top]) -> None:
        self.table, self.log, self._find_top = table, table.log, find_top
        first_rows = take_head(table.rows, lambda row: sum(map(len, row.filled)), self._is_all_for_now)
        head = [row for row in first_rows if not row.blank]
        top = self._top(head)
        self._report(top, head)
        self.header, self.body = top.header, head[top.length :]
        above = first_rows.index(head[top.length - 1]) + 1 if top.length else 0
        self.rows: Iterator[Row] = chain(first_rows[above:], table.rows)
        if self.header and table.delimited and _ends_with_votes(self.header):
            header = self.header
            self.body = [_with_gold_last(row, header) for row in self.body]
            self.rows = (_with_gold_last(row, header) for row in self.rows)
        self.names = [cell or "" for cell in self.header.cells] if self.header else table.names
        widths = [len(row.cells) for row in self.body] or [1]
        self.usual_width = mode(widths) if table.delimited else max(widths)
        self.all = _columns(self.names or [""] * self.usual_width, self.body, table)

    def _top(self, head: list[Row]) -> Top:
        if self.table.names or self.table.starts_with_sentences or self.table.options.header is False or not head:
            return Top()
        return self._find_top(head, self.table)

    def _is_all_for_now(self, rows: list[Row]) -> bool:
        """Whether a pipe has paused, after more than a title and a header."""
        table, last = self.table, rows[-1]
        last_line = last.line + table.delimited * "".join(last.filled).count("\n")
        if not (self.log.pipe and self.log.pipe.has_paused_after(last_line)):
            return False
        head = [row for row in rows if not row.blank]
        if (
            len(head) == 1
            and not table.names
            and table.options.header is None
            and clues.could_be_header(head[0].filled)
        ):
            return False
        return len(head) > self._top(head).length

    def _report(self, top: Top, head: list[Row]) -> None:
        log = self.log
        if top.header and top.is_guess:
            log.remark(f"took {log.unit} {top.header.line} for a header; if it is data, pass --no-header")
        for row in head[: top.titles]:
            log.remark(f"{log.unit} {row.line} skipped as a title: {excerpt(' '.join(row.filled))}")
        if not (self.table.names or self.table.starts_with_sentences):
            log.facts["header"] = f"{log.unit} {top.header.line}" if top.header else "none"

    def called(self, wanted: str) -> list[Column]:
        """The columns of this name, in any spelling, or of this number from 1."""
        if wanted.isdecimal():
            return [column for column in self.all if column.index + 1 == int(wanted)]
        named = self.all if self.names else []
        exact = [column for column in named if column.name == wanted]
        return exact or [column for column in named if clues.words(column.name) == clues.words(wanted)]

    def find(self, wanted: str) -> Column:
        found = self.called(wanted)
        if len(found) > 1:
            self.log.refuse(f"'{wanted}' names {joined(found, 'and')}. Give the column's number.")
        if not found and wanted.isdecimal():
            self.log.refuse(f"has no column {wanted}: they are numbered from 1 to {len(self.all)}.")
        if not found:
            remedy = suggestion(wanted, self.names) if self.names else "It has no header, so give the column's number."
            self.log.refuse(f"has no column '{wanted}'. {remedy}")
        return found[0]

    @property
    def texts(self) -> list[Column]:
        return [column for column in self.all if column.is_text and not clues.names_identifier(column.name)]

    def is_repetitive(self, column: Column) -> bool:
        """Whether a column holds an instruction or a category, or one text throughout."""
        is_instruction = not {"prompt", "instruction", "task"}.isdisjoint(clues.words(column.name))
        return is_instruction or column.is_category or (len(self.body) > 1 and len(set(column.cells)) == 1)

    @property
    def is_sts_benchmark(self) -> bool:
        """Whether most rows have a genre, a source, a year, an id, a score and two sentences. Some add two credits."""
        rows = [row for row in self.body if len(row.cells) >= 7 and row.text(0).startswith("main-")]
        rows = [
            row for row in rows if re.fullmatch(r"20\d\d(train|test)?", row.text(2)) and clues.is_label(row.text(4))
        ]
        return len(rows) > len(self.body) / 2


def _columns(names: Iterable[str], rows: list[Row], table: Table) -> list[Column]:
    return [Column(at, name, [row.text(at) for row in rows if row.text(at)], table) for at, name in enumerate(names)]


def _ends_with_votes(header: Row) -> bool:
    """Whether a header is like that of GLUE's SNLI: the labels of one to five annotators, and then the gold one."""
    vote, last = header.text(header.width - 2), header.text(header.width - 1)
    return clues.names_vote(vote) and clues.names_label(last) and not clues.names_vote(last)


def _with_gold_last(row: Row, header: Row) -> Row:
    """A row that has more or fewer annotators' labels than the header, in the header's width."""
    width = header.width
    if len(row.cells) == width:
        return row
    first_vote = next(column for column in range(width) if clues.names_vote(header.text(column)))
    end = row.width if len(header.cells) > width else len(row.cells)  # a spreadsheet pads the header too
    labels = [row.text(column) for column in range(first_vote, end)]
    if len(labels) < 2 or not all(map(clues.is_class_name, filter(None, labels))):
        return row
    votes = (labels[:-1] + [""] * width)[: width - 1 - first_vote]
    padding = [""] * (len(header.cells) - width)
    return Row(row.line, [*row.cells[:first_vote], *votes, labels[-1], *padding])


def find_top(head: list[Row], table: Table) -> Top:
    """The titles and the header among the first rows of a table of several columns. None of the rows is blank."""
    header = _row_with_chosen_names(head[:_MAX_TITLE_ROWS], table) or named_header(head)
    if header and not any(_is_pair(row, header) for row in head[: head.index(header)]):
        return Top(head.index(header), header)
    width = mode(len(row.filled) for row in reversed(head))
    start = next((at for at, row in enumerate(head[:_MAX_TITLE_ROWS]) if _could_start_table(row, width)), 0)
    if table.options.header or _is_header(head[start], head[start + 1 :], table):
        return Top(start, head[start], is_guess=not table.options.header)
    # With no header below it, only a lone cell is safely a title: anything more may be a damaged pair.
    are_titles = all(len(row.filled) == 1 and (width > 2 or len(row.cells) == 1) for row in head[:start])
    return Top(start if are_titles else 0)


def named_header(head: list[Row]) -> Row | None:
    """The first row that has well-known names for the two sentences, or for a triplet's."""
    return next((row for row in head[:_MAX_TITLE_ROWS] if _has_known_names([cell or "" for cell in row.cells])), None)


def _has_known_names(names: list[str]) -> bool:
    # A lone `negative` may be a pair's label, so it takes `positive` or a name such as `anchor` too.
    marks = set(map(clues.candidate_label, names)) - {None}
    has_anchor = any(clues.names_anchor(name) or name == "sent0" for name in names)
    has_lists = any(clues.names_candidates(name) and " " not in name for name in names)
    if all(map(clues.could_be_name, names)) and (len(marks) == 2 or (has_anchor and (marks or has_lists))):
        return True
    if not clues.sentence_columns(names, known_only=True):
        return False
    return any(map(clues.names_label, names)) or not any(map(clues.is_label, names))


def _row_with_chosen_names(rows: list[Row], table: Table) -> Row | None:
    """The first row with a name that an option gives, or else with both sentences' names that a model remembers."""
    chosen = filter(None, [*table.options.columns.values(), table.options.cluster_column])
    given = {name.casefold() for name in chosen if not name.isdecimal()}
    couples = [{each.a_column, each.b_column} for each in table.options.remembered]
    found = [row for row in rows if given & set(map(str.casefold, row.filled))]
    found += [row for row in rows if any(names <= set(row.filled) for names in couples)]
    return found[0] if found else None


def _is_pair(row: Row, header: Row) -> bool:
    """Whether a row above the header is data, which would make the header a mere coincidence."""
    has_label = len(header.filled) == 2 or any(map(clues.is_label, row.filled))
    return len(row.filled) >= len(header.filled) and has_label and not all(map(clues.could_be_name, row.filled))


def _could_start_table(row: Row, width: int) -> bool:
    """A title fills fewer cells than the rows do. So may a header, by leaving its column of ids unnamed."""
    return len(row.filled) >= min(width, 3) or (len(row.filled) == 2 and row.width >= width)


def _is_header(first: Row, rest: list[Row], table: Table) -> bool:
    """Judge a first row whose names, if they are names, are not known ones."""
    names = first.filled
    if len(names) > 1 and names == [str(number) for number in range(len(names))]:
        return True  # as pandas writes columns that have no names
    if not rest or not all(map(clues.could_be_name, names)):
        return False
    columns = [column for column in _columns((cell or "" for cell in first.cells), rest, table) if column.name]
    if any(column.has_labels for column in columns):
        return not any(_starts_with_a_label(column) for column in columns if column.has_labels)
    texts = sum(map(clues.names_text, names))
    if texts >= 2 or (texts and any(map(clues.names_identifier, names))):
        return True
    classes = [column for column in columns if column.is_category]
    has_class = any(clues.class_key(column.name) in map(clues.class_key, set(column.cells)) for column in classes)
    if not has_class and any(_names_classes(column, first, rest) for column in classes):
        return True
    longest = [max(len(cell.split()) for cell in row.filled or [""]) for row in rest]
    if len(names) < 2 or any(" " in cell for cell in names) or min(longest) < 2 or median(longest) < 3:
        return False
    if clues.sentence_columns(names, known_only=False) or any(map(clues.names_label, names)):
        return True
    if not has_class:
        cells = ", ".join(map(excerpt, names[:4]))
        table.log.refuse(f"{cells} could be a header or a pair. Say which with --header or --no-header.", first.line)
    return False


def _names_classes(column: Column, first: Row, rest: list[Row]) -> bool:
    """Whether a cell that is none of the classes below it is their column's name, and not a rare class or an id."""
    longest = [max(map(len, row.filled), default=0) for row in (first, *rest)]
    stands_out = len(column.cells) >= 10 * len(set(column.cells)) or 2 * longest[0] <= median(longest[1:])
    return clues.names_label(column.name) or (stands_out and not any(map(str.isdigit, column.name)))


def _starts_with_a_label(column: Column) -> bool:
    """Whether the cell atop a column of labels is one of them, perhaps a mistyped one, and not their name."""
    top = column.name
    is_label = clues.is_label(top) and not clues.names_label(top)
    return is_label or top in column.cells or clues.is_missing_mark(top) or top[0].isdigit()
