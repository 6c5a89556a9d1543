"""Any system's vectors and scores for plain texts, in bounded memory."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.data.normalisation import plain_text
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.embeddings.coverage import describe_unknown
from mpsim.pipeline.embeddings.linalg import unit_rows
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.systems import BUILT_IN

from ..storage.contents import ModelContents
from .fallback import fallback_vectors
from .pairing import Numbers, Vectors, runs
from .progress import progress

logger = logging.getLogger(__name__)

TEXTS_AT_ONCE = 1024  # MP-CNN holds 160 kB of features for each
PAIRS_AT_ONCE = 8192
_JUDGED_TEXTS = 100  # enough to notice a list in a language that the model doesn't know
_ANY_TEXT = "A cat sleeps."


class Matcher:
    """A model as a search sees it. A model of classes scores a pair by the probability of the class `by`."""

    def __init__(
        self, contents: ModelContents, tokenise: Callable[[Sequence[str]], list[Sentence]], by: str | None = None
    ) -> None:
        self._calibrated, self._tables, self._by = contents.calibrated, contents.tables, by
        self._model: Any = contents.calibrated.model  # the methods that a search asks for are optional
        has_cosines = hasattr(self._model, "from_cosines") and hasattr(self._model, "sentence_vectors")
        self.scores_by_cosine = has_cosines and not contents.description.target.classes
        reads_words = any(isinstance(table, EmbeddingTable) for table in self._tables.values())
        # An encoder cuts text into tokens of its own, and spaCy takes seconds to start.
        self._tokenise = _whole if has_cosines and contents.system.name in BUILT_IN and not reads_words else tokenise

    def vectors(self, texts: Sequence[str], *, queries: bool = False) -> Vectors:
        """[texts, dim], of unit length."""
        if not texts:
            return self._vectors([_ANY_TEXT], queries)[:0]
        self.warn_of_unknown(texts)
        by_length = np.argsort([-len(text) for text in texts], kind="stable")  # so that little is padding
        vectors = np.empty(0, np.float32)
        with progress(f"Encoding {counted(len(texts), 'text')}") as show:
            for start in range(0, len(texts), TEXTS_AT_ONCE):
                chosen = by_length[start : start + TEXTS_AT_ONCE]
                found = self._vectors([texts[number] for number in chosen], queries)
                vectors = vectors if start else np.empty((len(texts), found.shape[1]), np.float32)
                vectors[chosen] = found
                show((start + len(chosen)) / len(texts))
        return vectors

    def gives(self, vector: Vectors, text: str, *, queries: bool = False) -> bool:
        """Whether this is the text's vector, but for rounding."""
        own = self._vectors([text], queries)[0]
        return own.shape == vector.shape and bool(np.linalg.norm(own - vector) < 1e-2)

    def from_cosines(self, cosines: NDArray[np.floating]) -> NDArray[np.float64]:
        """The scores of a model that `scores_by_cosine`."""
        with _refusing_nan():
            return self._calibrated.scores_of(self._model.from_cosines(cosines.astype(np.float64).clip(-1, 1)))

    def scored(
        self, texts: Sequence[str], groups: Iterable[Numbers], total: int
    ) -> Iterator[tuple[Numbers, NDArray[np.float64]]]:
        """The `total` pairs of the groups, in order and some at a time, with their scores. A pair numbers two texts."""
        done = 0
        with progress(f"Scoring {counted(total, 'pair')}") as show:
            for pairs in (run for group in groups for run in runs(group, TEXTS_AT_ONCE, PAIRS_AT_ONCE)):
                numbers, places = np.unique(pairs.ravel(), return_inverse=True)
                sentences = self._tokenise([texts[number] for number in numbers])
                sides = [sentences[place] for place in places]
                yield pairs, self._scores(Pairs(sides[::2], sides[1::2]))
                show((done := done + len(pairs)) / total)

    def scores(self, texts: Sequence[str], pairs: Numbers) -> NDArray[np.float64]:
        return np.concatenate([np.empty(0), *(scores for _, scores in self.scored(texts, [pairs], len(pairs)))])

    def warn_of_unknown(self, texts: Sequence[str]) -> None:
        sample = self._tokenise(texts[:: len(texts) // _JUDGED_TEXTS + 1])
        if unknown := describe_unknown(sample, [*self._tables.values(), self._model]):
            logger.warning(
                f"In a sample, the model can't read {unknown}: most of their words are unknown to its vectors or "
                "encoder, so what it finds for them means little."
            )

    def _scores(self, pairs: Pairs[Sentence]) -> NDArray[np.float64]:
        with _refusing_nan():
            if hasattr(self._model, "predict_shared"):
                scores = self._calibrated.scores_of(self._model.predict_shared(pairs, self._tables))
            else:
                scores = self._calibrated.score(pairs, self._tables)
        return scores if self._by is None else scores[:, self._calibrated.target.classes.index(self._by)]

    def _vectors(self, texts: Sequence[str], queries: bool) -> Vectors:
        sentences = self._tokenise(texts)
        if not hasattr(self._model, "sentence_vectors"):
            return unit_rows(fallback_vectors(sentences, self._tables))
        vectors = np.asarray(self._model.sentence_vectors(sentences, self._tables, queries=queries), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise UserError(
                "The system's `sentence_vectors` must give a row of finite numbers a sentence, "
                f"and gave {vectors.shape} for {len(texts)}."
            )
        return unit_rows(vectors)


def _whole(texts: Sequence[str]) -> list[Sentence]:
    return [Sentence(plain_text(text), ()) for text in texts]


@contextmanager
def _refusing_nan() -> Iterator[None]:
    try:
        yield
    except FloatingPointError as error:
        raise UserError(f"Can't search: {error}. Train it again, with a lower learning rate.") from None
