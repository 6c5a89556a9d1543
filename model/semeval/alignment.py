"""Similarity by word alignment: section 3.3 of Arroyo-Fernández and Meza (2017), and our best-match variant."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]


class Categories(NamedTuple):
    """The embeddings that stand for a sentence S, at least one of each kind."""

    verbs: Array  # [N_v, d]
    nouns: Array  # [N_n, d]


def theta(x: Array, y: Array) -> Array:
    """The cosine similarity of each row of `x` with each row of `y`. That of a zero vector is 0."""
    return _directions(x) @ _directions(y).T


def mean_theta(x: Array, y: Array) -> float:
    """The mean of theta's matrix, which would itself take gigabytes for two long texts."""
    return float(_directions(x).mean(axis=0) @ _directions(y).mean(axis=0))


def d_c(a: Categories, b: Categories) -> float:
    """Equation 1a: the mean similarity of a's verbs with b's nouns. With the two swapped, it is 1b."""
    return mean_theta(a.verbs, b.nouns)


def s_f(a: Categories, b: Categories) -> float:
    """The paper's global score. It is a similarity, where the authors' code reports a distance."""
    return (d_c(a, b) + d_c(b, a)) / 2


def best_match(similarities: Array, weights_a: Array, weights_b: Array, floor: float) -> float:
    """Ours: each word's best match in the other sentence, averaged by weight, and then over the two directions.

    `similarities` is [words of a, words of b]. A match earns nothing up to `floor`, and rises from there to 1.
    """
    if not (weights_a.any() and weights_b.any()):
        return 0.0
    credit = (similarities - floor).clip(min=0) / (1 - floor)
    a_in_b = np.average(credit.max(axis=1), weights=weights_a)
    b_in_a = np.average(credit.max(axis=0), weights=weights_b)
    return float(a_in_b + b_in_a) / 2


def _directions(vectors: Array) -> Array:
    precise = vectors.astype(np.float64)
    lengths = np.linalg.norm(precise, axis=1, keepdims=True)
    return precise / np.where(lengths > 0, lengths, 1)
