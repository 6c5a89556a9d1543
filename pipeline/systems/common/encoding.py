"""Turn tokenised pairs into the arrays that networks read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpsim.model.training.batching import PADDING, EncodedPairs, Indices
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.encoder import Encoder
from mpsim.pipeline.embeddings.table import EmbeddingTable

from ..interface import Runtime
from .inputs import Inputs


@dataclass(frozen=True)
class Vocabulary:
    """The words, or the tags, of some pairs. Each key's row has its vectors of all such tables, side by side."""

    rows: dict[str, int]  # they start after the row of padding
    vectors: NDArray[np.float32]


def encode(
    pairs: Pairs[Sentence], tables: Tables, inputs: Inputs, runtime: Runtime
) -> tuple[EncodedPairs, list[Vocabulary]]:
    """The pairs as rows of one vocabulary for words and, if an input is keyed by tag, one for tags."""
    sentences, numbered = distinct_sentences(pairs)
    if encoder := inputs.encoder(tables):
        tokens, lengths, vocabularies = _in_context(sentences, encoder, runtime)
    else:
        tokens, lengths, vocabularies = _looked_up(sentences, tables, inputs)
    return EncodedPairs(tokens, np.cumsum([0, *lengths]), numbered), vocabularies


def distinct_sentences(pairs: Pairs[Sentence]) -> tuple[list[Sentence], Indices]:
    """Each sentence once, and the pairs as numbers of them, [pairs, 2]."""
    numbers: dict[Sentence, int] = {}
    sides = [numbers.setdefault(side, len(numbers)) for pair in zip(pairs.a, pairs.b, strict=True) for side in pair]
    return list(numbers), np.array(sides, np.int64).reshape(-1, 2)


def _looked_up(
    sentences: list[Sentence], tables: Tables, inputs: Inputs
) -> tuple[Indices, list[int], list[Vocabulary]]:
    read = {name: table for name in inputs.names if isinstance(table := tables[name], EmbeddingTable)}
    tokens, vocabularies = [], []
    for keyed_by in ("word", "tag"):
        if names := [name for name, table in read.items() if table.keyed_by == keyed_by]:
            rows: dict[str, int] = {}
            keys = (key for sentence in sentences for key in _keys(sentence, keyed_by, inputs.lowercase))
            tokens.append(np.fromiter((rows.setdefault(key, len(rows) + 1) for key in keys), np.int64))
            vectors = np.hstack([read[name].lookup(list(rows)) * inputs.scales.get(name, 1) for name in names])
            vocabularies.append(Vocabulary(rows, np.insert(vectors, PADDING, 0, axis=0)))
    return np.stack(tokens), [len(sentence.words) for sentence in sentences], vocabularies


def _in_context(
    sentences: list[Sentence], encoder: Encoder, runtime: Runtime
) -> tuple[Indices, list[int], list[Vocabulary]]:
    """No two tokens share a vector, so each has a row of its own, and no row has a key."""
    found = encoder.token_vectors([sentence.text for sentence in sentences], runtime.device, runtime.threads)
    vectors = np.concatenate([np.zeros((1, encoder.dim), np.float32), *found])
    return np.arange(1, len(vectors))[None], list(map(len, found)), [Vocabulary({}, vectors)]


def _keys(sentence: Sentence, keyed_by: str, lowercase: bool) -> Sequence[str]:
    if keyed_by == "word":
        return [word.lower() for word in sentence.words] if lowercase else sentence.words
    if len(sentence.tags) != len(sentence.words):
        raise UserError("The 'pos' input needs tagged sentences, and no tagger ran. Remove it from the inputs.")
    return sentence.tags
