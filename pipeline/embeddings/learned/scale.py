"""Bring vectors that we train to the size of GloVe's, so that no input drowns another."""

import numpy as np
from numpy.typing import NDArray

GLOVE_RMS = 0.35


def unit_rows(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths: NDArray[np.float32] = np.linalg.norm(vectors, axis=1, keepdims=True)
    units: NDArray[np.float32] = np.divide(vectors, np.maximum(lengths, 1e-12))
    return units


def at_glove_scale(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return unit_rows(vectors) * np.float32(GLOVE_RMS * vectors.shape[1] ** 0.5)
