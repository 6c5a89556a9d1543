"""Skip-gram vectors for words or tags, learnt from a task's training sentences or from a text file."""

import sys
from collections.abc import Iterable

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Sentence

from ..linalg import at_glove_scale
from ..settings import Word2VecSettings
from ..table import EmbeddingTable, KeyedBy


def train_word2vec(
    sentences: Iterable[Sentence], keyed_by: KeyedBy, settings: Word2VecSettings, corpus: str
) -> EmbeddingTable:
    from gensim.models import Word2Vec
    from threadpoolctl import threadpool_limits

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
