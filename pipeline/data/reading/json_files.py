"""JSON Lines, and JSON arrays: an object or a list for each pair, or a string for each text."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from mpsim.pipeline.core.decoding import NumberedLine

from .cells import MISSING, Cell, inner_columns, inner_value, to_cell
from .log import ReadLog
from .options import ReadOptions
from .rows import HEAD_LENGTH, RawRow, RowStream, peek_lines

_LINES_START = re.compile(r'\s*(\{\s*("[^"]*"\s*:|$)|\[\s*"[^\t]*\]\s*$)')
_ARRAY_START = re.compile(r'\s*\[(\s*[{[]\s*"|\s*\[[\d.\s-]+,|[ \t]*[\r\n]|[\s[]{8}|\s*\]\s*$)')
# Numbers stay as they were written, so that the sentence 1.50 is not changed to 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)

_Item = tuple[int, Any]  # its line or its place in the array, and its value


def is_json_lines(head: list[NumberedLine]) -> bool:
    return bool(_LINES_START.match(next((text for _, text in head if text.strip()), "")))


def is_json_array(start: str) -> bool:
    return bool(_ARRAY_START.match(start))


def read_json_lines(lines: Iterator[NumberedLine], options: ReadOptions, log: ReadLog) -> RowStream:
    def items(lines: Iterable[NumberedLine]) -> Iterator[_Item]:
        return ((number, _decode(text, number, log) if text.strip() else None) for number, text in lines)

    head, lines = peek_lines(lines, log)
    return _rows(items(head), items(lines), options, log)


def read_json_array(lines: Iterator[NumberedLine], options: ReadOptions, log: ReadLog) -> RowStream:
    items = list(enumerate(_decode("\n".join(text for _, text in lines), None, log), 1))
    log.unit = "item"
    return _rows(items[:HEAD_LENGTH], items, options, log)


def _rows(head: Iterable[_Item], items: Iterable[_Item], options: ReadOptions, log: ReadLog) -> RowStream:
    first = [value for _, value in head if value is not None]
    if first and all(isinstance(value, str) for value in first):
        texts = (RawRow(number, [] if value is None else [_cell(value)]) for number, value in items)
        return RowStream(log, texts, names=["text"])
    keys = list(dict.fromkeys(key for value in first if isinstance(value, dict) for key in value))
    inner = inner_columns(keys, options)

    def rows() -> Iterator[RawRow]:
        for number, value in items:
            if value is None:
                values = []
            elif keys and isinstance(value, dict):
                values = [value.get(key, MISSING) for key in keys]
                values += [inner_value(value.get(key, MISSING), rest) for key, rest in inner]
            elif not keys and isinstance(value, list):
                values = value
            else:
                log.refuse('expected an object such as {"a": "...", "b": "...", "label": 1}.', number)
            yield RawRow(number, list(map(_cell, values)))

    return RowStream(log, rows(), names=[*keys, *map(".".join, inner)] or None)


def _decode(text: str, line: int | None, log: ReadLog) -> Any:
    """The value on one `line`, or that of a whole file."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        found = text[error.pos : error.pos + 20].partition("\n")[0]
        problem = f"{error.msg.removesuffix(' at')} at character {error.colno}" + f" ({found!r})" * bool(found)
        if re.match("[\u2018-\u201f]", found):
            remedy = "Retype the curly quotes as straight ones"
        else:
            remedy = "JSON Lines has one whole object on each line" if line else "Mend it"
        log.refuse(f"not valid JSON: {problem}. {remedy}.", line or error.lineno)
    except RecursionError:
        log.refuse("nested too deeply. Keep the sentences and the label near the top level.", line)


def _cell(value: Any) -> Cell:
    """The decoder leaves numbers as text, and so are `true` and `false` here."""
    return str(value) if isinstance(value, bool) else to_cell(value)
