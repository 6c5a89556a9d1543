"""PARAGRAM-style vectors, by the method of Wieting et al. (2015): draw paraphrases together, and other words apart."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from mpsim.pipeline.core.errors import UserError

from ..linalg import COMMON_WORDS, at_glove_scale, principal_axes, unit_rows
from ..settings import ParagramSettings
from ..table import EmbeddingTable

Matrix = NDArray[np.float32]


def read_word_pairs(path: Path) -> list[tuple[str, str]]:
    """The distinct pairs of a file whose lines hold a word and then its paraphrases."""
    lines = (line.split() for line in path.read_text(encoding="utf-8").lower().split("\n"))
    pairs = {(min(words[0], other), max(words[0], other)) for words in lines for other in words[1:]}
    return sorted((a, b) for a, b in pairs if a != b)


def train_paragram(
    pairs: Sequence[tuple[str, str]], start: EmbeddingTable, settings: ParagramSettings, corpus: str
) -> EmbeddingTable:
    """Begin with the principal components of `start`, and learn from the pairs whose words it knows."""
    if settings.dim > start.dim:
        raise UserError(f"embeddings.paragram.dim is {settings.dim}, but may not exceed glove's {start.dim}. Lower it.")
    known = [pair for pair in pairs if all(word in start.rows for word in pair)]
    # These get a vector even if they have no paraphrase.
    common = {word for word, row in start.rows.items() if row < COMMON_WORDS and word == word.lower()}
    words = sorted(common.union(*known))
    if len(words) < 2:
        raise UserError(f"PARAGRAM-style vectors can't start from {start.source}: it lacks lower-case words.")
    rows = {word: row for row, word in enumerate(words)}
    pair_rows = np.array([(rows[a], rows[b]) for a, b in known], np.intp).reshape(-1, 2)
    with threadpool_limits(1):  # sums must not depend on the number of cores
        vectors = _learn(unit_rows(_principal_components(start.lookup(words), settings.dim)), pair_rows, settings)
    return EmbeddingTable(
        rows, at_glove_scale(vectors), f"PARAGRAM-style, trained on {len(known):,} pairs from {corpus}"
    )


def _principal_components(vectors: Matrix, dim: int) -> Matrix:
    centred = vectors - vectors.mean(axis=0)
    components: Matrix = centred @ principal_axes(centred, dim)
    return components


def _learn(start: Matrix, pairs: NDArray[np.intp], settings: ParagramSettings) -> Matrix:
    """Adagrad on the margin loss plus a pull toward `start`."""
    vectors, squared_gradients = start.copy(), np.full_like(start, 1e-8)
    random = np.random.RandomState(settings.seed)  # its stream is frozen, so the vectors outlive numpy's upgrades
    for _ in range(settings.epochs):
        shuffled = pairs[random.permutation(len(pairs))]
        for first in range(0, len(pairs), settings.batch_size):
            rows, batch = np.unique(shuffled[first : first + settings.batch_size], return_inverse=True)
            gradient = margin_gradient(vectors[rows], batch.reshape(-1, 2), settings.margin)
            gradient += settings.pull * (vectors[rows] - start[rows])
            squared_gradients[rows] += gradient**2
            vectors[rows] -= settings.learning_rate * gradient / np.sqrt(squared_gradients[rows])
    return vectors


def margin_gradient(vectors: Matrix, pairs: NDArray[np.intp], margin: float) -> Matrix:
    """The gradient of max(0, margin - cos(word, partner) + cos(word, rival)), summed over both words of each pair.

    A word's rival is the batch's most similar word, other than itself and its partners.
    """
    word, partner = pairs.ravel(), pairs[:, ::-1].ravel()
    units = unit_rows(vectors)
    cosines = units @ units.T
    rivalry = cosines.copy()
    rivalry[word, word] = rivalry[word, partner] = -np.inf
    rival = rivalry.argmax(axis=1)[word]
    violated = margin - cosines[word, partner] + rivalry[word, rival] > 0

    by_cosine = np.zeros_like(cosines)
    np.add.at(by_cosine, (word[violated], partner[violated]), -1)
    np.add.at(by_cosine, (word[violated], rival[violated]), 1)
    by_unit = (by_cosine + by_cosine.T) @ units
    along = (by_unit * units).sum(axis=1, keepdims=True)
    gradient: Matrix = (by_unit - along * units) / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    return gradient
