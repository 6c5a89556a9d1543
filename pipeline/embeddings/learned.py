"""Vectors that are learnt here: word2vec and fastText from text, and PARAGRAM from pairs of paraphrases."""

import itertools
import logging
import struct
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from mpsim.pipeline.core.decoding import TextFile
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import cached_folder, checksum, value_digest
from mpsim.pipeline.core.resources import allowed_memory
from mpsim.pipeline.core.text import size
from mpsim.pipeline.data.pairs import Sentence
from mpsim.pipeline.data.tokeniser import Tokeniser

from .settings import FastTextSettings, ParagramSettings, Word2VecSettings
from .table import (
    COMMON_WORDS,
    GLOVE_RMS,
    EmbeddingTable,
    Hashing,
    KeyedBy,
    SubwordTable,
    at_glove_scale,
    principal_axes,
    unit_rows,
)

if TYPE_CHECKING:
    from gensim.models.fasttext import FastTextKeyedVectors

logger = logging.getLogger(__name__)

Matrix = NDArray[np.float32]

_SIZES = struct.Struct("=8x i 28x i 24x i")  # in a .bin file's header: the dimensions, the buckets and the words
_CACHE = "corpora/2"  # count up when a change to the tokens makes old results wrong
_WORDS = "words.txt"
_CHARACTERS_AT_ONCE = 2_000_000
_MAX_LINE_LENGTH = 100_000


def train_word2vec(
    sentences: Iterable[Sentence], keyed_by: KeyedBy, settings: Word2VecSettings, corpus: str
) -> EmbeddingTable:
    from gensim.models import Word2Vec

    if keyed_by == "tag":
        texts = [sentence.tags for sentence in sentences]
    else:
        texts = [tuple(sys.intern(word.lower()) for word in sentence.words) for sentence in sentences]
    if not any(texts):
        raise UserError(f"There are no {keyed_by}s to learn vectors from in {corpus}.")
    with threadpool_limits(1):
        # One worker repeats its result. Dropping frequent tokens suits words, but would drop most of the few tags.
        learnt = Word2Vec(
            texts,
            sg=1,
            vector_size=settings.dim,
            window=settings.window,
            epochs=settings.epochs,
            seed=settings.seed,
            sample=1e-3 if keyed_by == "word" else 0,
            min_count=1,
            workers=1,
        ).wv
    # On little text all vectors share one large component, which tells no two tokens apart.
    vectors = at_glove_scale(learnt.vectors - learnt.vectors.mean(axis=0))
    tokens = "Penn tags" if keyed_by == "tag" else "words"
    return EmbeddingTable(dict(learnt.key_to_index), vectors, f"word2vec on the {tokens} of {corpus}", keyed_by)


def train_fasttext(texts: Iterable[Sequence[str]], dim: int, settings: FastTextSettings, corpus: str) -> EmbeddingTable:
    """`texts` are in lower case, and are read once for the vocabulary and once for each epoch."""
    needed, free = 4 * settings.buckets * dim, allowed_memory()
    if needed > free:
        raise UserError(
            f"fastText's n-grams would take {size(needed)} of memory, and {size(free)} is free. "
            "Lower embeddings.fasttext.buckets."
        )
    from gensim.models import FastText

    model = FastText(
        sg=1,
        vector_size=dim,
        window=settings.window,
        epochs=settings.epochs,
        alpha=settings.learning_rate,
        min_count=settings.min_count,
        min_n=settings.ngrams[0],
        max_n=settings.ngrams[1],
        bucket=settings.buckets,
        seed=settings.seed,
        workers=settings.threads,
    )
    model.build_vocab(texts)
    if not len(model.wv):
        raise UserError(
            f"No word of {corpus} occurs {settings.min_count} time(s), so there are no fastText vectors to learn. "
            "Add text, or lower embeddings.fasttext.min_count."
        )
    with threadpool_limits(1):
        model.train(texts, total_examples=model.corpus_count, epochs=settings.epochs)
    # One factor for all rows, and no centring, unlike word2vec's. Frequent words come out short, which is a
    # useful weighting, and an unknown word's vector stays the mean of its n-grams'.
    spread = float(np.sqrt(np.square(model.wv.vectors).mean(dtype=np.float64)))
    if not np.isfinite(spread):
        raise UserError(f"fastText diverged on {corpus}. Lower embeddings.fasttext.learning_rate.")
    return _table(model.wv, f"fastText on {corpus}", GLOVE_RMS / spread)


def read_fasttext(path: Path) -> EmbeddingTable:
    """A .bin file of the fastText program. gensim holds all of it in memory."""
    from gensim.models.fasttext import load_facebook_vectors

    try:
        _check_size(path)
        return _table(load_facebook_vectors(str(path)), path.name)
    except NotImplementedError:
        raise UserError(f"{path} is a fastText classifier. Use a model of word vectors, or a .vec file.") from None
    except (AssertionError, ValueError, struct.error):
        raise UserError(f"{path}: the fastText model is cut off, damaged or quantised. Fetch it again.") from None


def _check_size(path: Path) -> None:
    """gensim would read for ever from a file that ends within its list of words."""
    with path.open("rb") as file:
        dim, buckets, words = _SIZES.unpack(file.read(_SIZES.size))
    if path.stat().st_size < 4 * dim * (words + buckets):
        raise ValueError("too short for its vectors")


def _table(learnt: "FastTextKeyedVectors", source: str, factor: float = 1) -> EmbeddingTable:
    rows, vectors = dict(learnt.key_to_index), learnt.vectors * np.float32(factor)
    used = np.unique(np.concatenate(learnt.buckets_word))
    if not used.size:
        return EmbeddingTable(rows, vectors, source)
    buckets = {str(bucket): row for row, bucket in enumerate(used.tolist())}
    ngrams = EmbeddingTable(buckets, learnt.vectors_ngrams[used] * np.float32(factor), source)
    hashing = Hashing(shortest=learnt.min_n, longest=learnt.max_n, buckets=learnt.bucket)
    return SubwordTable(rows, vectors, source, ngrams=ngrams, hashing=hashing)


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


def read_corpus(path: Path, tokeniser: Tokeniser) -> Iterator[Sentence]:
    count = 0
    for batch in _batches(_lines(_existing(path))):
        yield from tokeniser(batch)
        count += len(batch)
        logger.info(f"{path}: read {count:,} lines")


def streamed_words(path: Path) -> Iterable[list[str]]:
    """Each line's words in lower case, as often as they are asked for. They are split once, into the user's cache."""
    from gensim.models.word2vec import LineSentence

    def split(folder: Path) -> None:
        folder.mkdir()
        with (folder / _WORDS).open("w", encoding="utf-8") as file:
            file.writelines(" ".join(sentence.words).lower() + "\n" for sentence in read_corpus(path, Tokeniser()))

    name = value_digest([checksum(_existing(path)), version("spacy")])
    lines: Iterable[list[str]] = LineSentence(str(cached_folder(f"{_CACHE}/{name}", split) / _WORDS))
    return lines


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"{path}: no such text file. Correct its setting under `embeddings`.")
    return path


def _batches(lines: Iterable[str]) -> Iterator[list[str]]:
    """Of about the same number of characters, since a line may be a word or an article."""
    lines, copy = itertools.tee(lines)
    placed = zip(itertools.accumulate(map(len, copy)), lines, strict=True)
    for _, batch in itertools.groupby(placed, lambda item: item[0] // _CHARACTERS_AT_ONCE):
        yield [line for _, line in batch]


def _lines(path: Path) -> Iterator[str]:
    with path.open("rb") as stream:
        yield from (line for _, line in TextFile(stream, str(path), longest=_MAX_LINE_LENGTH) if line.strip())
