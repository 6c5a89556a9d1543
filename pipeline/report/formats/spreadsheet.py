"""Tables as CSV, and the trials behind their cells."""

import re
from collections.abc import Mapping
from decimal import Decimal

from mpsim.pipeline.core.text import csv_text

from .page import Cell, Table, TitledTable


def as_csv(titled: TitledTable) -> str:
    """The cells as they are shown. What stands around the table goes in a last column, so that the file is a grid."""
    table = titled.table
    notes = " ".join([f"{titled.title}.", *titled.cautions, *table.notes, *table.sources])
    rows = (
        [*(str(cell) if at < table.labels else _figure(str(cell)) for at, cell in enumerate(row)), note]
        for row, note in zip(table.rows, [notes, *[""] * len(table.rows)], strict=False)
    )
    return csv_text([*table.header, "Notes"], rows)


def trials_csv(tables: Mapping[str, Table]) -> str:
    """A row for each cell that has trials behind it. `tables` are by their paths."""
    rows = (
        [path, number, " ".join(map(str, row[: table.labels])), column, _figure(cell.text), " ".join(cell.trials)]
        for path, table in tables.items()
        for number, row in enumerate(table.rows, 1)
        for column, cell in zip(table.header, row, strict=True)
        if isinstance(cell, Cell) and cell.trials
    )
    return csv_text(["table", "row", "label", "column", "cell", "trial_ids"], rows)


def _figure(text: str) -> str | Decimal:
    """A signed figure that needs no apostrophe: a number if it is one, and else text that starts no formula."""
    if re.fullmatch(r"[-+][0-9]+\.[0-9]+", text):
        return Decimal(text)
    return re.sub(r"^[-+](?=[0-9.]+ (±|to|\())", lambda sign: "−" if sign[0] == "-" else "", text)
