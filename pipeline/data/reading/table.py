"""What every source is turned into: numbered rows of text cells, and a log of how they were read."""

import logging
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from numbers import Number
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar

import numpy as np

from mpsim.pipeline.core.decoding import MAX_LINE, NumberedLine, Pipe
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import truncated

from .options import ReadOptions

logger = logging.getLogger(__name__)

HEAD_LENGTH = 1000  # the lines or rows that every guess is based on
MAX_SENTENCE = 10_000  # characters, far above any real sentence
_PLACES_SHOWN = 5
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
_Item = TypeVar("_Item")


class ReadError(UserError):
    """Pairs or texts can't be read."""

    @property
    def option(self) -> str | None:
        """The first field of `ReadOptions` whose flag the message suggests."""
        names = (flag.replace("-", "_") for flag in re.findall(r" --(?:no-)?([a-z-]+)", str(self)))
        return next((name for name in names if name in ReadOptions.model_fields), None)


@dataclass
class ReadLog:
    """How one source was read: `facts` are the decisions, such as its encoding, and the rest is warnings."""

    name: str
    unit: str = "line"
    facts: dict[str, str] = field(default_factory=dict)
    pipe: Pipe | None = None  # if its lines are answered as they arrive, so that no guess may wait for more
    _remarks: list[str] = field(default_factory=list)
    _tallies: dict[str, tuple[int, list[int]]] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        return f"{self.name}: " + "; ".join(f"{key}: {value}" for key, value in self.facts.items()) + "."

    def remark(self, note: str) -> None:
        self._remarks.append(note)

    def tally(self, event: str, line: int) -> None:
        """Count something that may happen on any number of lines, in constant memory."""
        count, first = self._tallies.get(event, (0, []))
        self._tallies[event] = count + 1, [*first, line][:_PLACES_SHOWN]

    def warn(self) -> None:
        """Log the remarks and the counts, once the whole source has been read."""
        for note in self._remarks:
            logger.warning(f"{self.name}: {note}.")
        for event, (count, first) in self._tallies.items():
            places = ", ".join(map(str, first)) + (", ..." if count > len(first) else "")
            logger.warning(f"{self.name}: {event}: {count:,} ({self.unit}{'s' * (count > 1)} {places}).")

    def place(self, line: int | None) -> str:
        return self.name if line is None else f"{self.name}, {self.unit} {line}"

    def refuse(self, problem: str, line: int | None = None) -> NoReturn:
        raise ReadError(f"{self.place(line)}: {problem}") from None


def excerpt(text: str, length: int = 40) -> str:
    """The start of a user's text, safe to print inside a message."""
    return repr(truncated(text, length))


def check_sentence(text: str, where: str) -> None:
    if len(text) > MAX_SENTENCE:
        raise UserError(
            f"{where}: a sentence of {len(text):,} characters is past the limit of {MAX_SENTENCE:,}. "
            "Shorten it, or split it into sentences."
        )


class NumberCell(str):
    """A cell that a program gave as a number or a truth value. It may be a label, but not a sentence."""


@dataclass(frozen=True, eq=False)
class BadCell:
    """A cell that can be neither a sentence nor a label. It does no harm in a column that is not used."""

    problem: str
    content: Any = None  # its list or its object, which may hold candidates

    def __bool__(self) -> Literal[False]:
        return False


Cell = str | BadCell

MISSING = BadCell("is missing. Mend it, or delete the row")
NOT_TEXT = BadCell("holds neither text nor a number. Mend it, or delete the row")


def to_cell(value: Any) -> Cell:
    """The cell for any value that a program or a file may hold."""
    if isinstance(value, str):
        return value.strip() if value.isascii() or not _HALF_A_CHARACTER.search(value) else NOT_TEXT
    pandas = sys.modules.get("pandas")
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    if value is None or is_nan or (pandas and value is pandas.NA):
        return ""
    if isinstance(value, Number | np.bool_):
        return NumberCell(value)
    if isinstance(value, Mapping):
        return BadCell("holds an object", value)
    if isinstance(value, list | tuple | np.ndarray):
        return BadCell("holds a list. Give each pair a row of its own, and each sentence as one string", value)
    return value if isinstance(value, BadCell) else NOT_TEXT


class Row(NamedTuple):
    """A row of stripped cells, with its line or its place in the source."""

    line: int
    cells: Sequence[Cell]

    def cell(self, column: int) -> Cell:
        return self.cells[column] if column < len(self.cells) else ""

    def text(self, column: int) -> str:
        return self.cell(column) or ""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def blank(self) -> bool:
        return self.cells.count("") == len(self.cells)

    @property
    def width(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        return max((column + 1 for column, cell in enumerate(self.cells) if cell), default=0)


@dataclass
class Table:
    """The rows of a source, to iterate once, and what its format says about them."""

    rows: Iterator[Row]
    options: ReadOptions
    log: ReadLog
    names: Sequence[str] = ()  # of the columns, where they are no row of the table
    made_up_names: bool = False  # as for the items of tuples
    starts_with_sentences: bool = False  # and has no header, and its labels in another file
    delimited: bool = False  # so a stray delimiter or line break can shift its cells
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the names that the file declares, by column


def peek_lines(lines: Iterator[NumberedLine], log: ReadLog) -> tuple[list[NumberedLine], Iterator[NumberedLine]]:
    """The first lines, and all the lines again."""

    def is_all_for_now(head: list[NumberedLine]) -> bool:
        return bool(log.pipe and log.pipe.has_paused_after(head[-1][0]) and any(text.strip() for _, text in head))

    head = take_head(lines, lambda line: len(line[1]), is_all_for_now)
    return head, chain(head, lines)


def take_head(
    items: Iterable[_Item], characters: Callable[[_Item], int], is_all_for_now: Callable[[list[_Item]], bool]
) -> list[_Item]:
    """The first lines or rows: fewer if they are huge, or if a pipe has no more to give."""
    head, size = [], 0
    for item in items:
        head.append(item)
        size += characters(item)
        if len(head) == HEAD_LENGTH or size > MAX_LINE or is_all_for_now(head):
            break
    return head
