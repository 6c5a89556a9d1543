"""Skip-gram vectors for words or tags, learnt from a task's training sentences or from a text file."""

import itertools
from collections.abc import Sequence
from typing import Literal

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Sentence

from ..settings import Word2VecSettings
from ..table import EmbeddingTable
from .scale import at_glove_scale


def tokens_of(sentence: Sentence, keyed_by: Literal["word", "tag"]) -> tuple[str, ...]:
    return sentence.tags if keyed_by == "tag" else sentence.words


def train_word2vec(
    texts: Sequence[Sequence[str]], keyed_by: Literal["word", "tag"], settings: Word2VecSettings, corpus: str
) -> EmbeddingTable:
    from gensim.models import Word2Vec
    from threadpoolctl import threadpool_limits

    if keyed_by == "word":
        lower = {word: word.lower() for word in set(itertools.chain.from_iterable(texts))}
        texts = [[lower[word] for word in text] for text in texts]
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
