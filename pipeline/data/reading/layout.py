"""From rows to pairs. The first rows decide the layout, and then every row becomes a pair, a warning or an error."""

import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from mpsim.pipeline.core.text import counted

from .candidates import Candidates, find_candidates
from .clues import names_label
from .columns import Column, Columns, find_top
from .roles import find_label, find_sentences, remembered_roles, separator_in, split_pair, stored_name
from .table import MAX_SENTENCE, NumberCell, Row, Table, check_sentence, excerpt

_CURLY_QUOTE = re.compile("[\u201c-\u201e]")
_RETYPE_QUOTES = "Curly quotes, as a word processor makes them, enclose no field: retype them as straight ones"


class RawPair(NamedTuple):
    """A pair, with its label and its group still as text, and empty if it has none."""

    line: int
    a: str
    b: str
    label: str
    group: str


def find_layout(table: Table, *, labels: bool, groups: bool, plain: bool) -> "Layout | None":
    """The layout of a table, or None if it has no rows of data.

    Args:
        table: The rows.
        labels: Whether to look for a column of labels.
        groups: Whether to look for the column of groups that a model remembers.
        plain: Whether each row is known to hold one pair, and no list of candidates.
    """
    columns = Columns(table, find_top)
    if columns.body:
        return Layout(columns, labels, groups, plain)
    for row in columns.rows:
        if not row.blank:
            table.log.refuse("the pairs start too far down. Pass over the rows above with --skip-rows.", row.line)
    return None


class Layout:
    """Where a table's rows hold their pairs. Iterating gives each pair, and None for a row among them without one."""

    def __init__(self, columns: Columns, labels: bool, groups: bool, plain: bool) -> None:
        self.columns, self.table, self.log = columns, columns.table, columns.log
        given = {option: columns.find(name) for option, name in self.table.options.columns.items()}
        wanted = ["a_column", "b_column", *["label_column"] * labels, *["group_column"] * groups]
        self.chosen = given | remembered_roles(columns, given, wanted)
        self.group = self.chosen.get("group_column")
        self.label: Column | None = None
        self.candidates: list[Candidates] = []
        usual = self._usual_sentences()
        # A model's own columns make a plain pair only if they come with labels, or none are wanted.
        is_remembered = "b_column" in self.chosen and ("label_column" in self.chosen or not labels)
        plain = plain or is_remembered or "b_column" in given or "label_column" in given
        found = None if plain else find_candidates(columns, given)
        if found:
            self.a, self.candidates = found
            self.b = max((each.column for each in self.candidates), key=lambda column: column.index)
        else:
            self.a, self.b = find_sentences(columns, self.chosen, usual)
            self.label = self._find_label(usual) if labels else None
        self._separator = separator_in(self.a) if self.a is self.b else None
        self._fewest, self._most = self._allowed_fields(may_add_credits=bool(usual))
        self._report()

    def _usual_sentences(self) -> list[Column]:
        """The columns of the sentences, in the formats that have a place for them."""
        if not self.columns.names and self.columns.is_sts_benchmark:
            self.log.facts["layout"] = "STS Benchmark"
            return self.columns.all[5:7]
        return self.columns.all[:2] if self.table.starts_with_sentences and len(self.columns.all) > 1 else []

    def _find_label(self, usual: list[Column]) -> Column | None:
        label = self.chosen.get("label_column")
        if label in (self.a, self.b):
            self.log.refuse(f"{label} can't be both a sentence and the label.")
        if label and label is self.group:
            self.log.refuse(f"{label} can't be both the group and the label.")
        if label or self.table.starts_with_sentences:
            return label
        return self.columns.all[4] if usual else find_label(self.columns, self.a, self.b, self.group)

    def _allowed_fields(self, may_add_credits: bool) -> tuple[int, int | None]:
        """The fewest and the most fields of a row, where a stray delimiter or line break would shift them."""
        if not self.table.delimited:
            return 0, None
        fewest = max(column.index for column in (self.a, self.b, self.label, self.group) if column) + 1
        if may_add_credits:
            return fewest, None
        header, usual = self.columns.header, self.columns.usual_width
        most = header.width if header and usual <= header.width else len(self.columns.all)
        # An unread label still guards the row: without its field, a sentence may be what is missing.
        return fewest if self.label else max(fewest, min(most, usual, 3)), most

    def _report(self) -> None:
        log = self.log
        roles = {"a": self.a, "b": self.b, "label": self.label, "group": self.group}
        log.facts |= {role: str(column) for role, column in roles.items() if column}
        if self.candidates:
            log.facts |= {"layout": "a pair for each candidate", "b": ", ".join(map(str, self.candidates))}
        if self._separator:
            log.remark(f"split {self.a} into the two sentences at {self._separator!r}")
        sentences = (row.text(column.index) for row in self.columns.body for column in (self.a, self.b))
        if self.table.delimited and all(map(_CURLY_QUOTE.match, sentences)):
            log.remark(f"every sentence starts with a quote. {_RETYPE_QUOTES}")

    @property
    def has_chosen_sides(self) -> bool:
        return "a_column" in self.chosen or "b_column" in self.chosen

    def stored_names(self) -> dict[str, str]:
        """The columns for a model to remember, by role. Without a header, those are only the ones that were chosen."""
        has_names = bool(self.columns.names)
        roles = {"group": self.group}
        if not self.candidates and (has_names or self.has_chosen_sides):
            roles |= {"a": self.a, "b": self.b}
        # A label that was found by its name is found so again: a later `score` beside a `label` may hold predictions.
        if self.label and ("label_column" in self.chosen or (has_names and not names_label(self.label.name))):
            roles["label"] = self.label
        if self.table.made_up_names:
            return {}
        return {role: stored_name(column, self.columns) for role, column in roles.items() if column}

    def __iter__(self) -> Iterator[RawPair | None]:
        header, blanks = self.columns.header, 0
        for row in self.columns.rows:
            if not row.cells if self.table.names else row.blank:  # in JSON or Parquet, empty values are meant
                blanks += 1
                continue
            for line in range(row.line - blanks, row.line):  # those at the end are not worth a note
                self.log.tally("blank rows skipped", line)
                yield None
            blanks = 0
            if header and row.cells == header.cells:
                self.log.tally("repeats of the header skipped", row.line)
                yield None
            else:
                yield from self._pairs(row)

    def _pairs(self, row: Row) -> list[RawPair] | list[None]:
        if len(row.cells) < self._fewest or (self._most and len(row.cells) > self._most and row.width > self._most):
            self._refuse_width(row)
        a = self._sentence(row, self.a)
        if self.candidates:
            found = [self._pair(row, a, b, label) for each in self.candidates for b, label in each.read(row)]
            if not found:
                self.log.tally("rows skipped because they have no candidates", row.line)
            return found or [None]
        b = self._sentence(row, self.b)
        if self._separator and a:
            a, b = self._split(a, self._separator, row)
        return [self._pair(row, a, b, self.label.read(row) if self.label else "")]

    def _pair(self, row: Row, a: str, b: str, label: str) -> RawPair:
        if len(a) > MAX_SENTENCE or len(b) > MAX_SENTENCE:
            check_sentence(max(a, b, key=len), self.log.place(row.line))
        if not (a and b):
            self.log.tally("pairs with an empty sentence", row.line)
        if self.table.delimited and ("\n" in a or "\n" in b):
            self.log.tally("pairs with a line break inside quotes", row.line)
        return RawPair(row.line, a, b, label, self.group.read(row) if self.group else "")

    def _sentence(self, row: Row, column: Column) -> str:
        text = column.read(row)
        if isinstance(text, NumberCell):
            self.log.refuse(f"{column} holds {text}, but a sentence must be a string.", row.line)
        return text

    def _split(self, cell: str, separator: str, row: Row) -> list[str]:
        sentences = split_pair(cell, separator)
        if len(sentences) != 2:
            problem = f"holds {counted(len(sentences), 'sentence')}, where others hold two with {separator!r} between"
            self.log.refuse(f"{self.a} {problem}. Mend it, or delete the row.", row.line)
        return sentences

    def _refuse_width(self, row: Row) -> NoReturn:
        count, expected = len(row.cells), self._most or self._fewest
        if count <= expected:
            remedy = "Add what is missing or delete the line; if a quote joined two fields, pass --no-quotes"
        elif any(map(_CURLY_QUOTE.match, row.filled)):
            remedy = _RETYPE_QUOTES
        else:
            remedy = "Put double quotes around any field that holds the delimiter"
        problem = f"{counted(count, 'field')} where {expected} are expected, in {excerpt(row.filled[0])}"
        self.log.refuse(f"{problem}. {remedy}.", row.line)
