"""Which pairs of texts are worth scoring, and in what order. A text is a number here, and a pair a row of two."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Vectors = NDArray[np.float32]  # [texts, dim], of unit length
Scores = NDArray[np.float64]
Found = tuple[Numbers, Scores]  # texts or pairs, and their scores

TILE = 2048  # the side of the largest square of cosines that exists at once
FEWEST = 256  # texts that are scored for a query, unless the user names a number
_ROUND = 64  # the fewest texts of a round
_FEWEST_WATCHED = 20
_PENALTY = 0.2  # of the ridge regression, where the scored vectors lie at a distance of 1 from their mean
_COSINE_SPREAD = 1.5  # the cosine is one more feature, and at this scale it is hardly penalised
_ITERATIONS = 30
_TINY = 1e-6


def best_first(values: NDArray[np.floating], count: int) -> Numbers:
    """The places of the `count` highest values. Of equal ones, the earlier comes first."""
    contenders = np.arange(len(values))
    if count < len(values):
        contenders = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return contenders[np.argsort(-values[contenders], kind="stable")[:count]]


class BestPairs:
    """Keeps the `count` pairs with the highest values among those that it is offered, and none up to `floor`."""

    def __init__(self, count: int, floor: float = -np.inf) -> None:
        self.count, self.floor = count, floor
        self._pairs, self._values = [np.empty((0, 2), np.int64)], [np.empty(0)]
        self._held = 0

    def offer(self, pairs: Numbers, values: NDArray[np.floating]) -> None:
        passing = values > self.floor
        if not passing.any():
            return
        self._pairs.append(pairs[passing])
        self._values.append(values[passing].astype(np.float64))
        self._held += len(self._values[-1])
        if self._held >= 2 * self.count:
            pairs, values = self.result()
            self._pairs, self._values, self._held, self.floor = [pairs], [values], len(values), float(values[-1])

    def result(self) -> Found:
        """The pairs and their values, best first."""
        pairs, values = np.concatenate(self._pairs), np.concatenate(self._values)
        order = best_first(values, self.count)
        return pairs[order], values[order]


def nearest(queries: Vectors, texts: Vectors, count: int) -> Iterator[tuple[Numbers, NDArray[np.float32]]]:
    """For each query, the `count` texts with the highest cosines, and those."""
    step = max(1, TILE**2 // max(len(texts), 1))
    for start in range(0, len(queries), step):
        block = queries[start : start + step]
        # For one query a matrix product gains little, and its threads go on spinning while the model needs the cores.
        for cosines in block @ texts.T if len(block) > 1 else [np.vecdot(texts, block[0])]:
            chosen = best_first(cosines, count)
            yield chosen, cosines[chosen]


def closest_pairs(first: Vectors, second: Vectors, best: BestPairs, on_progress: Callable[[float], None]) -> Found:
    """Offer `best` every pair i < j with the cosine of `first[i]` and `second[j]`, and return what it keeps."""
    corners = list(_corners(len(first), TILE))
    for done, (top, left) in enumerate(corners, 1):
        cosines = first[top : top + TILE] @ second[left : left + TILE].T
        if top == left:
            cosines[np.tri(len(cosines), dtype=bool)] = -np.inf
        for start in range(0, len(cosines), TILE // 16):  # a strip at a time, so that the floor rises early
            strip = cosines[start : start + TILE // 16]
            rows, columns = np.divmod(np.flatnonzero(strip > best.floor), strip.shape[1])
            best.offer(np.column_stack([top + start + rows, left + columns]), strip[rows, columns])
        on_progress(done / len(corners))
    return best.result()


def all_pairs(count: int, side: int = 128) -> Iterator[Numbers]:
    """Every pair i < j, in squares that each have few texts and many pairs."""
    for top, left in _corners(count, side):
        square = np.mgrid[top : min(top + side, count), left : min(left + side, count)].reshape(2, -1).T
        yield square[square[:, 0] < square[:, 1]]


def sharing_texts(pairs: Numbers) -> Numbers:
    """An order of the pairs in which neighbours tend to have texts in common, by the Cuthill-McKee algorithm."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    count = int(pairs.max(initial=0)) + 1
    graph = csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    places = np.argsort(reverse_cuthill_mckee(graph))
    return np.argsort(places[pairs].max(axis=1), kind="stable")


def runs(pairs: Numbers, most_texts: int, most_pairs: int) -> Iterator[Numbers]:
    """The pairs in order, cut into the longest runs that stay within both limits."""
    while len(pairs):
        _, first_places = np.unique(pairs[:most_pairs], return_index=True)
        end = np.sort(first_places)[most_texts] // 2 if len(first_places) > most_texts else most_pairs
        yield pairs[:end]
        pairs = pairs[end:]


def _corners(count: int, side: int) -> Iterator[tuple[int, int]]:
    """Of the squares that cover a matrix's upper triangle."""
    return ((top, left) for top in range(0, count, side) for left in range(top, count, side))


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

    def best(self) -> Found:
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
