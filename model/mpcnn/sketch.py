"""A short vector for each sentence, whose cosine tells which pairs MP-CNN may score highest. The paper has none.

It holds the features of the widths 1 and ∞, which ignore the order of words: the wider filters would set a sentence far
from its own passive, which a trained model scores near the top. Each is weighted by how much the hidden layer minds a
difference in it, and a count sketch (Charikar et al., 2002) folds them into `LENGTH` values.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .architecture import Architecture
from .layout import FeatureLayout
from .sentence import SentenceModel, pool

LENGTH = 512
_LEAST_WEIGHT = 0.01  # of the mean, so that no feature is lost


def unordered_features(model: SentenceModel, sentences: Tensor, lengths: Tensor) -> Tensor:
    """[S, T, D] -> [S, features]: block A's of width 1, and those of the width ∞."""
    infinite = [pool(sentences.mT, lengths, pooling) for pooling in model.infinite_poolings]
    return torch.cat([model.block_a[0](sentences, lengths).flatten(1), *infinite], dim=1)


def feature_scales(architecture: Architecture, dim: int, effects: Tensor) -> Tensor | None:
    """A factor for each of the `unordered_features`, or None if no comparison takes their differences.

    `effects` is [features of the similarity layer, outputs]: the two layers after it as one, without their tanh.
    """
    layout, distances = FeatureLayout(architecture, dim), 2 * architecture.distances
    of_differences = effects.new_zeros(layout.size, effects.shape[1])
    at = 2 * layout.filters * len(layout.matrices)
    for first, second, length in layout.regions.tolist():
        if first == second:
            of_differences[first : first + length] = effects[at + distances : at + distances + length]
        at += distances + length
    # Where the outputs move as two sentences differ more in everything: down the scale, whatever the kind of task.
    apart = of_differences.sum(0)
    block_a, infinite, _ = layout.parts(np.arange(layout.size)[None])
    weights = (of_differences[np.append(block_a[:, :, 0], infinite).tolist()] @ apart).relu()
    return (weights / weights.mean() + _LEAST_WEIGHT).sqrt() if weights.any() else None


def count_sketch(features: Tensor) -> Tensor:
    """[S, features] -> [S, at most LENGTH], with about the same products between rows."""
    count = features.shape[1]
    if count <= LENGTH:
        return features
    signs = np.random.RandomState(0).choice([-1.0, 1.0], count)  # unlike a Generator, the same in every NumPy
    signed = features * torch.from_numpy(signs).to(features)
    return functional.pad(signed, (0, -count % LENGTH)).view(len(features), -1, LENGTH).sum(1)
