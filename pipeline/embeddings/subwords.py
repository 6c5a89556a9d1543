"""A table that makes an unknown word's vector from its character n-grams, as fastText does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import Strict

from .table import EmbeddingTable

_FNV_START, _FNV_PRIME = 2166136261, 16777619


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
