"""Pairs that a program holds: a data frame, a mapping of columns, or an iterable of tuples or mappings."""

import math
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np

from mpsim.pipeline.core.text import counted

from .cells import LIST, NOT_TEXT, BadCell, Cell, NumberCell, inner_columns, inner_value, object_cell, text_cell
from .log import ReadLog
from .options import ReadOptions
from .rows import RawRow, RowStream

Labels = Iterable[Any] | str | int  # one for each row, or the name of their column
_Column = tuple[Hashable, list[Any]]  # its name and its values

_EXAMPLE = "as in [('A cat sits.', 'A cat rests.')]"


def read_in_memory(
    source: Iterable[Any], labels: Labels | None, options: ReadOptions, log: ReadLog
) -> tuple[RowStream, ReadOptions]:
    """The rows, with `labels` as one more column, and the options with the columns that are thereby known."""
    if options.gold:
        log.refuse("a gold file labels only a file of pairs. Pass the labels as `labels`.", option="gold")
    if labels is not None and options.label_column:
        log.refuse("both `labels` and `label_column` are given. Leave one out.")
    columns, known = _columns(source, options, log, with_labels=labels is None)
    known |= options.columns
    if isinstance(labels, str | int):
        known["label_column"] = str(labels)
    by_name = {str(name): values for name, values in columns}
    for name, rest in inner_columns(by_name, options.model_copy(update=known)):
        columns.append((f"{name}.{rest}", [inner_value(value, rest) for value in by_name[name]]))
    # Elsewhere a number counts columns from 1, but where it is a column's name, that is what a program means by it.
    places = {str(name): str(place) for place, (name, _) in enumerate(columns, 1) if str(name).isdecimal()}
    known = {option: places.get(column, column) for option, column in known.items()}
    if not isinstance(labels, str | int | None):
        values, count = _values(labels, "`labels`", log), len(columns[0][1])
        if len(values) != count:
            log.refuse(f"{counted(count, 'pair')} but {counted(len(values), 'label')}. Give each pair one label.")
        columns.append(("labels", values))
        known["label_column"] = str(len(columns))

    def rows() -> Iterator[RawRow]:
        for number, row in enumerate(zip(*(values for _, values in columns), strict=True), 1):
            if number > options.skip_rows:
                yield RawRow(number, [_cell(value) for value in row])

    return RowStream(log, rows(), names=[str(name) for name, _ in columns]), options.model_copy(update=known)


def _columns(
    source: Any, options: ReadOptions, log: ReadLog, *, with_labels: bool
) -> tuple[list[_Column], dict[str, str]]:
    """One or more columns of one length, and the column options that the form of the source settles."""
    pandas = sys.modules.get("pandas")  # a program that has not imported it holds no frame
    known: dict[str, str] = {}
    if isinstance(source, Mapping) or (pandas and isinstance(source, pandas.DataFrame)):
        log.facts["format"] = "mapping of columns" if isinstance(source, Mapping) else "data frame"
        columns = [(name, _values(column, f"the column {name!r}", log)) for name, column in source.items()]
    elif hasattr(source, "columns"):
        log.refuse(f"this {type(source).__name__} is not a pandas frame. Convert it, as its to_pandas() does.")
    else:
        rows = _items(source, "a path, a data frame or a list of pairs", log)
        rows = [row._asdict() if hasattr(row, "_asdict") else row for row in rows]
        if all(isinstance(row, Mapping) for row in rows):
            log.facts["format"] = "mappings"
            keys = dict.fromkeys(key for row in rows for key in row)
            columns = [(key, [row.get(key) for row in rows]) for key in keys]
        else:
            log.facts["format"] = "tuples"
            columns = _tuple_columns(rows, options.group_column, log, with_labels=with_labels)
            known = {f"{name}_column": str(name) for name, _ in columns}
    if len({len(values) for _, values in columns}) > 1:
        lengths = ", ".join(f"{name!r} has {len(values):,}" for name, values in columns)
        log.refuse(f"the columns differ in length: {lengths}.")
    if not (columns and columns[0][1]):
        log.refuse("holds no pairs.")
    return columns, known


def _tuple_columns(rows: list[Any], group_column: str | None, log: ReadLog, *, with_labels: bool) -> list[_Column]:
    """Rows are (a, b) or (a, b, label), with a group's id as one more item if `group_column` gives its place."""
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping) or not _is_ordered(row):
            problem = f"expected (a, b) or (a, b, label), not {row!r:.60}"
            log.refuse(f"{problem}. Even a single pair goes in a list, {_EXAMPLE}.", number)
    tuples = list(map(list, rows))
    names, width = ["a", "b", "label"][: 2 + with_labels], len(tuples[0])
    if width == len(names) + 1 and group_column and group_column in map(str, range(1, width + 1)):
        names.insert(int(group_column) - 1, "group")
    for number, items in enumerate(tuples, 1):
        if len(items) != width or not 2 <= width <= max(3, len(names)):
            problem = f"{counted(len(items), 'item')}, but every row must be (a, b), or every row (a, b, label)"
            remedy = "For two lists of sentences, pass zip(first, second)"
            log.refuse(f"{problem}. {remedy}; for the id of a group, give its place as `group_column`.", number)
    if width > len(names):
        log.refuse("its rows are (a, b, label), and `labels` is given too. Leave one out.")
    return list(zip(names, map(list, zip(*tuples, strict=True)), strict=False))


def _values(column: Any, what: str, log: ReadLog) -> list[Any]:
    """By position, whatever the index. NumPy's own scalars are kept, so that a 32-bit 4.4 is written as 4.4."""
    if hasattr(column, "__array__"):
        column = np.asarray(column)
        if column.shape[1:] == (1,):
            column = column[:, 0]
    expected = f"{what} to hold a value for each pair, as a list does"
    if isinstance(column, Mapping):
        log.refuse(f"expected {expected}, not a mapping.")
    return _items(column, expected, log)


def _items(values: Any, expected: str, log: ReadLog) -> list[Any]:
    if not _is_ordered(values):
        log.refuse(f"expected {expected}, not the {type(values).__name__} {values!r:.60}.")
    return list(values)


def _is_ordered(values: Any) -> bool:
    """Whether this yields several values in an order that repeats. A string yields only its characters."""
    return np.iterable(values) and not isinstance(values, str | bytes | set | frozenset)


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return text_cell(value)
    pandas = sys.modules.get("pandas")
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    if value is None or is_nan or (pandas and value is pandas.NA):
        return ""
    if isinstance(value, Number | np.bool_):
        return NumberCell(value)
    if isinstance(value, Mapping):
        return object_cell(value)
    if isinstance(value, BadCell):
        return value
    return LIST if isinstance(value, list | tuple | np.ndarray) else NOT_TEXT
