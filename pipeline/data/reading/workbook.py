"""Excel's xlsx workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from mpsim.pipeline.core.decoding import MAX_LINE
from mpsim.pipeline.core.errors import suggestion
from mpsim.pipeline.core.packing import check_ratio

from .cells import TOO_LONG, BadCell, Cell
from .header import named_header
from .log import ReadLog
from .rows import RawRow, RowStream

# Other documents that are zip archives too, by a file that each holds.
_LOOKALIKES = {
    "word/document.xml": "a Word document",
    "content.xml": "an OpenDocument file",
    "xl/workbook.bin": "a binary .xlsb workbook",
    "Index/Document.iwa": "a Numbers or Pages document",
}


def read_workbook(file: IO[bytes], sheet: str | None, log: ReadLog) -> RowStream:
    import openpyxl

    with log.unreadable("an xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        _check_archive(zipfile.ZipFile(file), log)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    sheets = {page.title: page for page in book.worksheets}
    if sheet is None:
        sheet = _only_table(sheets, log)
    elif sheet not in sheets:
        log.refuse(f"has no sheet '{sheet}'. {suggestion(sheet, sheets)}")
    log.facts["sheet"] = sheet
    return RowStream(log, _sheet_rows(sheets[sheet], log))


def _check_archive(archive: zipfile.ZipFile, log: ReadLog) -> None:
    """Judge a workbook by its index, since a cell is unpacked whole before its length is known."""
    names = archive.namelist()
    for name in _LOOKALIKES.keys() & names:
        log.refuse(f"{_LOOKALIKES[name]}, which is not read. Save the table as .xlsx or as CSV.")
    if "[Content_Types].xml" not in names:
        log.refuse("a zip archive, and no xlsx workbook. Unpack it, and name the file that it holds.")
    xml = [part for part in archive.infolist() if "/media/" not in part.filename]  # pictures are not read
    packed, whole = sum(part.compress_size for part in xml), sum(part.file_size for part in xml)
    check_ratio(packed, whole, log.name, "save it as CSV")


def _only_table(sheets: dict[str, Any], log: ReadLog) -> str:
    heads = {title: list(islice(_sheet_rows(sheet, log), 50)) for title, sheet in sheets.items()}
    tables = [title for title, head in heads.items() if any(len(row.filled) > 1 for row in head)]
    tables = tables or [title for title, head in heads.items() if any(row.filled for row in head)]  # a list of texts
    named = [title for title in tables if named_header([row for row in heads[title] if not row.blank])]
    if not tables:
        log.refuse("no sheet has any sentences.")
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

    def text(cell: Any) -> Cell:
        if cell.value is None:
            return ""
        if len(value := str(cell.value)) > MAX_LINE:
            return TOO_LONG
        if cell.data_type == "e":  # such as #NAME?, where the spreadsheet took a sentence for a formula
            return BadCell(f"holds the spreadsheet's error {value}. Mend it, or delete the row")
        return str(unescape(value)).replace("\r\n", "\n").strip()

    sheet.reset_dimensions()  # some programs record too small a size, which would hide rows
    with log.unreadable("an xlsx workbook"):
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            yield RawRow(number, [text(cell) for cell in cells])
