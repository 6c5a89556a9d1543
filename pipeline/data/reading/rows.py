"""What every format is turned into: numbered rows of text cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from .limits import MAX_ROW
from .log import ReadLog

HEAD_ROWS = 1000


class Row(NamedTuple):
    """Cells are stripped of outer spaces. One that holds neither text nor a number, such as a list, is None."""

    line: int
    cells: Sequence[str | None]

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
class Source:
    """An open file. A format that fixes the column names, or where the sentences are, says so here."""

    log: ReadLog
    rows: Iterator[Row]
    names: list[str] | None = None
    sentences: tuple[int, int] | None = None
    delimited: bool = False  # so a stray delimiter or line break can shift its cells


def peek_rows(rows: Iterator[Row]) -> tuple[list[Row], Iterator[Row]]:
    """The first rows that aren't blank, which every guess is based on, and all the rows again."""
    seen, size = [], 0
    for row in rows:
        seen.append(row)
        size += sum(map(len, row.filled))
        if len(seen) == HEAD_ROWS or size > MAX_ROW:
            break
    return [row for row in seen if not row.blank], chain(seen, rows)
