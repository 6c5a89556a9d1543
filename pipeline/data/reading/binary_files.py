"""xlsx and Parquet. A cell of either is unpacked whole before its length is known, so the file's index is checked."""

import json
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from typing import IO, Any

from mpsim.pipeline.core.decoding import MAX_LINE
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.packing import ANY_RATIO_BYTES, check_ratio
from mpsim.pipeline.core.text import size

from .clues import candidate_label, names_candidates, names_label_list
from .columns import named_header
from .options import ReadOptions
from .records import inner_columns, table_of
from .table import NOT_TEXT, BadCell, Cell, ReadLog, Row, Table, excerpt

_MAX_MEAN_BYTES = 100_000
_BYTES_AN_ITEM = 8  # of a list in memory, even if its values are shared
_TOO_LONG = BadCell(f"holds a cell past the limit of {MAX_LINE:,} characters. Shorten it")


@contextmanager
def _refusing_damage(kind: str, log: ReadLog) -> Iterator[None]:
    """On a damaged file, the libraries raise errors of any type."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        log.refuse(f"can't be read as {kind}. The cause: {error}")


def read_workbook(file: IO[bytes], options: ReadOptions, log: ReadLog) -> Table:
    import openpyxl

    with _refusing_damage("an xlsx workbook", log), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        archive = zipfile.ZipFile(file)
        if "xl/workbook.xml" not in archive.namelist():
            log.refuse(
                "a zip archive, or a Word, OpenDocument, Numbers or .xlsb file, and no xlsx workbook. "
                "Unpack it, or save its table as .xlsx or as CSV."
            )
        xml = [part for part in archive.infolist() if "/media/" not in part.filename]  # pictures are not read
        packed, whole = sum(part.compress_size for part in xml), sum(part.file_size for part in xml)
        check_ratio(packed, whole, log.name, "save it as CSV")
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    title = log.facts["sheet"] = options.sheet or _only_table(sheets, log)
    if title not in sheets:
        log.refuse(f"has no sheet '{title}'. {suggestion(title, sheets)}")
    return Table(_sheet_rows(sheets[title], log), options, log)


def _only_table(sheets: dict[str, Any], log: ReadLog) -> str:
    heads = {title: list(islice(_sheet_rows(sheet, log), 50)) for title, sheet in sheets.items()}
    tables = [title for title, head in heads.items() if any(len(row.filled) > 1 for row in head)]
    tables = tables or [title for title, head in heads.items() if any(row.filled for row in head)]  # a list of texts
    named = [title for title in tables if named_header([row for row in heads[title] if not row.blank])]
    if not tables:
        log.refuse("no sheet has any sentences.")
    chosen, *rivals = named or tables
    if rivals:
        log.refuse(f"several sheets could hold the pairs: {', '.join([chosen, *rivals])}. Choose with --sheet.")
    tables.remove(chosen)
    if tables:
        log.remark(f"read sheet '{chosen}' and not {', '.join(tables)}; --sheet chooses another")
    return chosen


def _sheet_rows(sheet: Any, log: ReadLog) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    def text(cell: Any) -> Cell:
        value = "" if cell.value is None else str(cell.value)
        if cell.data_type == "e":  # such as #NAME?, where the spreadsheet took a sentence for a formula
            return BadCell(f"holds the spreadsheet's error {value:.20}. Mend it, or delete the row")
        return _TOO_LONG if len(value) > MAX_LINE else str(unescape(value)).replace("\r\n", "\n").strip()

    sheet.reset_dimensions()  # some programs record too small a size, which would hide rows
    with _refusing_damage("an xlsx workbook", log):
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            yield Row(number, [text(cell) for cell in cells])


def read_parquet(file: IO[bytes], options: ReadOptions, log: ReadLog) -> Table:
    from pyarrow.parquet import ParquetFile

    with _refusing_damage("Parquet", log):
        index = ParquetFile(file)
        schema = index.schema_arrow
        wanted = _columns_of_use(schema, options)
        chunks = _checked_chunks(index.metadata, wanted, log)
        # As a dictionary, a value that many rows share takes its memory once. Arrow can't do so with DELTA encodings.
        shared = {chunk.path_in_schema for chunk in chunks}
        shared -= {chunk.path_in_schema for chunk in chunks if "DELTA" in str(chunk.encodings)}
        data = ParquetFile(file, metadata=index.metadata, read_dictionary=shared, pre_buffer=False, buffer_size=1 << 20)

    def rows() -> Iterator[tuple[Any, ...]]:
        with _refusing_damage("Parquet", log):
            for group in range(data.num_row_groups):  # each has its own dictionary, and a batch can hold only one
                for batch in data.iter_batches(4096, row_groups=[group], columns=wanted, use_threads=False):
                    yield from zip(*_batch_columns(batch, schema), strict=True)

    return replace(table_of(enumerate(rows(), 1), schema.names, options, log), classes=_declared_classes(schema))


def _columns_of_use(schema: Any, options: ReadOptions) -> list[str]:
    """All but lists and objects, unless those are named like candidates and their labels, or an option names a key."""
    plain = [field.name for field in schema if _stand_in(field.type) is None]
    nested = [name for name in schema.names if name not in plain]
    candidates = [name for name in nested if candidate_label(name) or names_candidates(name)]
    if candidates and not (options.b_column or options.label_column):
        plain += [*candidates, *filter(names_label_list, nested)]
    return list(dict.fromkeys([*plain, *inner_columns(schema.names, options)]))


def _checked_chunks(metadata: Any, columns: list[str], log: ReadLog) -> list[Any]:
    """The index's entries for these columns, unless they unpack to too much: a few bytes can stand for billions."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    prefixes = tuple(f"{name}." for name in columns)
    chunks = [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]
    for chunk in chunks:
        whole = chunk.total_uncompressed_size
        # Long documents and pictures are large too, but they don't shrink tenfold.
        if whole > max(ANY_RATIO_BYTES, _MAX_MEAN_BYTES * chunk.num_values, 10 * chunk.total_compressed_size):
            log.refuse(
                f"the column {excerpt(chunk.path_in_schema)} unpacks to {size(whole)}, past the limit of "
                f"{size(_MAX_MEAN_BYTES)} a row. Shorten its cells, or drop it."
            )
    packed = sum(chunk.total_compressed_size for chunk in chunks)
    check_ratio(packed, sum(chunk.total_uncompressed_size for chunk in chunks), log.name, "save it without compression")
    items = sum(chunk.num_values for chunk in chunks if chunk.path_in_schema not in columns)
    check_ratio(packed, _BYTES_AN_ITEM * items, log.name, "save it as JSON Lines")
    return chunks


def _declared_classes(schema: Any) -> dict[str, list[str]]:
    """The names of each column's classes, where Hugging Face's datasets wrote the file."""
    with suppress(AttributeError, LookupError, RecursionError, TypeError, ValueError):  # metadata may be anything
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            name: list(map(str, feature.get("names") or ()))
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    return {}


def _stand_in(kind: Any) -> dict[str, None] | list[None] | None:
    """An empty object or list, for a column of them that is not read. None for any other type."""
    import pyarrow

    kind = getattr(kind, "storage_type", kind)
    if pyarrow.types.is_struct(kind):
        return dict.fromkeys(field.name for field in kind)
    return [] if kind.num_fields else None


def _batch_columns(batch: Any, schema: Any) -> Iterator[list[Any]]:
    places = {name: batch.schema.get_all_field_indices(name) for name in schema.names}  # names may repeat
    for field in schema:
        if places[field.name]:
            yield _values(batch.column(places[field.name].pop(0)))
        else:
            yield [_stand_in(field.type)] * batch.num_rows


def _values(column: Any) -> list[Any]:
    """A column as texts, or as lists and objects of them. Unlike `to_pylist`, this keeps a shared text once."""
    import pyarrow
    from pyarrow import compute

    column = getattr(column, "storage", column)
    if pyarrow.types.is_dictionary(column.type):
        used = column.indices.unique()
        texts = dict(zip(used.to_pylist(), _values(column.dictionary.take(used)), strict=True))
        return [texts[index] for index in column.indices.to_pylist()]
    if pyarrow.types.is_struct(column.type):
        keys = [field.name for field in column.type]
        return [dict(zip(keys, row, strict=True)) for row in zip(*map(_values, column.flatten()), strict=True)]
    if column.type.num_fields:
        items = iter(_values(column.flatten()))
        return [list(islice(items, length or 0)) for length in compute.list_value_length(column).to_pylist()]
    try:
        cells = column.cast(pyarrow.large_string()).fill_null("").to_pylist()
    except pyarrow.ArrowException:
        return [NOT_TEXT] * len(column)
    return [_TOO_LONG if len(cell) > MAX_LINE else cell.strip() for cell in cells]
