"""Scale rows of vectors, and find their principal axes."""

import numpy as np
from numpy.typing import NDArray

GLOVE_RMS = 0.35  # trained vectors are brought to this size, so that no input drowns another
COMMON_WORDS = 50_000  # vector files put frequent words first


def unit_rows(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths: NDArray[np.float32] = np.linalg.norm(vectors, axis=1, keepdims=True)
    units: NDArray[np.float32] = np.divide(vectors, np.maximum(lengths, 1e-12))
    return units


def at_glove_scale(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return unit_rows(vectors) * np.float32(GLOVE_RMS * vectors.shape[1] ** 0.5)


def principal_axes(centred: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """The directions in which these rows vary most, as [dim, count]."""
    axes = np.linalg.eigh((centred.T @ centred).astype(np.float64)).eigenvectors[:, ::-1][:, :count]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])  # LAPACK may return either sign
    return axes.astype(np.float32)
