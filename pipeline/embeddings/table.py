"""A table of vectors for words or tags, with a fixed vector for every key that it lacks."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.data.pairs import Sentence

from .coverage import known_share

KeyedBy = Literal["word", "tag"]
_UNKNOWN_SCALE = 0.6  # the spread of GloVe's own values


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
