"""fastText (Bojanowski et al. 2017) through gensim: learn it from text, or read a published model."""

import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.resources import allowed_memory
from mpsim.pipeline.core.text import size

from ..linalg import GLOVE_RMS
from ..settings import FastTextSettings
from ..subwords import Hashing, SubwordTable
from ..table import EmbeddingTable

if TYPE_CHECKING:
    from gensim.models.fasttext import FastTextKeyedVectors

_SIZES = struct.Struct("=8x i 28x i 24x i")  # in a .bin file's header: the dimensions, the buckets and the words


def train_fasttext(texts: Iterable[Sequence[str]], dim: int, settings: FastTextSettings, corpus: str) -> EmbeddingTable:
    """`texts` are in lower case, and are read once for the vocabulary and once for each epoch."""
    if (needed := 4 * settings.buckets * dim) > (free := allowed_memory()):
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
