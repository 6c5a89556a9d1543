"""Any system's vectors and scores for plain texts, in bounded memory."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.core.text import counted, duration
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.coverage import are_unknown, describe_unknown
from mpsim.pipeline.embeddings.table import EmbeddingTable, unit_rows, unknown_vector

from ..storage.contents import ModelContents
from .pairing import Found, Numbers, Scores, Vectors, runs

logger = logging.getLogger(__name__)

TEXTS_AT_ONCE = 1024  # MP-CNN holds 160 kB of features for each
PAIRS_AT_ONCE = 8192
_JUDGED_TEXTS = 100  # enough to notice a list in a language that the model doesn't know
_SPELLING_DIM = 256
QUIET_SECONDS, LOG_SECONDS = 1.0, 10.0

Scorer = Callable[[Numbers], Scores]  # of some pairs, each the numbers of a first and of a second text


class Encoded(NamedTuple):
    """A model's vectors of some texts, as directions for cosines and the lengths that make them whole again."""

    directions: Vectors
    lengths: NDArray[np.float32]

    def whole(self, numbers: Numbers) -> NDArray[np.float32]:
        return self.directions[numbers] * self.lengths[numbers, None]


class Matcher:
    """A model as a search sees it. A model of classes scores a pair by the probability of the class number `by`.

    Attributes:
        scores_by_cosine: A pair's score rises with the cosine of its vectors, and depends on nothing else.
        scores_by_vectors: A pair's score follows from its vectors, so no text needs to be read twice.
    """

    def __init__(
        self, contents: ModelContents, tokenise: Callable[[Sequence[str]], list[Sentence]], by: int | None = None
    ) -> None:
        self._calibrated, self._tables, self._tokenise, self._by = contents.calibrated, contents.tables, tokenise, by
        self._model: Any = contents.calibrated.model  # the methods that a search asks for are optional
        has_cosines = hasattr(self._model, "from_cosines") and hasattr(self._model, "sentence_vectors")
        self.scores_by_cosine = has_cosines and not contents.description.target.classes
        self._is_one_encoder = contents.is_one_encoder
        self._has_head = getattr(self._model, "compares_vectors", False)
        self.scores_by_vectors = has_cosines or self._has_head

    def vectors(self, texts: Sequence[str], *, queries: bool = False) -> Encoded:
        if not texts:
            directions, lengths = self._vectors(["Any text."], queries)  # to learn how long the vectors are
            return Encoded(directions[:0], lengths[:0])
        self.warn_of_unknown(texts)
        by_length = np.argsort([-len(text) for text in texts], kind="stable")  # so that little is padding
        directions, lengths = np.empty(0, np.float32), np.empty(len(texts), np.float32)
        with progress(f"Encoding {counted(len(texts), 'text')}") as show:
            for start in range(0, len(texts), TEXTS_AT_ONCE):
                chosen = by_length[start : start + TEXTS_AT_ONCE]
                found = self._vectors([texts[number] for number in chosen], queries)
                if start == 0:
                    directions = np.empty((len(texts), found.directions.shape[1]), np.float32)
                directions[chosen], lengths[chosen] = found
                show((start + len(chosen)) / len(texts))
        return Encoded(directions, lengths)

    def reproduces(self, vector: Vectors, text: str, *, queries: bool = False) -> bool:
        """Whether this is the direction of the text's vector, but for rounding."""
        own = self._vectors([text], queries).directions[0]
        return own.shape == vector.shape and bool(np.linalg.norm(own - vector) < 1e-2)

    def from_cosines(self, cosines: NDArray[np.floating], if_likeliest: bool = False) -> Scores:
        """The scores of a model whose outputs follow from the cosines."""
        return self._scores(self._model.from_cosines(cosines.astype(np.float64).clip(-1, 1)), if_likeliest)

    def text_scorer(self, first: Sequence[str], second: Sequence[str], *, if_likeliest: bool = False) -> Scorer:
        """Scores pairs by reading their texts. With `if_likeliest`, a pair of another class than `by` gets -inf."""
        predict = getattr(self._model, "predict_shared", self._model.predict)

        def score(pairs: Numbers) -> Scores:
            texts = [*(first[number] for number in pairs[:, 0]), *(second[number] for number in pairs[:, 1])]
            sentences = self._tokenise(texts)
            outputs = predict(Pairs(sentences[: len(pairs)], sentences[len(pairs) :]), self._tables)
            return self._scores(outputs, if_likeliest)

        return score

    def vector_scorer(self, first: Encoded, second: Encoded, *, if_likeliest: bool = False) -> Scorer:
        """As `text_scorer`, from the texts' vectors, for a model that `scores_by_vectors`."""

        def score(pairs: Numbers) -> Scores:
            a, b = pairs.T
            if self._has_head:
                return self._scores(self._model.from_vectors(first.whole(a), second.whole(b)), if_likeliest)
            return self.from_cosines(np.vecdot(first.directions[a], second.directions[b]), if_likeliest)

        return score

    def warn_of_unknown(self, texts: Sequence[str]) -> None:
        sample = self._tokenise(texts[:: len(texts) // _JUDGED_TEXTS + 1])
        unknown = describe_unknown(sample, [*self._tables.values(), self._model])
        if unknown:
            logger.warning(
                f"In a sample, the model can't read {unknown}: most of their words are unknown to its vectors or "
                "encoder, so what it finds for them means little."
            )

    def unreadable(self, texts: Sequence[str], among: Numbers) -> Numbers:
        """Those `among` the texts that are mostly unknown tokens, and so all look alike to an encoder."""
        if not self._is_one_encoder:  # an unknown word has a vector of its own
            return among[:0]
        sentences = self._tokenise([texts[number] for number in among])
        return among[np.flatnonzero(are_unknown(sentences, [*self._tables.values(), self._model]))]

    def _scores(self, outputs: NDArray[np.floating], if_likeliest: bool) -> Scores:
        scores = self._calibrated.scores_of(outputs)
        if self._by is None:
            return scores
        if if_likeliest:
            return np.where(scores.argmax(axis=1) == self._by, scores[:, self._by], -np.inf)
        return scores[:, self._by]

    def _vectors(self, texts: Sequence[str], queries: bool) -> Encoded:
        sentences = self._tokenise(texts)
        if hasattr(self._model, "sentence_vectors"):
            vectors = np.asarray(self._model.sentence_vectors(sentences, self._tables, queries=queries), np.float32)
        else:
            vectors = _fallback_vectors(sentences, self._tables)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise UserError(
                "The system's `sentence_vectors` must give a row of finite numbers a sentence, "
                f"and gave {vectors.shape} for {len(texts)}."
            )
        return Encoded(unit_rows(vectors), np.linalg.norm(vectors, axis=1))


def scored(score: Scorer, groups: Iterable[Numbers], total: int) -> Iterator[Found]:
    """The `total` pairs of the groups, in order and some of one group at a time, with their scores."""
    done = 0
    with progress(f"Scoring {counted(total, 'pair')}") as show:
        for group in groups:
            for pairs in runs(group, TEXTS_AT_ONCE, PAIRS_AT_ONCE):
                yield pairs, score(pairs)
                done += len(pairs)
                show(done / total)


def all_scores(score: Scorer, pairs: Numbers) -> Scores:
    return np.concatenate([np.empty(0), *(scores for _, scores in scored(score, [pairs], len(pairs)))])


def _fallback_vectors(sentences: Sequence[Sentence], tables: Tables) -> NDArray[np.float32]:
    """For a system without vectors: how a sentence's words are spelt, beside their mean in each table of words."""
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


@contextmanager
def progress(activity: str) -> Iterator[Callable[[float], None]]:
    """Yield a function to tell the share that is done. A long step gets a bar on a terminal, or else log lines."""
    started = logged = time.monotonic()
    bars: Bars | None = None

    def show(share: float) -> None:
        nonlocal bars, logged
        now = time.monotonic()
        if now < started + QUIET_SECONDS or not 0 < share < 1:
            return
        left = f"about {duration((now - started) * (1 - share) / share)} left"
        bars = bars or stack.enter_context(Bars())
        bars.show([(f"{activity}, {left}", share)])
        if not bars.visible and now >= logged + LOG_SECONDS:
            logger.info(f"{activity}: {share:.0%} done; {left}.")
            logged = now

    with ExitStack() as stack:
        yield show
