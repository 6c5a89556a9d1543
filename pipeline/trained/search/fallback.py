"""Short vectors for a system that has no `sentence_vectors`. They know nothing of what it has learnt."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.data.pairs import Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.table import EmbeddingTable, unit_rows, unknown_vector

_SPELLING_DIM = 256


def fallback_vectors(sentences: Sequence[Sentence], tables: Tables) -> NDArray[np.float32]:
    """In equal parts: how a sentence's words are spelt, and their mean vector in each table of words."""
    words = [list(dict.fromkeys(word.lower() for word in sentence.words)) or [""] for sentence in sentences]
    parts = [[np.sum([_spelling(word) for word in each], axis=0) for each in words]]
    for table in tables.values():
        if isinstance(table, EmbeddingTable) and table.keyed_by == "word":
            parts.append([table.lookup(each).sum(axis=0) for each in words])
    return np.hstack([unit_rows(np.array(part)) for part in parts])


@lru_cache(maxsize=20_000)
def _spelling(word: str) -> NDArray[np.float32]:
    """A random projection of the word's letter trigrams. Long words, which tend to say more, get longer vectors."""
    marked = f"<{word}>"
    trigrams = [marked[start : start + 3] for start in range(max(len(word), 1))]
    return np.asarray(np.sum([unknown_vector(trigram, _SPELLING_DIM) for trigram in trigrams], axis=0))
