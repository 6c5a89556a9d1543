"""Which pairs of texts are worth scoring, and in what order. A text is a number here, and a pair a row of two."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
Vectors = NDArray[np.float32]  # [texts, dim], of unit length
Scores = NDArray[np.float64]

TILE = 2048  # the side of the largest square of cosines that exists at once


def best_first(values: NDArray[np.floating], count: int) -> Numbers:
    """The places of the `count` highest values. Of equal ones, the earlier comes first."""
    contenders = np.arange(len(values))
    if count < len(values):
        contenders = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return contenders[np.argsort(-values[contenders], kind="stable")[:count]]


class BestPairs:
    """Keeps the `count` pairs with the highest values among those that it is offered, and none up to `floor`."""

    def __init__(self, count: int, floor: float = -np.inf) -> None:
        self._count, self.floor = count, floor
        self._pairs, self._values = [np.empty((0, 2), np.int64)], [np.empty(0)]
        self._held = 0

    def offer(self, pairs: Numbers, values: NDArray[np.floating]) -> None:
        if not (passing := values > self.floor).any():
            return
        self._pairs.append(pairs[passing])
        self._values.append(values[passing].astype(np.float64))
        self._held += len(self._values[-1])
        if self._held >= 2 * self._count:
            pairs, values = self.result()
            self._pairs, self._values, self._held, self.floor = [pairs], [values], len(values), float(values[-1])

    def result(self) -> tuple[Numbers, NDArray[np.float64]]:
        """The pairs and their values, best first."""
        pairs, values = np.concatenate(self._pairs), np.concatenate(self._values)
        order = best_first(values, self._count)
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


def closest_pairs(
    first: Vectors, second: Vectors, best: BestPairs, on_progress: Callable[[float], None] = lambda share: None
) -> tuple[Numbers, NDArray[np.float64]]:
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
