"""Retrieval: each pair's first text must find its second among the second texts of all the pairs."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]

_CELLS = 1 << 22  # of the cosines that are held at once


class Relevance:
    """Which texts are no wrong answers to a query: those of the right pairs of its cluster.

    Attributes:
        queries: The number of each pair's first text.
        documents: The number of each pair's second text. A text has one number on both sides.
        right: Whether each pair is a match. The others hold the negatives that the user gave.
    """

    def __init__(
        self, a: Sequence[Hashable], b: Sequence[Hashable], labels: NDArray[np.floating], clusters: Sequence[str]
    ) -> None:
        from scipy.sparse import csr_array

        numbers: dict[Hashable, int] = {}
        self.queries, self.documents = (
            np.array([numbers.setdefault(text, len(numbers)) for text in side]) for side in (a, b)
        )
        self.right, self._clusters = labels == 1, np.unique(clusters, return_inverse=True)[1]
        owners = np.tile(self._clusters[self.right], 2)
        texts = np.concatenate([self.queries[self.right], self.documents[self.right]])
        shape = self._clusters.max() + 1, len(numbers)
        self._members = csr_array((np.ones(len(texts), bool), (owners, texts)), shape)

    def wrong(self, rows: Rows, others: Rows) -> NDArray[np.bool_]:
        """[rows, others]: whether the second text of the other pair is a wrong answer to the first text of the row."""
        return np.asarray(~self._members[self._clusters[rows]][:, self.documents[others]].toarray())

    def ranks(self, queries: NDArray[np.floating], documents: NDArray[np.floating]) -> NDArray[np.float64]:
        """The rank of each pair's second text among the wrong answers, by the vectors of both sides. A tie loses."""
        queries, documents = _unit(queries), _unit(documents)
        _, pool, places = np.unique(self.documents, return_index=True, return_inverse=True)
        candidates, found = documents[pool].T, []
        for rows in np.array_split(np.arange(len(queries)), 1 + len(queries) * len(pool) // _CELLS):
            cosines = queries[rows] @ candidates
            own = cosines[np.arange(len(rows)), places[rows], None]
            found.append(1 + np.sum((cosines >= own) & self.wrong(rows, pool), axis=1))
        return np.concatenate(found).astype(np.float64)


def _unit(vectors: NDArray[np.floating]) -> NDArray[np.floating]:
    if not np.isfinite(vectors).all():
        raise FloatingPointError("the model's vectors are not finite")
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12))
