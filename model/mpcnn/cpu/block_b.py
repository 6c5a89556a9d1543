"""Per-dimension filters.

Convolution, pooling and tanh are one pass that keeps only each winner and its position, so the activations (tens of
thousands of floats a token) never exist.
"""

import math

import numpy as np

from ...training.batching import Indices
from ..layout import SIGNS
from ..sentence import BlockB
from .buffers import Buffers, values
from .jit import Dense2, Dense3, Floats, Floats3, Ints1, Thread, parallel_kernel, share
from .simd import LANES, Lanes, add, full, if_greater, inline, load, maximum, peek, store, tanh
from .tokens import BatchTokens


class FusedBlockB:
    """A `BlockB`'s forward and backward passes, as CPU kernels."""

    def __init__(self, block: BlockB, buffers: Buffers) -> None:
        self.block, self.buffers = block, buffers

    def forward(self, tokens: BatchTokens, out: Floats) -> None:
        """Fill `out`, [sentences, poolings, filters, Dim]."""
        weight, bias = values(self.block.weight), values(self.block.bias)
        sentences, poolings, filters, dim = out.shape
        remembered = sentences if tokens.learning else 0
        self._winners = self.buffers.empty(f"winners B {self.block.width}", poolings, remembered, filters, dim)
        for p, pooling in enumerate(self.block.poolings):
            sign = SIGNS[pooling]
            signed = self.buffers.padded("weight B", sign * weight[p])
            _pool(tokens.embedded, tokens.offsets, signed, bias[p], sign, out[:, p], self._winners[p])

    def backward(self, tokens: BatchTokens, sentences: Indices, out: Floats, d_out: Floats) -> None:
        """Overwrites `d_out`, which is zero but for `sentences`."""
        d_weight, d_bias = self.buffers.gradient(self.block.weight), self.buffers.gradient(self.block.bias)
        for p, winners in enumerate(self._winners):
            _unpool(tokens.embedded, tokens.offsets, sentences, winners, out[:, p], d_out[:, p], d_weight[p], d_bias[p])
            if tokens.learning_embeddings:
                _credit_winners(values(self.block.weight)[p], sentences, winners, d_out[:, p], tokens.d_embedded)


@inline
def _match(embedded: Dense2, weight: Dense3, t: int, f: int, d: int, width: int) -> Lanes:
    match = peek(weight[0], f, d, LANES) * peek(embedded, t, d, LANES)
    for k in range(1, width):
        match += peek(weight[k], f, d, LANES) * peek(embedded, t + k, d, LANES)
    return match


@inline
def _pool_width(
    thread: Thread,
    embedded: Dense2,
    offsets: Ints1,
    weight: Dense3,
    bias: Dense2,
    sign: float,
    out: Floats3,
    winners: Dense3,
    width: int,
) -> None:
    sentences, filters, dim = out.shape
    for s in share(thread, sentences, 1):
        start, stop = offsets[s], offsets[s + 1] - width + 1
        for f in range(filters):
            row, bias_row = out[s, f], bias[f]
            for d in range(0, dim, LANES):
                best, winner, position = full(-math.inf, LANES), full(start, LANES), full(start, LANES)
                if len(winners):
                    for t in range(start, stop):
                        match = _match(embedded, weight, t, f, d, width)
                        best, winner = maximum(match, best), if_greater(match, best, position, winner)
                        position += 1
                    store(winners[s, f], d, winner)
                else:
                    for t in range(start, stop):
                        match = _match(embedded, weight, t, f, d, width)
                        best = maximum(match, best)
                store(row, d, best)
            # Apart from the loop above, so that the long chains of many tanh overlap.
            for d in range(0, dim, LANES):
                store(row, d, tanh(sign * load(row, d) + load(bias_row, d)))


@parallel_kernel
def _pool(
    thread: Thread,
    embedded: Dense2,
    offsets: Ints1,
    weight: Dense3,
    bias: Dense2,
    sign: float,
    out: Floats3,
    winners: Dense3,
) -> None:
    """Max pooling. Min pooling is the same with the sign and the weights negated. `winners` is empty when scoring."""
    width = len(weight)
    # With a constant width, the compiler unrolls the window and keeps the weights in registers.
    if width == 2:
        _pool_width(thread, embedded, offsets, weight, bias, sign, out, winners, 2)
    elif width == 3:
        _pool_width(thread, embedded, offsets, weight, bias, sign, out, winners, 3)
    else:
        _pool_width(thread, embedded, offsets, weight, bias, sign, out, winners, width)


@parallel_kernel
def _unpool(
    thread: Thread,
    embedded: Dense2,
    offsets: Ints1,
    sentences: Ints1,
    winners: Dense3,
    out: Floats3,
    d_out: Floats3,
    d_weight: Dense3,
    d_bias: Dense2,
) -> None:
    """Add to the gradients of the filters, and turn `d_out` into that of the winning matches."""
    width, filters, dim = d_weight.shape
    for s in sentences:
        start, stop = offsets[s], offsets[s + 1] - width + 1
        for f in share(thread, filters, 1):
            d_row, winners_row = d_out[s, f], winners[s, f]
            for d in range(0, dim, LANES):
                activation = load(out[s, f], d)
                d_match = load(d_row, d) * (1 - activation * activation)
                store(d_row, d, d_match)
                add(d_bias[f], d, d_match)
            for k in range(width):
                d_weight_row = d_weight[k, f]
                for d in range(0, dim, LANES):
                    # Each lane wants another token. Passing over all of them beats fetching floats one by one.
                    winner, position, x = load(winners_row, d), full(start, LANES), peek(embedded, start + k, d, LANES)
                    for t in range(start + 1, stop):
                        x = if_greater(winner, position, peek(embedded, t + k, d, LANES), x)
                        position += 1
                    add(d_weight_row, d, load(d_row, d) * x)


@parallel_kernel
def _credit_winners(
    thread: Thread, weight: Dense3, sentences: Ints1, winners: Dense3, d_matches: Floats3, d_embedded: Dense2
) -> None:
    """Add the gradients of the winning windows to their tokens."""
    width, filters, dim = weight.shape
    for i in share(thread, len(sentences), 1):
        s = sentences[i]
        for f in range(filters):
            starts, d_row = winners[s, f], d_matches[s, f]
            for k in range(width):
                w, shifted = weight[k, f], d_embedded[k:]
                for d in range(dim):
                    # An unsigned index spares numba's check for a negative one.
                    shifted[np.uint32(starts[d]), d] += d_row[d] * w[d]
