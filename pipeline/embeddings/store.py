"""A table on disk: its keys in table.json and its vectors in vectors.safetensors, which loads memory-mapped.

The n-grams of a `SubwordTable` are another such table, in the folder ngrams.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from mpsim.model.files import replacing
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.data.task import Embedding, Tables

from .subwords import Hashing, SubwordTable
from .table import EmbeddingTable, KeyedBy

_INDEX, _VECTORS, _NGRAMS = "table.json", "vectors.safetensors", "ngrams"
_HEADER_BYTES = 120  # room for any shape, so that the header can be written after the rows
_BLOCK_ROWS = 4096
_REMEDY = "Copy or make it again."


class _Index(Versioned):
    """The content of table.json: a table's keys and where it came from."""

    source: str
    keyed_by: KeyedBy
    # Two lists load several times faster than one mapping. Keys may share a row.
    keys: list[str]
    rows: list[int]
    hashing: Hashing | None = None


def save_table(table: EmbeddingTable, folder: Path) -> None:
    hashing = None
    if isinstance(table, SubwordTable):
        save_table(table.ngrams, folder / _NGRAMS)
        hashing = table.hashing
    blocks = (table.vectors[start : start + _BLOCK_ROWS] for start in range(0, len(table.vectors), _BLOCK_ROWS))
    write_vectors(blocks, table.dim, folder)
    write_index(table.rows, table.source, table.keyed_by, folder, hashing)


def load_table(folder: Path, vectors: NDArray[np.floating] | None = None) -> EmbeddingTable:
    """Pass `vectors` if the folder holds only their index."""
    index = read_stored(_Index, folder / _INDEX, _REMEDY)
    if vectors is None:
        vectors = _map_vectors(folder / _VECTORS)
    rows = index.rows
    if len(rows) != len(index.keys) or min(rows, default=0) < 0 or max(rows, default=-1) >= len(vectors):
        raise UserError(f"{folder / _INDEX} does not fit its {len(vectors):,} vectors. {_REMEDY}")
    keyed = dict(zip(index.keys, rows, strict=True))
    if index.hashing is None:
        return EmbeddingTable(keyed, vectors, index.source, index.keyed_by)
    return SubwordTable(keyed, vectors, index.source, ngrams=load_table(folder / _NGRAMS), hashing=index.hashing)


def write_index(
    rows: Mapping[str, int], source: str, keyed_by: KeyedBy, folder: Path, hashing: Hashing | None = None
) -> None:
    index = _Index(source=source, keyed_by=keyed_by, keys=list(rows), rows=list(rows.values()), hashing=hashing)
    write_stored(index, folder / _INDEX)


def write_vectors(blocks: Iterable[NDArray[np.floating]], dim: int, folder: Path) -> None:
    """Write rows as they come, which the safetensors library can't: it wants them all in memory."""
    with replacing(folder / _VECTORS) as scratch, scratch.open("wb") as file:
        file.seek(8 + _HEADER_BYTES)
        size = sum(file.write(np.asarray(block, "<f4").tobytes()) for block in blocks)
        header = {"vectors": {"dtype": "F32", "shape": [size // (4 * dim), dim], "data_offsets": [0, size]}}
        file.seek(0)
        file.write(_HEADER_BYTES.to_bytes(8, "little") + json.dumps(header).encode().ljust(_HEADER_BYTES))


def _map_vectors(path: Path) -> NDArray[np.float32]:
    try:
        with safe_open(path, "numpy") as file:
            names, tensor = file.keys(), file.get_slice("vectors")
            shape, dtype = tuple(tensor.get_shape()), tensor.get_dtype()
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path}: missing or damaged ({error}). {_REMEDY}") from None
    if len(names) != 1 or len(shape) != 2 or dtype != "F32":
        raise UserError(f"{path}: expected one matrix of 32-bit floats. {_REMEDY}")
    if 0 in shape:
        return np.empty(shape, np.float32)
    return np.memmap(path, "<f4", "r", offset=path.stat().st_size - 4 * shape[0] * shape[1], shape=shape)


class LazyTables(Mapping[str, Embedding]):
    """Tables that are read on first use. Pickled, it is a plain dict of those that were read, which needs no disk."""

    def __init__(self, names: Sequence[str], read: Callable[[str], Embedding]) -> None:
        self._names, self._read = names, read
        self._kept: dict[str, Embedding] = {}

    def __getitem__(self, name: str) -> Embedding:
        if name not in self:
            raise KeyError(name)
        if name not in self._kept:
            self._kept[name] = self._read(name)
        return self._kept[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __reduce__(self) -> tuple[type, tuple[Tables]]:
        return dict, (self._kept,)
