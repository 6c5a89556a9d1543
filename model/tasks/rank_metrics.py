"""Average precision and reciprocal rank of one group of answers.

Corpora often list the right answers first, so a tie must not be settled by position. Each metric is its exact mean over
all orders of the tied answers. Without ties, it is trec_eval's.
"""

import numpy as np
from numpy.typing import NDArray


def precision_and_reciprocal_rank(scores: NDArray[np.float64], right: NDArray[np.bool_]) -> tuple[float, float]:
    """Both are 0 for a group with no right answer, as in trec_eval."""
    if not right.any():
        return 0.0, 0.0
    _, ties, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    hits = np.bincount(ties, right).astype(np.float64)
    return _average_precision(sizes, hits), _reciprocal_rank(sizes, hits)


def _average_precision(sizes: NDArray[np.intp], hits: NDArray[np.float64]) -> float:
    """From the number of answers, and of right ones, in each tie from the best score down."""
    size, hit, before, hits_before = np.repeat([sizes, hits, sizes.cumsum() - sizes, hits.cumsum() - hits], sizes, 1)
    ranks = np.arange(1, len(size) + 1)
    # Given a right answer at a rank, the tie's other right ones spread evenly over its other places.
    found = hits_before + 1 + (ranks - before - 1) * (hit - 1) / np.maximum(size - 1, 1)
    return float(np.sum(hit / size * found / ranks) / hits.sum())


def _reciprocal_rank(sizes: NDArray[np.intp], hits: NDArray[np.float64]) -> float:
    first = np.flatnonzero(hits)[0]
    places = np.arange(sizes[first] - int(hits[first]) + 1)  # that the tie's first right answer can take
    next_is_right = hits[first] / (sizes[first] - places)
    none_so_far = np.cumprod([1, *(1 - next_is_right[:-1])])
    return float(np.sum(none_so_far * next_is_right / (sizes[:first].sum() + places + 1)))
