"""Rows that hold one text and several candidates for it: triplets, n-tuples, and lists with labels."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import clues
from .columns import Column, Columns
from .roles import Roles
from .table import MISSING, BadCell, Cell, Row, to_cell

_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
# As pandas writes a list or an array into a CSV file. NumPy puts no commas between the items.
_WRITTEN_TEXTS = re.compile(rf"\[\s*(?:(?:{_STRING.pattern})\s*,?\s*)*+\]")
_WRITTEN_OBJECTS_OR_NUMBERS = re.compile(r"""\[?\{['"].*\}\]?|\[[-\d.]+(, ?[-\d.]+)*\]""", re.DOTALL)
_LISTS = (list, tuple, np.ndarray)


class Candidates(NamedTuple):
    """A column of second sentences. They all have this `label`, or those in `label_column`, or each holds its own."""

    column: Column
    label: str | None = None
    label_column: Column | None = None

    def __str__(self) -> str:
        if self.label_column:
            return f"{self.column}, labelled by {self.label_column}"
        return str(self.column) + {"1": " as yes", "0": " as no", None: ""}[self.label]

    def read(self, row: Row) -> Iterator[tuple[str, str]]:
        """Each candidate of a row, with its label. Rows differ in how many they have, so empty cells are none."""
        for text, label in self.cells(row):
            if isinstance(text, BadCell):
                self.column.refuse(text, row)
            if isinstance(label, BadCell):
                self.column.refuse(label, row)
            if text:
                yield text, label

    def cells(self, row: Row) -> list[tuple[Cell, Cell]]:
        content = _content(row, self.column)
        texts = list(map(_text_of, _as_list(content)))
        if self.label:
            labels = [self.label] * len(texts)
        elif self.label_column:
            labels = _as_list(_content(row, self.label_column))
        elif isinstance(content, Mapping):  # of lists, as in MS MARCO
            texts, labels = _as_list(_text_of(content)), _as_list(_label_of(content))
        else:
            labels = list(map(_label_of, _as_list(content)))
        if len(texts) != len(labels):
            return [(BadCell(f"holds {len(texts):,} texts for {len(labels):,} labels. Give each text one"), "")]
        return [(to_cell(text), to_cell(label)) for text, label in zip(texts, labels, strict=True)]


def find_candidates(columns: Columns, given: Roles) -> tuple[Column, list[Candidates]] | None:
    """The column of the first sentences and those of their candidates, if the names and first rows show such."""
    pairs = [[columns.all[a], columns.all[b]] for a, b in clues.sentence_columns(columns.names, known_only=True)]
    pairs = [[a, b] for a, b in pairs if a.is_text and b.is_text]
    named = pairs[0] if len(pairs) == 1 else []
    is_plain = named and not clues.candidate_label(named[1].name)
    listed = _listed(columns)
    if is_plain and any(map(clues.names_plain_label, columns.names)) and not listed:
        return None
    found = _marked(columns, beside_a_pair=bool(named)) or listed
    if not found or (is_plain and all(_holds_tags(each.column, columns, named) for each in found)):
        return None
    texts = [column for column in columns.texts if column not in [each.column for each in found]]
    if {each.label for each in found} == {"0"}:
        # Mined negatives are added to pairs that keep their own names, such as question and answer.
        pair = named or [column for column in texts if column.is_prose]
        if len(pair) != 2 or _has_label(columns, pair, given):
            return None
        texts, found = pair[:1], [Candidates(pair[1], "1"), *found]
    anchor = given.get("a_column") or _anchor(texts, columns)
    if anchor is None and not is_plain and {each.label for each in found} == {"0", "1"}:
        columns.log.refuse(
            "has positives and negatives, but no one column of the texts that they belong to. Name it with --a-column."
        )
    return None if anchor is None or anchor in [each.column for each in found] else (anchor, found)


def _marked(columns: Columns, beside_a_pair: bool) -> list[Candidates]:
    """The columns that are named like `positive` and `negative_1`, and hold text. Positives come first."""
    marked = [Candidates(column, clues.candidate_label(column.name)) for column in columns.all]
    positives, negatives = ([each for each in marked if each.label == label] for label in "10")
    # Alone, a column of positives is the second of a plain pair, or holds parts of speech.
    if not negatives and (beside_a_pair or not any(_has_lists(each.column, columns) for each in positives)):
        return []
    return positives + negatives if any(_has_text(each, columns) for each in positives + negatives) else []


def _listed(columns: Columns) -> list[Candidates]:
    """A column that is named like `passages`, with labels in a list beside it or in its own objects."""
    lists = [column for column in columns.all if clues.names_label_list(column.name) and _has_lists(column, columns)]
    label_column = lists[0] if len(lists) == 1 else None
    if label_column is None and any(map(clues.names_plain_label, columns.names)):
        return []
    found = [Candidates(column, None, label_column) for column in columns.all if clues.names_candidates(column.name)]
    found = [each for each in found if _has_text(each, columns)]
    return found if len(found) == 1 else []


def _anchor(texts: list[Column], columns: Columns) -> Column | None:
    named = [column for column in texts if clues.names_anchor(column.name)]
    varying = [column for column in texts if not columns.is_repetitive(column)]
    prose = [column for column in varying if column.is_prose]
    return next((found[0] for found in (named, prose, varying, texts) if len(found) == 1), None)


def _has_label(columns: Columns, pair: list[Column], given: Roles) -> bool:
    first = min(pair, key=lambda column: column.index)
    others = (column for column in columns.all if column not in (*pair, given.get("group_column")))
    return any(column.has_labels and not column.is_bookkeeping(first, has_header=True) for column in others)


def _holds_tags(column: Column, columns: Columns, pair: list[Column]) -> bool:
    """Whether a column such as `neg` says something about a pair, in a few words that recur or that most rows lack."""
    are_tags = all(map(clues.is_class_name, column.cells)) and 0 < len(set(column.cells)) < len(columns.body)
    return are_tags and all(side.is_prose for side in pair) and not _has_lists(column, columns)


def _has_lists(column: Column, columns: Columns) -> bool:
    return any(isinstance(_content(row, column), _LISTS) for row in columns.body)


def _has_text(candidates: Candidates, columns: Columns) -> bool:
    """Whether there are candidates with a label, and they are not ids or counts."""
    cells = (cell for row in columns.body for cell in candidates.cells(row))
    return any(text and label and any(map(str.isalpha, text)) for text, label in cells)


def _content(row: Row, column: Column) -> Any:
    """A cell's text, or the list or the object that it holds."""
    cell = row.cell(column.index)
    if cell is MISSING:
        return ""
    if isinstance(cell, BadCell):
        return cell if cell.content is None else cell.content
    try:
        if _WRITTEN_TEXTS.fullmatch(cell):
            return list(map(_literal, _STRING.findall(cell)))
        return _literal(cell) if _WRITTEN_OBJECTS_OR_NUMBERS.fullmatch(cell) else cell
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        return BadCell("holds a list that is neither valid JSON nor Python. Save the table as JSON Lines or Parquet")


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return ast.literal_eval(text)


def _as_list(content: Any) -> list[Any]:
    if isinstance(content, _LISTS):
        return list(content)
    return [] if content in ("", None) else [content]


def _text_of(item: Any) -> Any:
    """An object's text is under `text`, or else under its only key of that kind. Its title is left out."""
    if not isinstance(item, Mapping):
        return item
    keys = ["text"] if "text" in item else [key for key in item if key != "title" and clues.names_text(str(key))]
    return item[keys[0]] if len(keys) == 1 else BadCell("holds an object without a key 'text'. Give it one")


def _label_of(item: Any) -> Any:
    keys = [key for key in item if clues.names_label_list(str(key))] if isinstance(item, Mapping) else []
    return item[keys[0]] if len(keys) == 1 else BadCell("holds a candidate without a key 'label'. Give it one")
