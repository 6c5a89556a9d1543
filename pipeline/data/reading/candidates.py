"""Rows that hold one text and several candidates for it: triplets, n-tuples, and lists with labels."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .cells import MISSING, BadCell, Cell, to_cell
from .classes import is_class_name
from .columns import Columns
from .names import candidate_label, names_anchor, names_candidates, names_label_list, names_plain_label, names_text
from .rows import RawRow

_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
# As pandas writes a list or an array into a CSV file. NumPy puts no commas between the items.
_WRITTEN_LIST = re.compile(rf"\[\s*(?:(?:{_STRING.pattern})\s*,?\s*)*+\]")
_WRITTEN_OBJECTS = re.compile(r"""\[?\{['"].*\}\]?""", re.DOTALL)


class _Source(NamedTuple):
    """A column of candidates. They all have this `label`, or those in `label_column`, or each holds its own."""

    column: int
    label: str | None = None
    label_column: int | None = None


@dataclass(frozen=True)
class Candidates:
    """The column of a table that holds each row's first sentence, and those that hold the second ones."""

    columns: Columns
    anchor: int
    sources: Sequence[_Source]

    @property
    def last_column(self) -> int:
        return max(source.column for source in self.sources)

    @property
    def facts(self) -> dict[str, str]:
        describe, meanings = self.columns.describe, {"1": " as yes", "0": " as no", None: ""}
        second = ", ".join(describe(source.column) + meanings[source.label] for source in self.sources)
        facts = {"layout": "a pair for each candidate", "a": describe(self.anchor), "b": second}
        label_column = self.sources[0].label_column
        return facts if label_column is None else facts | {"label": describe(label_column)}

    def of(self, row: RawRow) -> Iterator[tuple[str, str]]:
        """Each candidate of a row, with its label. Rows differ in how many they have, so empty cells are none."""
        for source in self.sources:
            for text, label in _labelled_items(row, source):
                if isinstance(text, BadCell):
                    self.columns.refuse_cell(text, row, source.column)
                if isinstance(label, BadCell):
                    self.columns.refuse_cell(label, row, source.column)
                if text:
                    yield text, label


def find_candidates(columns: Columns) -> Candidates | None:
    """The layout of a table whose names and first rows show candidates, unless the options choose a plain pair."""
    options = columns.options
    if options.b_column or options.label_column or options.gold:
        return None
    named = columns.named_sentences()
    is_plain = named and not candidate_label(columns.name(named[1]))
    if is_plain and any(map(names_plain_label, columns.names)) and not _listed_sources(columns):
        return None
    sources = _marked_sources(columns) or _listed_sources(columns)
    if not sources or (is_plain and all(_holds_tags(columns, source) for source in sources)):
        return None
    used = {source.column for source in sources}
    texts = [column for column in columns.text_columns() if column not in used]
    if {source.label for source in sources} == {"0"}:
        # Mined negatives are added to pairs that keep their own names, such as question and answer.
        pair = named or [column for column in texts if columns.is_prose(column)]
        if len(pair) != 2 or columns.has_label(pair):
            return None
        texts, sources = [pair[0]], [_Source(pair[1], "1"), *sources]
    anchor = columns.given(options.a_column)
    if anchor is None:
        anchor = _anchor(columns, texts)
    if anchor is None and not is_plain and {source.label for source in sources} == {"0", "1"}:
        columns.log.refuse(
            "has positives and negatives, but no one column of the texts that they belong to. Name it with --a-column.",
            option="a_column",
        )
    if anchor is None or anchor in {source.column for source in sources}:
        return None
    return Candidates(columns, anchor, sources)


def _holds_tags(columns: Columns, source: _Source) -> bool:
    """Whether a column such as `neg` says something about a pair, in a few words that recur or that most rows lack."""
    cells = [cell for row in columns.body if (cell := row.text(source.column))]
    if not cells or any(_is_list(_content(row, source.column)) for row in columns.body):
        return False
    has_sentences = all(map(columns.is_prose, columns.named_sentences()))
    return all(map(is_class_name, cells)) and has_sentences and len(set(cells)) < len(columns.body)


def _anchor(columns: Columns, texts: list[int]) -> int | None:
    named = [column for column in texts if names_anchor(columns.name(column))]
    varying = [column for column in texts if not columns.is_repetitive(column)]
    prose = [column for column in varying if columns.is_prose(column)]
    return next((found[0] for found in (named, prose, varying, texts) if len(found) == 1), None)


def _marked_sources(columns: Columns) -> list[_Source]:
    """The columns that are named like `positive` and `negative_1`, and hold text. Positives come first."""
    labels = map(candidate_label, columns.names)
    sources = [_Source(column, label) for column, label in enumerate(labels) if label]
    sources.sort(key=lambda source: source.label == "0")
    if not any(_has_text(columns, source) for source in sources):
        return []
    has_negatives = any(source.label == "0" for source in sources)
    has_lists = any(_is_list(_content(row, source.column)) for row in columns.body for source in sources)
    # Alone, a column of positives is the second of a plain pair, or holds parts of speech.
    return sources if has_negatives or (has_lists and not columns.named_sentences()) else []


def _listed_sources(columns: Columns) -> list[_Source]:
    """A column that is named like `passages`, with labels in a list beside it or in its own objects."""
    label_lists = [
        column
        for column, name in enumerate(columns.names)
        if names_label_list(name) and any(_is_list(_content(row, column)) for row in columns.body)
    ]
    label_column = label_lists[0] if len(label_lists) == 1 else None
    if label_column is None and any(map(names_plain_label, columns.names)):
        return []
    sources = [_Source(at, None, label_column) for at, name in enumerate(columns.names) if names_candidates(name)]
    sources = [source for source in sources if _has_text(columns, source)]
    return sources if len(sources) == 1 else []


def _has_text(columns: Columns, source: _Source) -> bool:
    """Whether there are candidates with a label, and they are not ids or counts."""
    return any(
        text and label and any(map(str.isalpha, text))
        for row in columns.body
        for text, label in _labelled_items(row, source)
    )


def _labelled_items(row: RawRow, source: _Source) -> list[tuple[Cell, Cell]]:
    content = _content(row, source.column)
    if source.label is not None:
        return [(to_cell(_text_of(item)), source.label) for item in _as_list(content)]
    if source.label_column is not None:
        texts, labels = list(map(_text_of, _as_list(content))), _as_list(_content(row, source.label_column))
    elif isinstance(content, Mapping):  # of lists, as in MS MARCO
        texts, labels = _as_list(_text_of(content)), _as_list(_label_of(content))
    else:
        texts, labels = list(map(_text_of, _as_list(content))), list(map(_label_of, _as_list(content)))
    if len(texts) != len(labels):
        return [(BadCell(f"holds {len(texts):,} texts for {len(labels):,} labels. Give each text one"), "")]
    return [(to_cell(text), to_cell(label)) for text, label in zip(texts, labels, strict=True)]


def _content(row: RawRow, column: int) -> Any:
    """A cell's text, or the list or the object that it holds."""
    cell = row.cells[column] if column < len(row.cells) else ""
    if isinstance(cell, BadCell):
        if cell == MISSING:
            return ""
        return cell if cell.content is None else cell.content
    try:
        if _WRITTEN_LIST.fullmatch(cell):
            return list(map(_literal, _STRING.findall(cell)))
        if _WRITTEN_OBJECTS.fullmatch(cell) or re.fullmatch(r"\[[-\d.]+(, ?[-\d.]+)*\]", cell):
            return _literal(cell)
    except (SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        return BadCell("holds a list that is neither valid JSON nor Python. Save the table as JSON Lines or Parquet")
    return cell


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return ast.literal_eval(text)


def _is_list(content: Any) -> bool:
    return hasattr(content, "__len__") and not isinstance(content, str | bytes | Mapping)


def _as_list(content: Any) -> list[Any]:
    if _is_list(content):
        return list(content)
    return [] if content in ("", None) else [content]


def _text_of(item: Any) -> Any:
    """An object's text is under `text`, or else under its only key of that kind. Its title is left out."""
    if not isinstance(item, Mapping):
        return item
    keys = ["text"] if "text" in item else [key for key in item if key != "title" and names_text(str(key))]
    return item[keys[0]] if len(keys) == 1 else BadCell("holds an object without a key 'text'. Give it one")


def _label_of(item: Any) -> Any:
    keys = [key for key in item if names_label_list(str(key))] if isinstance(item, Mapping) else []
    return item[keys[0]] if len(keys) == 1 else BadCell("holds a candidate without a key 'label'. Give it one")
