"""Pairs that a program holds: a data frame, a mapping of columns, or an iterable of tuples or mappings."""

import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from mpsim.pipeline.core.text import counted

from .cells import inner_columns, inner_value, to_cell
from .log import ReadLog
from .options import ReadOptions
from .rows import RawRow, RowStream

Labels = Iterable[Any] | str | int  # one for each row, or the name of their column
_Column = tuple[Hashable, list[Any]]  # its name and its values

_EXAMPLE = "as in [('A cat sits.', 'A cat rests.')]"


def read_in_memory(
    source: Iterable[Any],
    labels: Labels | None,
    options: ReadOptions,
    log: ReadLog,
    groups: Labels | None = None,
) -> tuple[RowStream, ReadOptions]:
    """The rows, with `labels` and `groups` as more columns, and the options with the columns that are thereby known."""
    if options.gold:
        log.refuse("a gold file labels only a file of pairs. Pass the labels as `labels`.", option="gold")
    apart = given_apart(labels, groups, options, log)
    columns, known = _columns(source, options, log, with_labels=labels is None)
    are_tuples = bool(known)
    known |= options.columns
    known |= {f"{noun}_column": str(name) for noun, name in apart.items() if isinstance(name, str | int)}
    by_name = {str(name): values for name, values in columns}
    for name, rest in inner_columns(by_name, options.model_copy(update=known)):
        columns.append((f"{name}.{rest}", [inner_value(value, rest) for value in by_name[name]]))
    named_count = 0 if are_tuples else len(columns)
    # Elsewhere a number counts columns from 1, but where it is a column's name, that is what a program means by it.
    places = {str(name): str(place) for place, (name, _) in enumerate(columns, 1) if str(name).isdecimal()}
    known = {option: places.get(column, column) for option, column in known.items()}
    for noun, given in apart.items():
        if isinstance(given, str | int):
            continue
        columns.append((f"{noun}s", one_for_each(given, noun, len(columns[0][1]), log)))
        known[f"{noun}_column"] = str(len(columns))

    def rows() -> Iterator[RawRow]:
        for number, row in enumerate(zip(*(values for _, values in columns), strict=True), 1):
            if number > options.skip_rows:
                yield RawRow(number, list(map(to_cell, row)))

    names = [str(name) for name, _ in columns]
    stream = RowStream(log, rows(), names=names, made_up_names=range(named_count, len(names)))
    return stream, options.model_copy(update=known)


def given_apart(labels: Labels | None, groups: Labels | None, options: ReadOptions, log: ReadLog) -> dict[str, Labels]:
    """Those of `labels` and `groups` that are given, as "label" and "group"."""
    apart = {noun: values for noun, values in {"label": labels, "group": groups}.items() if values is not None}
    for noun in apart:
        if f"{noun}_column" in options.columns:
            log.refuse(f"both `{noun}s` and `{noun}_column` are given. Leave one out.")
    return apart


def one_for_each(given: Labels, noun: str, count: int, log: ReadLog) -> list[Any]:
    """The labels or groups that were given apart for `count` pairs."""
    values = _values(given, f"`{noun}s`", log)
    if len(values) != count:
        log.refuse(f"{counted(count, 'pair')} but {counted(len(values), noun)}. Give each pair one {noun}.")
    return values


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
