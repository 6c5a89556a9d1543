"""Tables of typed values: JSON, data frames, and a program's own mappings and tuples."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from mpsim.pipeline.core.decoding import NumberedLine
from mpsim.pipeline.core.text import counted

from .options import COLUMN_OPTIONS, ReadOptions
from .table import HEAD_LENGTH, MISSING, BadCell, ReadLog, Row, Table, peek_lines, to_cell

# Numbers stay as they were written, so that the sentence 1.50 is not changed to 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)

_Item = tuple[int, Any]  # its line or its place from 1, and its value


def table_of(rows: Iterable[_Item], names: Sequence[str], options: ReadOptions, log: ReadLog) -> Table:
    """A table of these rows of values, with one more column for each key of an object that an option names."""
    inner = inner_columns(names, options)

    def cells(values: Sequence[Any]) -> list[Any]:
        if inner and values:
            values = [*values, *(_inner_value(values[column], key) for column, key in inner.values())]
        return list(map(to_cell, values))

    return Table((Row(line, cells(values)) for line, values in rows), options, log, [*names, *inner])


def inner_columns(names: Sequence[str], options: ReadOptions) -> dict[str, tuple[int, str]]:
    """For each name in the options that reaches into objects, as `labels.score` does: its column, and the key."""
    wanted = [getattr(each, option) for each in (options, *options.remembered) for option in COLUMN_OPTIONS]
    return {
        dotted: (column, dotted.removeprefix(f"{name}."))
        for dotted in wanted
        for column, name in enumerate(names)
        if dotted and dotted not in names and dotted.startswith(f"{name}.")
    }


def _inner_value(value: Any, dotted: str) -> Any:
    if not isinstance(value, Mapping):
        return None if value is None else MISSING
    if dotted in value:
        return value[dotted]
    key, _, rest = dotted.partition(".")
    if key in value:
        return _inner_value(value[key], rest)
    return BadCell(f"is missing: the object there has the keys {list(value)!r:.100}. Name one of them")


def read_json_lines(lines: Iterator[NumberedLine], options: ReadOptions, log: ReadLog) -> Table:
    def items(lines: Iterable[NumberedLine]) -> Iterator[_Item]:
        return ((number, _decode(text, number, log) if text.strip() else None) for number, text in lines)

    head, lines = peek_lines(lines, log)
    return _json_table(items(head), items(lines), options, log)


def read_json_array(lines: Iterator[NumberedLine], options: ReadOptions, log: ReadLog) -> Table:
    items = list(enumerate(_decode("\n".join(text for _, text in lines), None, log), 1))
    log.unit = "item"
    return _json_table(items[:HEAD_LENGTH], items, options, log)


def _json_table(head: Iterable[_Item], items: Iterable[_Item], options: ReadOptions, log: ReadLog) -> Table:
    """The items are all objects, all lists or all strings."""
    first = [value for _, value in head if value is not None]
    are_texts = bool(first) and all(isinstance(value, str) for value in first)
    keys = list(dict.fromkeys(key for value in first if isinstance(value, dict) for key in value))

    def values(line: int, item: Any) -> list[Any]:
        if item is None:
            return []
        if are_texts:
            return [item]
        if not isinstance(item, dict if keys else list):
            log.refuse('expected an object such as {"a": "...", "b": "...", "label": 1}.', line)
        return [item.get(key, MISSING) for key in keys] if isinstance(item, dict) else item

    return table_of(((line, values(line, item)) for line, item in items), ["text"] if are_texts else keys, options, log)


def _decode(text: str, line: int | None, log: ReadLog) -> Any:
    """The value on one `line`, or that of a whole file."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        found = text[error.pos : error.pos + 20].partition("\n")[0]
        problem = f"{error.msg.removesuffix(' at')} at character {error.colno}" + f" ({found!r})" * bool(found)
        remedy = "JSON Lines has one whole object on each line" if line else "Mend it"
        if re.match("[\u2018-\u201f]", found):
            remedy = "Retype the curly quotes as straight ones"
        log.refuse(f"not valid JSON: {problem}. {remedy}.", line or error.lineno)
    except RecursionError:
        log.refuse("nested too deeply. Keep the sentences and the label near the top level.", line)


def read_in_memory(source: Any, options: ReadOptions, log: ReadLog, *, labels_apart: bool = False) -> Table:
    """The table of a data frame, a mapping of columns, or an iterable of mappings or tuples."""
    if options.gold:
        log.refuse("a gold file labels only a file of pairs. Pass the labels as `labels`.")
    pandas = sys.modules.get("pandas")  # a program that has not imported it holds no frame
    if isinstance(source, Mapping) or (pandas and isinstance(source, pandas.DataFrame)):
        log.facts["format"] = "mapping of columns" if isinstance(source, Mapping) else "data frame"
        columns = [(name, column_values(column, f"the column {name!r}", log)) for name, column in source.items()]
        if len({len(values) for _, values in columns}) > 1:
            lengths = ", ".join(f"{name!r} has {len(values):,}" for name, values in columns)
            log.refuse(f"the columns differ in length: {lengths}.")
        return _memory_table(zip(*(values for _, values in columns), strict=True), source.keys(), options, log)
    if hasattr(source, "columns"):
        log.refuse(f"this {type(source).__name__} is not a pandas frame. Convert it, as its to_pandas() does.")
    rows = _items(source, "a path, a data frame or a list of pairs", log)
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in rows]
    if not all(isinstance(row, Mapping) for row in rows):
        return _read_tuples(rows, options, log, labels_apart)
    log.facts["format"] = "mappings"
    keys = dict.fromkeys(key for row in rows for key in row)
    return _memory_table(([row.get(key) for key in keys] for row in rows), keys, options, log)


def _memory_table(rows: Iterable[Sequence[Any]], keys: Iterable[Any], options: ReadOptions, log: ReadLog) -> Table:
    names = list(map(str, keys))
    # Elsewhere a number counts columns from 1, but where it is a column's name, that is what a program means by it.
    places = {name: str(place) for place, name in enumerate(names, 1) if name.isdecimal()}
    options = options.but(**{option: places.get(name, name) for option, name in options.columns.items()})
    return table_of(islice(enumerate(rows, 1), options.skip_rows, None), names, options, log)


def _read_tuples(rows: list[Any], options: ReadOptions, log: ReadLog, labels_apart: bool) -> Table:
    """Rows are (a, b) or (a, b, label), with a group's id as one more item if `group_column` gives its place."""
    log.facts["format"] = "tuples"
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping) or not _is_ordered(row):
            remedy = "Even a single pair goes in a list, as in [('A cat sits.', 'A cat rests.')]"
            log.refuse(f"expected (a, b) or (a, b, label), not {row!r:.60}. {remedy}.", number)
    rows = list(map(list, rows))
    names, width = ["a", "b"] if labels_apart else ["a", "b", "label"], len(rows[0])
    place = options.group_column or ""
    if width == len(names) + 1 and place.isdecimal():
        names.insert(int(place) - 1, "group")
    for number, row in enumerate(rows, 1):
        if len(row) != width or not 2 <= width <= max(3, len(names)):
            problem = f"{counted(len(row), 'item')}, but every row must be (a, b), or every row (a, b, label)"
            remedy = "For two lists of sentences, pass zip(first, second)"
            log.refuse(f"{problem}. {remedy}; for the id of a group, give its place as `group_column`.", number)
    if width > len(names):
        log.refuse("its rows are (a, b, label), and `labels` is given too. Leave one out.")
    known = {f"{name}_column": name for name in names[:width]} | options.columns
    return replace(_memory_table(rows, names[:width], options.but(**known), log), made_up_names=True)


def column_values(column: Any, what: str, log: ReadLog) -> list[Any]:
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
