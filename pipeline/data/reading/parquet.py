"""Parquet files, and the classes that Hugging Face's datasets declare in them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from typing import IO, Any

from mpsim.pipeline.core.decoding import MAX_LINE
from mpsim.pipeline.core.packing import ANY_RATIO_BYTES, check_ratio
from mpsim.pipeline.core.text import size

from .cells import LIST, NOT_TEXT, TOO_LONG, BadCell, Cell, inner_columns, object_cell, to_cell
from .classes import UNLABELLED
from .log import ReadLog, excerpt
from .names import candidate_label, names_candidates, names_label_list
from .options import ReadOptions
from .rows import RawRow, RowStream

_MAX_MEAN_BYTES = 100_000
_BYTES_AN_ITEM = 8  # of a list in memory, even if its values are shared


def read_parquet(file: IO[bytes], options: ReadOptions, log: ReadLog) -> RowStream:
    with log.unreadable("Parquet"):
        fields, batches = _open(file, options, log)
    classes = _declared_classes(fields)

    def rows() -> Iterator[RawRow]:
        numbers = count(1)
        with log.unreadable("Parquet"):
            for batch in batches:
                for cells in zip(*_columns(batch, fields, classes), strict=True):
                    yield RawRow(next(numbers), cells)

    return RowStream(log, rows(), names=fields.names, classes=classes)


def _open(file: IO[bytes], options: ReadOptions, log: ReadLog) -> tuple[Any, Iterator[Any]]:
    """The schema of the rows, and batches of the columns of use: a few bytes can stand for a list of billions."""
    from pyarrow.parquet import ParquetFile

    whole = ParquetFile(file)
    fields = whole.schema_arrow
    leaves = {field.name: field for field in _flattened(fields.empty_table()).schema}
    for dotted in map(".".join, inner_columns(fields.names, options)):
        fields = fields.append(leaves[dotted]) if dotted in leaves else fields
    plain = [field.name for field in fields if _nested_cell(field.type) is None]
    nested = _candidate_columns([field.name for field in fields if field.name not in plain], options)
    inside = tuple(f"{name}." for name in nested)
    groups = map(whole.metadata.row_group, range(whole.num_row_groups))
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    chunks = [chunk for chunk in chunks if chunk.path_in_schema in plain or chunk.path_in_schema.startswith(inside)]
    _check_sizes(chunks, log)
    listed = [chunk for chunk in chunks if chunk.path_in_schema not in plain]
    packed, items = sum(chunk.total_compressed_size for chunk in chunks), sum(chunk.num_values for chunk in listed)
    check_ratio(packed, _BYTES_AN_ITEM * items, log.name, "save it as JSON Lines")
    # Left as a dictionary, a value that many rows share takes its memory once. Arrow can't do so with DELTA encodings.
    shared = {chunk.path_in_schema for chunk in chunks}
    shared -= {chunk.path_in_schema for chunk in chunks if "DELTA" in str(chunk.encodings)}
    table = ParquetFile(file, metadata=whole.metadata, read_dictionary=shared, pre_buffer=False, buffer_size=1 << 20)
    columns = list(dict.fromkeys([*plain, *nested]))
    # Each row group has its own dictionary, and a batch of lists can hold only one.
    batches = (
        batch
        for group in range(whole.num_row_groups)
        for batch in table.iter_batches(batch_size=4096, row_groups=[group], columns=columns, use_threads=False)
    )
    return fields, batches


def _candidate_columns(nested: list[str], options: ReadOptions) -> list[str]:
    """Those columns of lists or objects that are named like candidates, and like their labels."""
    texts = [name for name in nested if candidate_label(name) or names_candidates(name)]
    if options.b_column or options.label_column or not texts:
        return []
    return texts + [name for name in nested if names_label_list(name)]


def _check_sizes(chunks: list[Any], log: ReadLog) -> None:
    """Judge the columns by the file's index, since a cell is unpacked whole before its length is known."""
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


def _declared_classes(fields: Any) -> dict[str, list[str]]:
    """The names of each column's classes, where Hugging Face's datasets wrote the file."""
    with suppress(AttributeError, LookupError, RecursionError, TypeError, ValueError):  # metadata may be anything
        features = json.loads(fields.metadata[b"huggingface"])["info"]["features"]
        return {
            name: list(map(str, feature.get("names") or ()))
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    return {}


def _flattened(table: Any) -> Any:
    """The table with a column, under a dotted name, for each key of its objects."""
    import pyarrow

    while any(map(pyarrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _nested_cell(kind: Any) -> BadCell | None:
    import pyarrow

    kind = getattr(kind, "storage_type", kind)
    if pyarrow.types.is_struct(kind):
        return object_cell(dict.fromkeys(field.name for field in kind))
    return LIST if kind.num_fields else None


def _columns(batch: Any, fields: Any, classes: dict[str, list[str]]) -> Iterator[list[Cell]]:
    import pyarrow

    table = _flattened(pyarrow.table(batch))
    places = {name: iter(table.schema.get_all_field_indices(name)) for name in table.column_names}  # names may repeat
    for field in fields:
        if (nested := _nested_cell(field.type)) is not None:
            is_read = batch.schema.names.count(field.name) == 1
            yield list(map(to_cell, _values(batch[field.name]))) if is_read else [nested] * batch.num_rows
            continue
        cells = [cell for chunk in table.column(next(places[field.name])).chunks for cell in _cells(chunk)]
        yield ["" if cell == UNLABELLED else cell for cell in cells] if field.name in classes else cells


def _values(column: Any) -> list[Any]:
    """A column as lists and objects of cells. Unlike `to_pylist`, this keeps a shared text once."""
    import pyarrow
    from pyarrow import compute

    column = getattr(column, "storage", column)
    if pyarrow.types.is_struct(column.type):
        keys = [field.name for field in column.type]
        return [dict(zip(keys, row, strict=True)) for row in zip(*map(_values, column.flatten()), strict=True)]
    if not column.type.num_fields:
        return _cells(column)
    items = iter(_values(column.flatten()))
    return [list(islice(items, length or 0)) for length in compute.list_value_length(column).to_pylist()]


def _cells(column: Any) -> list[Cell]:
    import pyarrow
    from pyarrow import compute

    if pyarrow.types.is_dictionary(column.type):
        used = column.indices.unique()
        cells = dict(zip(used.to_pylist(), _cells(column.dictionary.take(used)), strict=True))
        return [cells[index] for index in column.indices.to_pylist()]
    try:
        texts = column.cast(pyarrow.large_string())
    except pyarrow.ArrowException:
        return [NOT_TEXT] * len(column)
    too_long = compute.greater(compute.utf8_length(texts), MAX_LINE)
    kept = compute.if_else(too_long, None, texts)
    pairs = zip(kept.to_pylist(), too_long.to_pylist(), strict=True)
    return [TOO_LONG if is_long else (text or "").strip() for text, is_long in pairs]
