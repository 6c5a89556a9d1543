"""A further column of a file of pairs, such as a topic or a year."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .clues import is_missing_mark, is_numeric
from .columns import Columns, find_top
from .files import open_table
from .labels import LabelColumn
from .options import ReadOptions
from .table import ReadError, ReadLog


def read_column(path: Path, options: ReadOptions, name: str) -> dict[int, str]:
    """A column's cells, by the lines that a `Reading` has. One that holds neither text nor a number is empty.

    Args:
        path: A file of pairs.
        options: How it is written.
        name: The column's name, or its number from 1.
    """
    # Only a column that an option names is taken out of an object, as `meta.topic` must be.
    with open_table(path, options.but(group_column=name)) as table:
        columns = Columns(table, find_top)
        index = columns.find(name).index
        return {row.line: row.text(index) for row in columns.rows}


def as_numbers(cells: Sequence[str], options: ReadOptions) -> NDArray[np.float64] | None:
    """The cells as numbers, spelt as labels may be, with NaN for a gap. None, if they are anything else."""
    filled = [at for at, cell in enumerate(cells) if cell and not is_missing_mark(cell)]
    texts = [cells[at] for at in filled]
    if not (texts and all(map(is_numeric, texts))):
        return None
    log, numbers = ReadLog("the column"), np.full(len(cells), np.nan)
    try:
        scores = LabelColumn(texts, filled, (), ReadOptions(classes=False, decimal=options.decimal), log, log)
        numbers[filled] = scores.parse()[0]
    except ReadError:  # as for dates
        return None
    return numbers
