"""What every format is turned into: numbered lines of text, and then numbered rows of text cells."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, TypeVar

from mpsim.pipeline.core.decoding import MAX_LINE, NumberedLine, TextFile
from mpsim.pipeline.core.packing import MAX_EMPTY_LINES

from .cells import Cell
from .log import ReadLog

HEAD_LENGTH = 1000  # lines or rows
_Item = TypeVar("_Item")


class RawRow(NamedTuple):
    """A row of a file, as stripped cells."""

    line: int
    cells: Sequence[Cell]

    def text(self, column: int) -> str:
        return (self.cells[column] or "") if column < len(self.cells) else ""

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
class RowStream:
    """The rows of a file or a frame. A format that fixes the column names, or where the sentences are, says so."""

    log: ReadLog
    rows: Iterator[RawRow]
    names: list[str] | None = None
    made_up_names: range = range(0)  # the columns that their source gave no name, such as the items of tuples
    sentences: tuple[int, int] | None = None
    delimited: bool = False  # so a stray delimiter or line break can shift its cells
    classes: dict[str, list[str]] = field(default_factory=dict)  # the names that the file declares, by column


def read_lines(
    stream: io.BufferedIOBase, encoding: str | None, log: ReadLog, longest: int = MAX_LINE
) -> Iterator[NumberedLine]:
    text = TextFile(stream, log.name, encoding, longest, log.pipe)
    log.facts["encoding"] = text.encoding

    def lines() -> Iterator[NumberedLine]:
        filled = 0
        for number, line in text:
            if line.strip(" "):
                filled = number
            elif number - filled > MAX_EMPTY_LINES:
                log.refuse(f"over {MAX_EMPTY_LINES:,} empty lines in a row start here. Remove them.", filled + 1)
            # Files joined by `cat` keep their byte-order marks, and DOS ended files with Ctrl-Z.
            yield number, "" if line == "\x1a" else line.lstrip("\ufeff")

    return lines()


def peek_lines(lines: Iterator[NumberedLine], log: ReadLog) -> tuple[list[NumberedLine], Iterator[NumberedLine]]:
    """The first lines, and all the lines again."""

    def is_all_for_now(head: list[NumberedLine]) -> bool:
        return bool(log.pipe and log.pipe.has_paused_after(head[-1][0]) and any(text.strip() for _, text in head))

    return _peek(lines, lambda line: len(line[1]), is_all_for_now)


def peek_rows(
    stream: RowStream, has_data: Callable[[list[RawRow]], bool] = bool
) -> tuple[list[RawRow], Iterator[RawRow]]:
    """The first rows that aren't blank, which every guess is based on, and all the rows again.

    A pipe's pause ends them, once they pass `has_data`.
    """

    def is_all_for_now(head: list[RawRow]) -> bool:
        last_line = head[-1].line + stream.delimited * "".join(head[-1].filled).count("\n")
        if not (stream.log.pipe and stream.log.pipe.has_paused_after(last_line)):
            return False
        return has_data([row for row in head if not row.blank])

    head, rows = _peek(stream.rows, lambda row: sum(map(len, row.filled)), is_all_for_now)
    return [row for row in head if not row.blank], rows


def _peek(
    items: Iterator[_Item], characters: Callable[[_Item], int], is_all_for_now: Callable[[list[_Item]], bool]
) -> tuple[list[_Item], Iterator[_Item]]:
    head, size = [], 0
    for item in items:
        head.append(item)
        size += characters(item)
        if len(head) == HEAD_LENGTH or size > MAX_LINE or is_all_for_now(head):
            break
    return head, chain(head, items)
