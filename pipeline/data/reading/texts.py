"""A list of texts to search: the lines of a file, a column of a table, or a program's own strings."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import mode
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted

from .cells import NOT_TEXT, BadCell, text_cell
from .columns import Columns, is_sts_benchmark
from .formats import STDIN, open_rows
from .header import FirstRows, find_top
from .in_memory import read_in_memory
from .labels import is_numeric
from .log import ReadError, ReadLog, excerpt
from .names import names_text, words
from .options import ReadOptions
from .parsing import check_sentence
from .rows import RawRow, RowStream, peek_rows

logger = logging.getLogger(__name__)

TextSource = str | os.PathLike[str] | Iterable[Any]

_GUESS = ReadOptions()
_DELIMITED, _JSON = {".csv", ".tsv"}, {".json", ".jsonl", ".ndjson"}
_NO_DELIMITER = "\0"  # no line of text holds a zero byte


@dataclass(frozen=True)
class Texts:
    """Texts, none of them blank, with their positions: the line or row in a file, or the index in a list.

    A text may be repeated, and each occurrence is an entry.
    """

    texts: list[str]
    positions: list[int]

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


def read_texts(source: TextSource, column: str | None = None, options: ReadOptions = _GUESS) -> Texts:
    """Read a path, a data frame or an iterable of strings. Blank texts are skipped, with a warning.

    A file has one text a line, unless it is a table by its format or its name, or a `column` is given.
    """
    if isinstance(source, str | os.PathLike):
        return _read_file(source, column, options)
    if not is_list(source):
        if getattr(source, "empty", False):  # as a filter that matches nothing leaves a data frame
            return Texts([], [])
        options = options.model_copy(update={"a_column": column})
        stream, options = read_in_memory(source, None, options, ReadLog("texts", unit="row"))
        numbered = ((row - 1, text) for row, text in _column(stream, options))
        return _without_blanks(numbered, ReadLog("texts", unit="position"))
    if column is not None:
        raise UserError("A list of texts has no columns. Leave out `column`, or pass a data frame.")
    return _without_blanks(enumerate(checked_texts(source)), ReadLog("texts", unit="position"))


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
    if text_cell(text) is NOT_TEXT:
        raise UserError(f"{where} holds bytes that are not text. Convert them to UTF-8.")
    check_sentence(text, where)
    return str(text)


def _read_file(file: str | os.PathLike[str], column: str | None, options: ReadOptions) -> Texts:
    if (path := Path(file)) != STDIN and not os.path.exists(file):  # noqa: PTH110  (it may be a long sentence)
        raise ReadError(f"{excerpt(os.fspath(file), 200)}: no such file. Name a file of texts, or pass a list of them.")
    if path != STDIN and path.is_dir() and column is None:
        raise ReadError(f"{path} is a folder. Name a file that has one text a line.")
    suffixes, options = set(map(str.lower, path.suffixes)), options.model_copy(update={"a_column": column})
    if not options.delimiter:
        if column is None and not suffixes & (_DELIMITED | _JSON):
            options = options.model_copy(update={"delimiter": _NO_DELIMITER, "quotes": False})
        elif suffixes & _DELIMITED and _has_one_column(path, options):
            options = options.model_copy(update={"delimiter": _NO_DELIMITER})
    with open_rows(path, options, one_array=column is None and ".json" in suffixes) as stream:
        texts = _without_blanks(_column(stream, options), stream.log)
    if not texts:
        stream.log.refuse("holds no texts.")
    if column is not None and all(map(is_numeric, texts.texts)):
        logger.warning(f"{stream.log.name}: column {excerpt(column)} holds only numbers. Check --column.")
    return texts


def _has_one_column(path: Path, options: ReadOptions) -> bool:
    """By its header. A guess at the delimiter of such a file would pick some mark inside the texts."""
    with open_rows(path, options) as stream:
        first = next((row for row in stream.rows if not row.blank), None)
    return first is not None and len(first.cells) == 1 and _is_name(first.text(0), options)


def _is_name(cell: str, options: ReadOptions) -> bool:
    wanted = options.a_column
    return (
        words(cell) == words(wanted) if wanted and not wanted.isdecimal() else names_text(cell) or bool(options.header)
    )


def _without_blanks(numbered: Iterable[tuple[int, str]], log: ReadLog) -> Texts:
    found = Texts([], [])
    for position, text in numbered:
        if text.strip():
            found.texts.append(text)
            found.positions.append(position)
        else:
            log.tally("blank texts skipped", position)
    log.warn()
    return found


def _column(stream: RowStream, options: ReadOptions) -> Iterator[tuple[int, str]]:
    """Each row's number, and its text in the column `options.a_column` or in the only one that there is."""
    log = stream.log
    head, rows = peek_rows(stream)
    if not head and options.a_column:
        log.refuse("holds no texts.")
    top = _top(stream, head, options)
    names = stream.names or ([cell or "" for cell in top.header.cells] if top.header else [])
    widths = [len(row.cells) if stream.delimited else row.width for row in top.body] or [1]
    is_regular = stream.delimited and not (stream.sentences or is_sts_benchmark(top.body))
    columns = Columns(names, top.body, len(names) or (mode if is_regular else max)(widths), options, log)
    column = columns.given(options.a_column) or 0
    if options.a_column is None and columns.width > 1:
        choices = ", ".join(map(columns.describe, range(min(columns.width, 8))))
        log.refuse(
            f"has {columns.width:,} columns: {choices}. Choose the one to search with --column.", option="column"
        )
    top_line = max((row.line for row in (*top.titles, top.header) if row), default=0)
    for row in (row for row in rows if row.line > top_line):
        if is_regular and not row.blank and (row.width > columns.width or len(row.cells) <= column):
            problem = f"{counted(len(row.cells), 'field')} in a table of {counted(columns.width, 'column')}"
            log.refuse(f"{problem}. Put double quotes around a field with the delimiter or a line break.", row.line)
        if column < len(row.cells) and isinstance(cell := row.cells[column], BadCell):
            columns.refuse_cell(cell, row, column)
        check_sentence(row.text(column), f"{log.name}, {log.unit} {row.line}")
        yield row.line, str(row.text(column))


def _top(stream: RowStream, head: list[RawRow], options: ReadOptions) -> FirstRows:
    log = stream.log
    if stream.names or stream.sentences or not head:
        return FirstRows([], None, head)
    if stream.delimited and options.delimiter == _NO_DELIMITER and options.quotes is False and not options.a_column:
        if len(head) > 1 and all("\t" in row.text(0) for row in head):
            log.remark("each line is read as one text, with its tabs; if this is a table, choose a --column")
        has_header = bool(options.header)
    elif all(row.width == 1 for row in head):
        has_header = options.header is not False and _is_name(head[0].text(0), options)
        if has_header and not (options.header or options.a_column):
            log.remark(f"took {log.unit} {head[0].line} for a header; if it is a text, pass --no-header")
    else:
        top = find_top(head, options, log)
        for row in top.titles:
            log.remark(f"{log.unit} {row.line} skipped as a title: {excerpt(' '.join(row.filled))}")
        return top
    return FirstRows([], head[0], head[1:]) if has_header else FirstRows([], None, head)
