"""A list of texts to search: the lines of a file, a column of a table, or a program's own strings."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted

from .clues import is_numeric, names_text, words
from .columns import Column, Columns, Top, find_top
from .files import STDIN, open_table
from .options import ReadOptions
from .records import read_in_memory
from .table import MISSING, NOT_TEXT, NumberCell, ReadError, ReadLog, Row, Table, check_sentence, excerpt, to_cell

logger = logging.getLogger(__name__)

TextSource = str | os.PathLike[str] | Iterable[Any]

_GUESS = ReadOptions()
_DELIMITED, _JSON = {".csv", ".tsv"}, {".json", ".jsonl", ".ndjson"}
_NO_DELIMITER = "\0"  # no line of text holds a zero byte


@dataclass(frozen=True)
class Texts:
    """Texts, none of them blank, with their positions: the line or row in a file, or the index in a list.

    A text may be repeated, and each occurrence is an entry. `blanks` has the positions of the rows without a text.
    `ids` has each row's id by its position, if a column of ids was read.
    """

    texts: list[str]
    positions: list[int]
    blanks: list[int] = field(default_factory=list)
    ids: dict[int, str] | None = None

    def __len__(self) -> int:
        return len(self.texts)

    @cached_property
    def distinct(self) -> list[str]:
        """Each text once, in the order of their first occurrences."""
        return list(dict.fromkeys(self.texts))

    @cached_property
    def numbers(self) -> NDArray[np.int64]:
        """For each entry, the place of its text among the distinct ones."""
        places = {text: place for place, text in enumerate(self.distinct)}
        return np.array([places[text] for text in self.texts], np.int64)

    @cached_property
    def first_entries(self) -> NDArray[np.int64]:
        """For each distinct text, the first entry that has it."""
        return np.unique(self.numbers, return_index=True)[1]


class _Entry(NamedTuple):
    position: int
    text: str
    id: str = ""
    is_empty_line: bool = False


def read_texts(
    source: TextSource, column: str | None = None, options: ReadOptions = _GUESS, id_column: str | None = None
) -> Texts:
    """Read texts. Blank ones are skipped, with a warning.

    Args:
        source: A path, a data frame or an iterable of strings. A file has one text a line, unless it is a table by its
            format or its name, or a `column` is given.
        column: The name of a table's column, or its number from 1. A table of several columns needs it.
        options: How a table is written.
        id_column: Likewise the column of ids. In a table of two columns, the other then has the texts.
    """
    options = options.but(a_column=column, group_column=id_column)  # either name makes the top row a header
    if isinstance(source, str | os.PathLike):
        return _read_file(source, options)
    numbered: Iterable[_Entry]
    if is_list(source):
        if options.columns:
            raise UserError("A list of texts has no columns. Leave out `column` and `id_column`, or pass a data frame.")
        numbered = (_Entry(*each) for each in enumerate(checked_texts(source)))
    elif getattr(source, "empty", False):  # as a filter that matches nothing leaves a data frame
        numbered = []
    else:
        table = read_in_memory(source, options, ReadLog("texts", unit="row"))
        numbered = (_Entry(each.position - 1, each.text, each.id) for each in _column(table))
    return _without_blanks(numbered, options, ReadLog("texts", unit="position"))


def is_list(source: object) -> bool:
    """As opposed to a path or a table."""
    return not (isinstance(source, str | os.PathLike | Mapping) or hasattr(source, "columns"))


def checked_texts(texts: object, noun: str = "text") -> list[str]:
    """A program's strings, blank ones too."""
    if not isinstance(texts, Iterable) or isinstance(texts, bytes):
        raise UserError(f"Expected a list of strings, not {texts!r:.60}.")
    if hasattr(texts, "fillna"):  # a column of a data frame has NaN for a blank cell
        texts = list(cast(Any, texts).astype(object).fillna(""))
    return [checked_text(text, f"The {noun} at index {index}") for index, text in enumerate(texts)]


def checked_text(text: object, where: str) -> str:
    if not isinstance(text, str):
        raise UserError(f"{where} is {text!r:.60}, not a string. Convert it, or leave it out.")
    if to_cell(text) is NOT_TEXT:
        raise UserError(f"{where} holds bytes that are not text. Convert them to UTF-8.")
    check_sentence(text, where)
    return str(text)


def _read_file(file: str | os.PathLike[str], options: ReadOptions) -> Texts:
    path, column = Path(file), options.a_column
    if path != STDIN and not os.path.exists(file):  # noqa: PTH110  (it may be a long sentence)
        raise ReadError(f"{excerpt(os.fspath(file), 200)}: no such file. Name a file of texts, or pass a list of them.")
    if path != STDIN and path.is_dir() and not options.columns:
        raise ReadError(f"{path} is a folder. Name a file that has one text a line.")
    suffixes = set(map(str.lower, path.suffixes))
    if not options.delimiter and not options.columns and not suffixes & (_DELIMITED | _JSON):
        options = options.but(delimiter=_NO_DELIMITER, quotes=False)
    elif not options.delimiter and suffixes & _DELIMITED and _has_one_column(path, options):
        options = options.but(delimiter=_NO_DELIMITER)
    with open_table(path, options, one_array=not options.columns and ".json" in suffixes) as table:
        texts = _without_blanks(_column(table), options, table.log)
    if not texts:
        table.log.refuse("holds no texts.")
    if column is not None and all(map(is_numeric, texts.texts)):
        logger.warning(f"{table.log.name}: column {excerpt(column)} holds only numbers. Check --column.")
    return texts


def _has_one_column(path: Path, options: ReadOptions) -> bool:
    """By its header. A guess at the delimiter of such a file would pick some mark inside the texts."""
    with open_table(path, options) as table:
        first = next((row for row in table.rows if not row.blank), None)
    return first is not None and len(first.cells) == 1 and _is_name(first.text(0), options)


def _is_name(cell: str, options: ReadOptions) -> bool:
    if options.a_column and not options.a_column.isdecimal():
        return words(cell) == words(options.a_column)
    return names_text(cell) or bool(options.header)


def _without_blanks(numbered: Iterable[_Entry], options: ReadOptions, log: ReadLog) -> Texts:
    found, taken = Texts([], [], [], {} if options.group_column else None), set()
    for position, text, own_id, is_empty_line in numbered:
        if text.strip():
            found.texts.append(text)
            found.positions.append(position)
        else:
            log.tally("blank texts skipped", position)
            found.blanks.extend([] if is_empty_line else [position])
        if found.ids is not None and not is_empty_line:
            if not own_id or own_id in taken:
                log.tally("repeated ids" if own_id else "missing ids", position)
            found.ids[position] = own_id
            taken.add(own_id)
    log.warn()
    return found


def _column(table: Table) -> Iterator[_Entry]:
    """Each row's text in the column `a_column` or in the only one that there is, and its id in `group_column`."""
    columns, wanted, log = Columns(table, _find_top), table.options.a_column, table.log
    if table.options.columns and not (columns.body or columns.names):
        return
    width, ids = len(columns.all), columns.find(table.options.group_column) if table.options.group_column else None
    others = [column for column in columns.all if column is not ids] or columns.all
    if wanted is None and any(column.name or column.cells for column in others[1:]):
        choices = ", ".join(map(str, columns.all[:8]))
        log.refuse(f"has {width:,} columns: {choices}. Choose the one to search with --column.")
    column = columns.find(wanted) if wanted else others[0]
    is_regular = table.delimited and not (table.starts_with_sentences or columns.is_sts_benchmark)
    for row in columns.rows:
        if is_regular and not row.blank and (row.width > width or len(row.cells) <= column.index):
            problem = f"{counted(len(row.cells), 'field')} in a table of {counted(width, 'column')}"
            log.refuse(f"{problem}. Put double quotes around a field with the delimiter or a line break.", row.line)
        text = str(_read(column, row))
        check_sentence(text, log.place(row.line))
        yield _Entry(row.line, text, _id_text(_read(ids, row)) if ids else "", row.blank)


def _read(column: Column, row: Row) -> str:
    """A JSON object may leave out a key that it has no value for."""
    return "" if row.cell(column.index) is MISSING else column.read(row)


def _id_text(cell: str) -> str:
    """pandas turns a column of whole numbers into floats if one is missing."""
    return cell.removesuffix(".0") if isinstance(cell, NumberCell) else str(cell)


def _find_top(head: list[Row], table: Table) -> Top:
    options = table.options
    if table.delimited and options.delimiter == _NO_DELIMITER and options.quotes is False and not options.a_column:
        if len(head) > 1 and all("\t" in row.text(0) for row in head):
            table.log.remark("each line is read as one text, with its tabs; if this is a table, choose a --column")
        return Top(header=head[0] if options.header else None)
    if any(row.width != 1 for row in head):
        top = find_top(head, table)
        is_named = not top.header and any(map(names_text, head[0].filled))
        return Top(header=head[0], is_guess=True) if is_named else top
    header = head[0] if _is_name(head[0].text(0), options) else None
    return Top(header=header, is_guess=not (options.header or options.a_column))
