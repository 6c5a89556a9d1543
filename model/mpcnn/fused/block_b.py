"""Per-dimension filters.

Convolution, pooling and tanh are one pass that keeps only each winner and its position, so the activations (tens of
thousands of floats a token) never exist.
"""

import math

from ..sentence import BlockB
from .buffers import Buffers, gradient, values
from .jit import Floats, Floats2, Floats3, Ints1, kernel
from .simd import LANES, add, full, gather, if_greater, inline, load, scatter_add, store, tanh
from .tokens import Tokens


class FusedBlockB:
    def __init__(self, block: BlockB, buffers: Buffers) -> None:
        self.block, self.buffers = block, buffers

    def forward(self, tokens: Tokens, out: Floats) -> None:
        """Fill `out`, [sentences, poolings, filters, Dim]."""
        weight, bias = values(self.block.weight), values(self.block.bias)
        sentences, poolings, filters, dim = out.shape
        self._winners = self.buffers.empty(
            f"winners B {self.block.width}", poolings, sentences * tokens.learning, filters, dim
        )
        for p, pooling in enumerate(self.block.poolings):
            sign = 1.0 if pooling == "max" else -1.0
            _pool(tokens.embedded, tokens.offsets, sign * weight[p], bias[p], sign, out[:, p], self._winners[p])

    def backward(self, tokens: Tokens, out: Floats, d_out: Floats) -> None:
        weight = values(self.block.weight)
        d_weight, d_bias = gradient(self.block.weight, self.buffers), gradient(self.block.bias, self.buffers)
        for p, winners in enumerate(self._winners):
            _unpool(
                tokens.embedded,
                tokens.offsets,
                weight[p],
                winners,
                out[:, p],
                d_out[:, p],
                d_weight[p],
                d_bias[p],
                tokens.d_embedded,
            )


@inline
def _pool_width(
    embedded: Floats2,
    offsets: Ints1,
    weight: Floats3,
    bias: Floats2,
    sign: float,
    out: Floats3,
    winners: Floats3,
    width: int,
) -> None:
    sentences, filters, dim = out.shape
    for s in range(sentences):
        start, stop = offsets[s], offsets[s + 1] - width + 1
        for f in range(filters):
            for d in range(0, dim, LANES):
                best, winner, position = full(-math.inf, LANES), full(start, LANES), full(start, LANES)
                for t in range(start, stop):
                    match = load(weight[0, f], d) * load(embedded[t], d)
                    for k in range(1, width):
                        match += load(weight[k, f], d) * load(embedded[t + k], d)
                    best, winner = if_greater(match, best, match, best), if_greater(match, best, position, winner)
                    position += 1
                store(out[s, f], d, tanh(sign * best + load(bias[f], d)))
                if len(winners):
                    store(winners[s, f], d, winner)


@kernel
def _pool(
    embedded: Floats2, offsets: Ints1, weight: Floats3, bias: Floats2, sign: float, out: Floats3, winners: Floats3
) -> None:
    """Max pooling. Min pooling is the same with the sign, and the weights, negated."""
    width = len(weight)
    # With a constant width, the compiler unrolls the window and keeps the weights in registers.
    if width == 1:
        _pool_width(embedded, offsets, weight, bias, sign, out, winners, 1)
    elif width == 2:
        _pool_width(embedded, offsets, weight, bias, sign, out, winners, 2)
    elif width == 3:
        _pool_width(embedded, offsets, weight, bias, sign, out, winners, 3)
    else:
        _pool_width(embedded, offsets, weight, bias, sign, out, winners, width)


@kernel
def _unpool(
    embedded: Floats2,
    offsets: Ints1,
    weight: Floats3,
    winners: Floats3,
    out: Floats3,
    d_out: Floats3,
    d_weight: Floats3,
    d_bias: Floats2,
    d_embedded: Floats2,
) -> None:
    sentences, filters, dim = out.shape
    width = len(weight)
    for s in range(sentences):
        start, stop = offsets[s], offsets[s + 1] - width + 1
        for f in range(filters):
            for d in range(0, dim, LANES):
                activation, winner = load(out[s, f], d), load(winners[s, f], d)
                d_match = load(d_out[s, f], d) * (1 - activation * activation)
                add(d_bias[f], d, d_match)
                for k in range(width):
                    add(d_weight[k, f], d, d_match * gather(embedded[k:], winner, d))
                    if len(d_embedded):
                        scatter_add(d_embedded[k:], winner, d, d_match * load(weight[k, f], d))
