"""A cell of a row: its text, or what it holds instead."""

import math
import re
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from numbers import Number
from typing import Any, Literal

import numpy as np

from mpsim.pipeline.core.decoding import MAX_LINE

from .options import ReadOptions

_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


class NumberCell(str):
    """A cell that a program gave as a number or a truth value. It may be a label, but not a sentence."""


@dataclass(frozen=True)
class BadCell:
    """A cell that can be neither a sentence nor a label. It does no harm in a column that is not used."""

    problem: str
    keys: tuple[str, ...] = ()  # of an object
    content: Any = field(default=None, compare=False)  # the list or the object, which may hold candidates

    def __bool__(self) -> Literal[False]:
        return False


Cell = str | BadCell

MISSING = BadCell("is missing. Mend it, or delete the row")
NOT_TEXT = BadCell("holds neither text nor a number. Mend it, or delete the row")
TOO_LONG = BadCell(f"holds a cell past the limit of {MAX_LINE:,} characters. Shorten it")
LIST = BadCell("holds a list. Give each pair a row of its own, and each sentence as one string")


def text_cell(text: str) -> Cell:
    return NOT_TEXT if _HALF_A_CHARACTER.search(text) else text.strip()


def object_cell(content: Mapping[Any, Any]) -> BadCell:
    return BadCell("holds an object", tuple(map(str, content)), content) if content else NOT_TEXT


def to_cell(value: Any) -> Cell:
    """Any value that a program may hold."""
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
    return replace(LIST, content=value) if isinstance(value, list | tuple | np.ndarray) else NOT_TEXT


def inner_columns(names: Collection[str], options: ReadOptions) -> list[tuple[str, str]]:
    """The options that reach into a column of objects, as `labels.score` does: each one's column, and the rest."""
    remembered = [name for each in options.remembered for name in each.columns.values()]
    given = dict.fromkeys([*options.columns.values(), *remembered])
    return [
        (name, dotted.removeprefix(f"{name}."))
        for dotted in given
        if dotted not in names
        for name in [name for name in names if dotted.startswith(f"{name}.")][:1]
    ]


def inner_value(value: Any, dotted: str) -> Any:
    """What an object holds under a key such as `gold.score`, or a `BadCell`."""
    if not isinstance(value, Mapping):
        return None if value is None else MISSING
    if dotted in value:
        return value[dotted]
    key, dot, rest = dotted.partition(".")
    if dot and key in value:
        return inner_value(value[key], rest)
    return BadCell(f"is missing: the object there has the keys {list(value)!r:.100}. Name one of them")
