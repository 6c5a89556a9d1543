"""The texts that one query is scored with, chosen in rounds: relevance feedback, from the model itself.

The cosine of two vectors is only a rough guide to a network's score, and none at all to that of an answer to a
question. But for one query, the score is close to a linear function of the text's vector, and the texts that were
scored so far show which function that is.
"""

import numpy as np
from numpy.typing import NDArray

from .pairing import Numbers, Scores, Vectors, best_first

FEWEST = 256  # texts that are scored for a query, unless the user names a number
_ROUND = 64  # the fewest texts of a round
_FEWEST_WATCHED = 20

_PENALTY = 0.2  # of the ridge regression, where the scored vectors lie at a distance of 1 from their mean
_COSINE_SPREAD = 1.5  # the cosine is one more feature, and at this scale it is hardly penalised
_ITERATIONS = 30
_TINY = 1e-6


class Shortlist:
    """The candidates for the `top` texts of one query, with their scores.

    Without a `size`, it grows until its later half holds none of the best. So the worse the vectors predict the
    scores, the longer it gets, and if they predict nothing it takes in every text.
    """

    def __init__(self, query: NDArray[np.float32], vectors: Vectors, top: int, size: int | None) -> None:
        self._query, self._vectors, self._top, self._size = query, vectors, top, size
        self._numbers: Numbers = np.empty(0, np.int64)
        self._scores: Scores = np.empty(0)

    def next_round(self) -> Numbers:
        """The texts to score next, and then to `add`. There are none once there are enough."""
        scored = len(self._numbers)
        missing = min(self._wanted(), len(self._vectors)) - scored
        if missing <= 0:
            return self._numbers[:0]
        count = max(_ROUND, scored // 3)
        if self._size is not None:
            count = min(count, missing)
        unscored = np.setdiff1d(np.arange(len(self._vectors)), self._numbers, assume_unique=True)
        return unscored[best_first(self._estimates()[unscored], count)]

    def add(self, numbers: Numbers, scores: Scores) -> None:
        self._numbers, self._scores = np.append(self._numbers, numbers), np.append(self._scores, scores)

    def best(self) -> tuple[Numbers, Scores]:
        """Of equal scores the earlier text comes first, as in an exact search."""
        in_order = np.argsort(self._numbers)
        chosen = in_order[best_first(self._scores[in_order], self._top)]
        return self._numbers[chosen], self._scores[chosen]

    def _wanted(self) -> int:
        if self._size is not None:
            return self._size
        # The runners-up count too: a few best texts may all come early by chance, while better ones lie beyond.
        watched = max(2 * self._top, _FEWEST_WATCHED)
        latest = best_first(self._scores, watched).max(initial=0)
        return max(FEWEST, 2 * (int(latest) + 1))

    def _estimates(self) -> NDArray[np.float32]:
        """A number for each text, which is higher where the scores so far suggest a higher score."""
        cosines = np.vecdot(self._vectors, self._query)
        if len(np.unique(self._scores)) < 2:
            return np.asarray(cosines)
        known_vectors, known_cosines = self._vectors[self._numbers], cosines[self._numbers]
        known_vectors -= known_vectors.mean(axis=0)
        known_cosines -= known_cosines.mean()
        vector_scale = 1 / (np.sqrt(np.vecdot(known_vectors, known_vectors).mean()) + _TINY)
        cosine_scale = _COSINE_SPREAD / (known_cosines.std() + _TINY)
        features = np.column_stack([vector_scale * known_vectors, cosine_scale * known_cosines])
        weights = _ridge(features, _log_ranks(self._scores))
        return np.asarray(np.vecdot(self._vectors, vector_scale * weights[:-1]) + cosine_scale * weights[-1] * cosines)


def _log_ranks(scores: Scores) -> NDArray[np.float64]:
    """Minus the logarithm of each score's rank, centred. Unlike scores, ranks are alike for every kind of model."""
    higher = len(scores) - np.searchsorted(np.sort(scores), scores, side="right")
    log_ranks = -np.log(10 + higher)  # the offset keeps the few best from outweighing the rest
    return np.asarray(log_ranks - log_ranks.mean())


def _ridge(features: NDArray[np.float32], targets: NDArray[np.float64]) -> NDArray[np.float32]:
    """The weights of a ridge regression. It avoids matrix products, whose threads spin on while the model runs."""
    from scipy.sparse.linalg import LinearOperator, lsqr

    columns = np.ascontiguousarray(features.T)
    products = LinearOperator(
        features.shape,
        matvec=lambda weights: np.vecdot(features, weights.astype(np.float32)),
        rmatvec=lambda errors: np.vecdot(columns, errors.astype(np.float32)),
        dtype=np.float32,
    )
    return np.asarray(lsqr(products, targets, damp=_PENALTY**0.5, iter_lim=_ITERATIONS)[0], np.float32)
