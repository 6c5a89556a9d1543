"""Fewer dimensions, by principal components."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ..subwords import SubwordTable
from ..table import EmbeddingTable

COMMON_WORDS = 50_000  # vector files put frequent words first


def principal_axes(centred: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """The directions in which these rows vary most, as [dim, count]."""
    axes = np.linalg.eigh((centred.T @ centred).astype(np.float64)).eigenvectors[:, ::-1][:, :count]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])  # LAPACK may return either sign
    return axes.astype(np.float32)


def reduced(table: EmbeddingTable, dim: int) -> EmbeddingTable:
    """The table along the first `dim` principal axes of its common words."""
    common = np.asarray(table.vectors[:COMMON_WORDS], np.float32)
    with threadpool_limits(1):  # sums must not depend on the number of cores
        axes = principal_axes(common - common.mean(axis=0), dim)
        if isinstance(table, SubwordTable):
            table = replace(table, ngrams=replace(table.ngrams, vectors=table.ngrams.vectors @ axes))
        return replace(table, vectors=table.vectors @ axes)
