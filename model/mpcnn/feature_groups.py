"""The similarity layer's output as named groups of features, each with its factor."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from .architecture import Architecture


class FeatureGroup(NamedTuple):
    """Neighbouring features of one kind. Its name is the same in every architecture that has it."""

    name: str
    size: int
    scale: float = 1.0


def feature_groups(architecture: Architecture, dim: int) -> list[FeatureGroup]:
    """The groups, in the order of the paper's `fea`."""
    filters, distances = architecture.filters(dim), 2 * architecture.distances
    groups = [
        FeatureGroup(f"horizontal {pooling}", 2 * filters, architecture.horizontal_scale)
        for pooling in architecture.poolings
        if architecture.uses_horizontal
    ]
    if architecture.flatten:
        groups += [FeatureGroup("distances", distances), *_differences(architecture, dim)]
    if architecture.uses_vertical:
        for group in _differences(architecture, dim):
            groups += [FeatureGroup(f"distances of {group.name}", distances), group]
    return groups


def group_scales(architecture: Architecture, dim: int) -> Tensor | None:
    """[features]: the factor on each, or None if all are 1."""
    _, sizes, scales = zip(*feature_groups(architecture, dim), strict=True)
    return None if set(scales) == {1} else torch.tensor(scales).repeat_interleave(torch.tensor(sizes))


def _differences(architecture: Architecture, dim: int) -> Iterator[FeatureGroup]:
    """The element-wise differences: of block A, of the width ∞ where that stands apart, and of block B."""
    widths = [str(width) for width in architecture.widths]
    joined = architecture.infinite_window == "joined" and not architecture.flatten
    columns = [*widths, "∞"] if joined else widths
    for pooling, first, second in product(architecture.poolings, columns, columns):
        if first == second or not architecture.flatten:
            scale = 1.0 if first == second else architecture.cross_width_scale
            yield FeatureGroup(f"block A {pooling} {first} {second}", architecture.filters(dim), scale)
    if not joined and architecture.infinite_window != "none":
        yield from (FeatureGroup(f"block A {pooling} ∞ ∞", dim) for pooling in architecture.poolings)
    numbers = range(architecture.per_dimension_filters)
    for pooling, width, number in product(architecture.block_b_poolings, widths, numbers):
        yield FeatureGroup(f"block B {pooling} {width} {number}", dim, architecture.block_b_scale)
