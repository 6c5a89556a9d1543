"""Turn tokenised pairs into the arrays that networks read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...model.batching import PADDING, EncodedPairs
from ..data.pairs import Pairs, Sentence
from ..embeddings.table import Table
from ..errors import UserError


@dataclass(frozen=True)
class Vocabulary:
    """The words, or the tags, of some pairs. Each key's row has its vectors of all such tables, side by side."""

    rows: dict[str, int]  # they start after the row of padding
    vectors: NDArray[np.float32]


def encode(
    pairs: Pairs[Sentence], tables: Mapping[str, Table], inputs: Sequence[str], lowercase: bool
) -> tuple[EncodedPairs, list[Vocabulary]]:
    """The pairs as rows of one vocabulary for words and, if an input is keyed by tag, one for tags."""
    numbers: dict[Sentence, int] = {}
    sides = [numbers.setdefault(side, len(numbers)) for pair in zip(pairs.a, pairs.b, strict=True) for side in pair]
    tokens, vocabularies = [], []
    for keyed_by in ("word", "tag"):
        if sources := [tables[name] for name in inputs if tables[name].keyed_by == keyed_by]:
            rows: dict[str, int] = {}
            keys = (key for sentence in numbers for key in _keys(sentence, keyed_by, lowercase))
            tokens.append(np.fromiter((rows.setdefault(key, len(rows) + 1) for key in keys), np.int64))
            vectors = np.hstack([source.lookup(list(rows)) for source in sources])
            vocabularies.append(Vocabulary(rows, np.insert(vectors, PADDING, 0, axis=0)))
    offsets = np.cumsum([0, *(len(sentence.words) for sentence in numbers)])
    return EncodedPairs(np.stack(tokens), offsets, np.array(sides, np.int64).reshape(-1, 2)), vocabularies


def _keys(sentence: Sentence, keyed_by: str, lowercase: bool) -> Sequence[str]:
    if keyed_by == "word":
        return [word.lower() for word in sentence.words] if lowercase else sentence.words
    if len(sentence.tags) != len(sentence.words):
        raise UserError("The 'pos' input needs tagged sentences, and no tagger ran. Remove it from the inputs.")
    return sentence.tags
