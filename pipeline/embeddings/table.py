"""A table of vectors for words or tags, with a fixed vector for every key that it lacks."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from mpsim.model.files import replacing
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Strict, Versioned
from mpsim.pipeline.data.pairs import Sentence

from .coverage import known_share

GLOVE_RMS = 0.35  # trained vectors are brought to this size, so that no input drowns another
COMMON_WORDS = 50_000  # vector files put frequent words first
KeyedBy = Literal["word", "tag"]
_UNKNOWN_SCALE = 0.6  # the spread of GloVe's own values
_FNV_START, _FNV_PRIME = 2166136261, 16777619
_INDEX, _VECTORS, _NGRAMS = "table.json", "vectors.safetensors", "ngrams"
_HEADER_BYTES = 120  # room for any shape, so that the header can be written after the rows
_BLOCK_ROWS = 4096
_REMEDY = "Copy or make it again."


def unit_rows(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths: NDArray[np.float32] = np.linalg.norm(vectors, axis=1, keepdims=True)
    units: NDArray[np.float32] = np.divide(vectors, np.maximum(lengths, 1e-12))
    return units


def at_glove_scale(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return unit_rows(vectors) * np.float32(GLOVE_RMS * vectors.shape[1] ** 0.5)


def principal_axes(centred: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """The directions in which these rows vary most, as [dim, count]."""
    axes = np.linalg.eigh((centred.T @ centred).astype(np.float64)).eigenvectors[:, ::-1][:, :count]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])  # LAPACK may return either sign
    return axes.astype(np.float32)


@dataclass(frozen=True, eq=False)
class EmbeddingTable:
    """A vector for each word or tag. `vectors` may be memory-mapped. `source` describes them in reports."""

    rows: Mapping[str, int]
    vectors: NDArray[np.floating]
    source: str
    keyed_by: KeyedBy = "word"

    @property
    def dim(self) -> int:
        return int(self.vectors.shape[1])

    def row(self, key: str) -> int | None:
        """The row of `key`, or else of its lower-case form."""
        row = self.rows.get(key)
        return self.rows.get(key.lower()) if row is None else row

    def count_known(self, keys: Iterable[str]) -> int:
        return sum(self.row(key) is not None for key in keys)

    def known_share(self, sentence: Sentence) -> float | None:
        return known_share(sentence.words, lambda word: self.row(word) is not None) if self.keyed_by == "word" else None

    def lookup(self, keys: Sequence[str]) -> NDArray[np.float32]:
        found = np.empty((len(keys), self.dim), np.float32)
        for position, key in enumerate(keys):
            row = self.row(key)
            found[position] = unknown_vector(key, self.dim) if row is None else self.vectors[row]
        return found

    def keys_of(self, sentences: Iterable[Sentence]) -> set[str]:
        """The words, or the tags, that these sentences look up here."""
        return {key for each in sentences for key in (each.tags if self.keyed_by == "tag" else each.words)}

    def restricted_to(self, sentences: Iterable[Sentence]) -> "EmbeddingTable":
        return self.subset(self.keys_of(sentences))

    def subset(self, keys: Iterable[str]) -> "EmbeddingTable":
        """A small table that answers as this one does for `keys` and their lower-case forms."""
        kept = sorted({form for key in keys for form in (key, key.lower()) if form in self.rows})
        return EmbeddingTable({key: row for row, key in enumerate(kept)}, self.lookup(kept), self.source, self.keyed_by)

    @property
    def digest(self) -> str:
        values = hashlib.sha256(np.ascontiguousarray(self.vectors, np.float32).tobytes()).hexdigest()
        return value_digest([dict(self.rows), values, self.keyed_by])


def unknown_vector(key: str, dim: int) -> NDArray[np.float32]:
    """Noise drawn from the key's hash: two unknown names differ, and saved models see the same vector anywhere."""
    noise = np.frombuffer(hashlib.shake_256(key.encode(errors="surrogatepass")).digest(2 * dim), "<i2")
    return noise.astype(np.float32) * np.float32(_UNKNOWN_SCALE / 2**15)


class Hashing(Strict):
    """How a word's n-grams, of `shortest` to `longest` characters, are hashed into `buckets`."""

    shortest: int
    longest: int
    buckets: int

    def buckets_of(self, word: str) -> list[str]:
        """The same numbers as fastText's and gensim's, as keys. Scoring thus needs neither."""
        marked = f"<{word}>"
        lengths = range(self.shortest, self.longest + 1)
        ngrams = (marked[start : start + length] for length in lengths for start in range(len(marked) - length + 1))
        return [str(_hash(ngram) % self.buckets) for ngram in ngrams if ngram not in ("<", ">")]


@dataclass(frozen=True, eq=False, kw_only=True)
class SubwordTable(EmbeddingTable):
    """Word vectors with `ngrams`, which are keyed by bucket. Buckets that no known word uses are left out."""

    version: ClassVar[str] = "9f522cd251fdefe1"  # of how it computes vectors; part of a trial's id

    ngrams: EmbeddingTable
    hashing: Hashing

    def lookup(self, keys: Sequence[str]) -> NDArray[np.float32]:
        found = super().lookup(keys)
        for position, key in enumerate(keys):
            if buckets := self._stand_ins(key):
                found[position] = self.ngrams.lookup(buckets).mean(axis=0)
        return found

    def subset(self, keys: Iterable[str]) -> "SubwordTable":
        forms = {form for key in keys for form in (key, key.lower())}
        words = super().subset(forms)
        ngrams = self.ngrams.subset(bucket for form in forms for bucket in self._stand_ins(form))
        return replace(self, rows=words.rows, vectors=words.vectors, ngrams=ngrams)

    @property
    def digest(self) -> str:
        return value_digest([super().digest, self.ngrams.digest, self.hashing.model_dump()])

    def _stand_ins(self, key: str) -> list[str]:
        """The buckets that make up the vector of `key`: none, if it has a row."""
        if self.row(key) is not None:
            return []
        return [bucket for bucket in self.hashing.buckets_of(key.lower()) if bucket in self.ngrams.rows]


def _hash(ngram: str) -> int:
    """32-bit FNV-1a, but for fastText's quirk of reading the bytes as signed."""
    value = _FNV_START
    for byte in memoryview(ngram.encode(errors="surrogatepass")).cast("b"):
        value = ((value ^ byte) * _FNV_PRIME) & 0xFFFFFFFF
    return value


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
