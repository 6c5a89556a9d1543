"""How a model is judged in a task of retrieval."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.retrieval import Relevance
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

RETRIEVERS = ("bi_encoder", "cosine")  # the systems whose scores are their vectors' cosines


def relevance_of(pairs: Pairs[Sentence]) -> Relevance:
    texts = pairs.as_text()
    return Relevance(texts.a, texts.b, pairs.gold, pairs.groups or ())


def retrieval_ranks(model: Any, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.float64]:
    """The rank at which the model's `sentence_vectors` find each pair's second sentence, among those of all pairs."""

    def vectors(side: Any, queries: bool) -> NDArray[np.float32]:
        rows: dict[Sentence, int] = {}
        chosen = [rows.setdefault(sentence, len(rows)) for sentence in side]
        return np.asarray(model.sentence_vectors(list(rows), tables, queries=queries))[chosen]

    return relevance_of(pairs).ranks(vectors(pairs.a, True), vectors(pairs.b, False))
