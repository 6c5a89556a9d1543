"""The kernels' view of the similarity layer: a sentence is one row of floats, and a table says what to compare."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .architecture import Architecture

SIGNS = {"max": 1, "min": -1, "mean": 0}  # to the kernels, min pooling is max pooling of the negated values


class FeatureLayout:
    """Where the parts of a `Representation` lie in a sentence's row, and which of them the algorithms compare."""

    def __init__(self, architecture: Architecture, dim: int) -> None:
        poolings, widths = len(architecture.poolings), architecture.max_window
        self.filters = architecture.filters(dim)
        self._shapes = [
            (poolings, widths, self.filters),
            (0 if architecture.infinite_window == "none" else poolings, dim),
            (len(architecture.block_b_poolings), widths, architecture.per_dimension_filters, dim),
        ]
        self._ends = np.cumsum([math.prod(shape) for shape in self._shapes])
        self.size = int(self._ends[-1])

        block_a, infinite, block_b = (part[0, ..., 0] for part in self.parts(np.arange(self.size)[None]))
        matrices = np.column_stack([block_a, infinite]) if architecture.infinite_window == "joined" else block_a
        regions = [(0, 0, self.size)] if architecture.flatten else []
        if architecture.uses_vertical:
            regions += [(x, y, self.filters) for starts in matrices for x in starts for y in starts]
            regions += [(x, x, dim) for x in infinite if architecture.infinite_window == "separate"]
            regions += [(x, x, dim) for x in block_b.flat]
        # For comU2: [poolings, widths], where each width's filters start.
        self.matrices = np.array(matrices if architecture.uses_horizontal else matrices[:0])
        # For comU1: [regions, 3], the start in the first sentence, the start in the second, and the length.
        self.regions = np.array(regions, np.int64).reshape(-1, 3)

    def parts(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        """Views of block A, the width ∞ and block B, shaped as in a `Representation`."""
        parts = np.split(rows, self._ends[:-1], axis=1)
        return [part.reshape(len(rows), *shape) for part, shape in zip(parts, self._shapes, strict=True)]
