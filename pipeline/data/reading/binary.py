"""Workbooks and Parquet files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice
from typing import IO, Any

from mpsim.pipeline.core.errors import UserError, suggestion

from .header import named_header
from .log import ReadLog
from .rows import RawRow, RowStream


def read_workbook(file: IO[bytes], sheet: str | None, log: ReadLog) -> RowStream:
    import openpyxl

    with _unreadable("an xlsx workbook. If it is an archive, unpack it", log), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    sheets = {page.title: page for page in book.worksheets}
    if sheet is None:
        sheet = _only_table(sheets, log)
    elif sheet not in sheets:
        log.refuse(f"has no sheet '{sheet}'. {suggestion(sheet, sheets)}")
    log.facts["sheet"] = sheet
    return RowStream(log, _sheet_rows(sheets[sheet], log))


def read_parquet(file: IO[bytes], log: ReadLog) -> RowStream:
    from pyarrow.parquet import ParquetFile

    with _unreadable("Parquet", log):
        table = ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)

    def rows() -> Iterator[RawRow]:
        numbers = count(1)
        with _unreadable("Parquet", log):
            for batch in table.iter_batches(batch_size=4096, use_threads=False):
                for cells in zip(*map(_column_cells, batch.columns), strict=True):
                    yield RawRow(next(numbers), cells)

    return RowStream(log, rows(), names=table.schema_arrow.names)


@contextmanager
def _unreadable(kind: str, log: ReadLog) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # on a damaged file, both libraries raise errors of any type
        log.refuse(f"can't be read as {kind}. The cause: {error}")


def _only_table(sheets: dict[str, Any], log: ReadLog) -> str:
    heads = {title: list(islice(_sheet_rows(sheet, log), 50)) for title, sheet in sheets.items()}
    tables = [title for title, head in heads.items() if any(len(row.filled) > 1 for row in head)]
    named = [title for title in tables if named_header([row for row in heads[title] if not row.blank])]
    if not tables:
        log.refuse("no sheet has two columns of sentences.")
    chosen, *rivals = named or tables
    if rivals:
        log.refuse(
            f"several sheets could hold the pairs: {', '.join([chosen, *rivals])}. Choose with --sheet.", option="sheet"
        )
    if others := [title for title in tables if title != chosen]:
        log.remark(f"read sheet '{chosen}' and not {', '.join(others)}; --sheet chooses another")
    return chosen


def _sheet_rows(sheet: Any, log: ReadLog) -> Iterator[RawRow]:
    from openpyxl.utils.escape import unescape

    def text(cell: Any) -> str | None:
        if cell.data_type == "e":  # such as #NAME?, where the spreadsheet took a sentence for a formula
            return None
        return "" if cell.value is None else str(unescape(str(cell.value))).replace("\r\n", "\n").strip()

    sheet.reset_dimensions()  # some programs record too small a size, which would hide rows
    with _unreadable("an xlsx workbook", log):
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            yield RawRow(number, [text(cell) for cell in cells])


def _column_cells(column: Any) -> list[str | None]:
    import pyarrow

    try:
        return [(text or "").strip() for text in column.cast(pyarrow.large_string()).to_pylist()]
    except pyarrow.ArrowException:
        return [None] * len(column)
