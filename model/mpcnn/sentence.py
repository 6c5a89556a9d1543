"""The sentence model (section 4 of the paper).

Shapes are in S sentences, T positions, D = Dim, P poolings, W widths and F filters.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from .additions import uniform
from .architecture import Architecture, Pooling

CHUNK_FLOATS = 1 << 24  # the most activations of block B that exist at once


class Representation(NamedTuple):
    """Sentences as the blocks see them. A part that the architecture lacks has no poolings: P = 0."""

    block_a: Tensor  # [S, P, W, F_A]
    infinite: Tensor  # [S, P, D], the width ∞
    block_b: Tensor  # [S, P, W, F_B, D]


def pool(values: Tensor, counts: Tensor, pooling: Pooling) -> Tensor:
    """[S, channels, T] -> [S, channels], over each sentence's first `counts` positions."""
    padding = torch.arange(values.shape[2], device=values.device) >= counts[:, None, None]
    if pooling == "max":
        return values.masked_fill(padding, -math.inf).max(2).values
    if pooling == "min":
        return values.masked_fill(padding, math.inf).min(2).values
    return values.masked_fill(padding, 0).sum(2) / counts[:, None]


class FilterBlock(nn.Module):
    """Filters of one width, with a set of their own for each pooling."""

    def __init__(self, width: int, poolings: Sequence[Pooling]) -> None:
        super().__init__()
        self.width, self.poolings = width, poolings

    def pool(self, matches: Tensor, bias: Tensor, counts: Tensor, pooling: Pooling) -> Tensor:
        """[S, channels]: pooling(tanh(matches + bias)). Tanh rises, so max and min go first.

        Args:
            matches: [S, channels, T], each filter's product with each window. Block A has F channels, and B has D × F.
            bias: [channels]
            counts: [S], each sentence's number of windows. The later positions are padding.
            pooling: `max`, `min` or `mean`.
        """
        if pooling == "mean":
            return pool(torch.tanh(matches + bias[:, None]), counts, pooling)
        return torch.tanh(pool(matches, counts, pooling) + bias)

    def _first_weights(self, name: str, *shape: int, fan_in: int) -> nn.Parameter:
        """[P, *shape]"""
        return uniform({f"{name} {pooling} {self.width}": 1 for pooling in self.poolings}, *shape, fan_in=fan_in)


BlockMaker = Callable[[int, Sequence[Pooling], int, int], nn.Module]  # from the width, poolings, F and D


class BlockA(FilterBlock):
    """Holistic filters: each reads all dimensions of a window.

    Args:
        width: The tokens in a window.
        poolings: The P poolings, each of which has its own filters.
        filters: F, the number of filters for each pooling.
        dim: D, the length of a token's vector.
    """

    def __init__(self, width: int, poolings: Sequence[Pooling], filters: int, dim: int) -> None:
        super().__init__(width, poolings)
        self.weight = self._first_weights("block A weight", width, filters, dim, fan_in=width * dim)
        self.bias = self._first_weights("block A bias", filters, fan_in=width * dim)

    def forward(self, sentences: Tensor, lengths: Tensor) -> Tensor:
        """[S, T, D] -> [S, P, F]"""
        windows = sentences.unfold(1, self.width, 1)
        matches = torch.einsum("stdw,pwfd->psft", windows, self.weight)
        counts = lengths - self.width + 1
        groups = zip(matches, self.bias, self.poolings, strict=True)
        return torch.stack([self.pool(m, b, counts, p) for m, b, p in groups], dim=1)


class BlockB(FilterBlock):
    """Per-dimension filters: each dimension has its own F. It takes the arguments of `BlockA`."""

    def __init__(self, width: int, poolings: Sequence[Pooling], filters: int, dim: int) -> None:
        super().__init__(width, poolings)
        self.weight = self._first_weights("block B weight", width, filters, dim, fan_in=width)
        self.bias = self._first_weights("block B bias", filters, dim, fan_in=width)

    def forward(self, sentences: Tensor, lengths: Tensor) -> Tensor:
        """[S, T, D] -> [S, P, F, D]"""
        size = max(1, CHUNK_FLOATS // (sentences.shape[1] * self.bias[0].numel()))
        chunks = zip(sentences.split(size), lengths.split(size), strict=True)
        return torch.cat([self._groups(*chunk) for chunk in chunks])

    def _groups(self, sentences: Tensor, lengths: Tensor) -> Tensor:
        _, filters, dim = self.bias.shape
        counts = lengths - self.width + 1
        groups = []
        for weight, bias, pooling in zip(self.weight, self.bias, self.poolings, strict=True):
            kernels = weight.permute(2, 1, 0).reshape(dim * filters, 1, self.width)
            matches = functional.conv1d(sentences.mT, kernels, groups=dim)  # [S, D * F, T]
            pooled = self.pool(matches, bias.T.flatten(), counts, pooling)
            groups.append(pooled.unflatten(1, (dim, filters)).mT)
        return torch.stack(groups, dim=1)


class SentenceModel(nn.Module):
    """The blocks of filters that turn word vectors into a `Representation`."""

    def __init__(
        self, architecture: Architecture, dim: int, block_a: BlockMaker = BlockA, block_b: BlockMaker = BlockB
    ) -> None:
        super().__init__()
        widths, poolings = architecture.widths, architecture.poolings
        self.infinite_poolings = () if architecture.infinite_window == "none" else poolings
        self.block_a = nn.ModuleList(block_a(width, poolings, architecture.filters(dim), dim) for width in widths)
        self.block_b = nn.ModuleList(
            block_b(width, architecture.block_b_poolings, architecture.per_dimension_filters, dim)
            for width in widths
            if architecture.block_b_poolings
        )

    def forward(self, sentences: Tensor, lengths: Tensor) -> Representation:
        """Represent sentences [S, T, D] of which the first `lengths` tokens count."""
        count, _, dim = sentences.shape
        block_a = [block(sentences, lengths) for block in self.block_a]
        infinite = [pool(sentences.mT, lengths, pooling) for pooling in self.infinite_poolings]
        block_b = [block(sentences, lengths) for block in self.block_b]
        return Representation(
            torch.stack(block_a, dim=2),
            torch.stack(infinite, dim=1) if infinite else sentences.new_empty(count, 0, dim),
            torch.stack(block_b, dim=2) if block_b else sentences.new_empty(count, 0, 0, 0, dim),
        )
