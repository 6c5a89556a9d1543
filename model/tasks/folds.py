"""Deal pairs into the folds of a cross-validation."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray


def shuffled(count: int) -> NDArray[np.int64]:
    """The same order of so many rows every time. RandomState's stream is frozen, so it outlives numpy's upgrades."""
    return np.random.RandomState(0).permutation(count)


def deal(labels: NDArray[np.float64], groups: Sequence[Sequence[int]], count: int) -> NDArray[np.int64]:
    """The fold of each pair. The rows of a group stay together, and the folds get like sizes and labels.

    Large groups go first, so that small ones can even the sizes out. Those of one size go in the order of their labels,
    and each fold gets a share of them by the room that it has left.
    """
    tie_breaker = shuffled(len(labels))
    ordered = sorted(groups, key=lambda rows: (-len(rows), sum(labels[row] for row in rows), tie_breaker[rows[0]]))
    folds, sizes = np.zeros(len(labels), np.int64), [0] * count
    for size, alike in groupby(ordered, len):
        before = list(sizes)
        room = {fold: len(labels) / count - had for fold, had in enumerate(before) if had * count < len(labels)}
        for rows in alike:
            _, fold = min(((sizes[fold] - before[fold] + size / 2) / left, fold) for fold, left in room.items())
            folds[rows] = fold
            sizes[fold] += size
    return folds
