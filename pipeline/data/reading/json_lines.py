"""JSON Lines: an object, or a list, on each line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from mpsim.pipeline.core.decoding import NumberedLine

from .log import ReadLog
from .rows import RawRow, RowStream, peek_lines, text_cell

_START = re.compile(r'\s*(\{\s*("[^"]*"\s*:|$)|\[\s*("[^\t]*\]\s*$|\{\s*"|\{?\s*$))')
_ARRAY = re.compile(r"\s*\[\s*[{[]")
# Numbers stay as they were written, so that the sentence 1.50 is not changed to 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def looks_like_json(head: list[NumberedLine]) -> bool:
    return bool(_START.match(next((text for _, text in head if text.strip()), "")))


def read_json_lines(lines: Iterator[NumberedLine], log: ReadLog) -> RowStream:
    head, lines = peek_lines(lines)
    if _ARRAY.match("".join(text for _, text in head[:5])):
        log.refuse("one JSON array, not JSON Lines. Put each object on its own line, as `jq -c '.[]'` does.")
    objects = (value for line in head if isinstance(value := _parse(line, log), dict))
    keys = list(dict.fromkeys(key for value in objects for key in value))

    def rows() -> Iterator[RawRow]:
        for line in lines:
            value = _parse(line, log)
            if value is None:
                yield RawRow(line[0], [])
            elif keys and isinstance(value, dict):
                yield RawRow(line[0], [_cell(value[key]) if key in value else None for key in keys])
            elif not keys and isinstance(value, list):
                yield RawRow(line[0], [_cell(item) for item in value])
            else:
                log.refuse('expected an object such as {"a": "...", "b": "...", "label": 1}.', line[0])

    return RowStream(log, rows(), names=keys or None)


def _parse(line: NumberedLine, log: ReadLog) -> Any:
    number, text = line
    try:
        return _DECODER.decode(text) if text.strip() else None
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at character {error.colno}"
        log.refuse(f"not valid JSON: {problem}. JSON Lines has one whole object on each line.", number)
    except RecursionError:
        log.refuse("nested too deeply. Keep the sentences and the label at the top level.", number)


def _cell(value: Any) -> str | None:
    if isinstance(value, str):
        return text_cell(value)
    if isinstance(value, bool):
        return str(value)
    return "" if value is None else None
