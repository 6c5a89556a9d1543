"""The width ∞: the embeddings themselves, pooled."""

import math
from collections.abc import Sequence

from ..architecture import Pooling
from ..layout import SIGNS
from .jit import Dense2, Floats, Floats2, Ints1, kernel
from .simd import LANES, Lanes, add, full, if_greater, inline, load, magnitude, maximum, peek, prefetch, store
from .tokens import BatchTokens


def forward(tokens: BatchTokens, poolings: Sequence[Pooling], out: Floats) -> None:
    """Fill `out`, [sentences, poolings, Dim]."""
    for p, pooling in enumerate(poolings):
        _pool(tokens.embedded, tokens.offsets, SIGNS[pooling], out[:, p])


def backward(tokens: BatchTokens, poolings: Sequence[Pooling], d_out: Floats) -> None:
    for p, pooling in enumerate(poolings):
        _unpool(tokens.embedded, tokens.offsets, SIGNS[pooling], d_out[:, p], tokens.d_embedded)


@inline
def _scan(embedded: Dense2, start: int, stop: int, d: int, sign: float) -> tuple[Lanes, Lanes]:
    """The pooled value and, unless a sign of 0 asks for the mean, the first token that has it."""
    summed, best, winner = full(0, LANES), full(-math.inf, LANES), full(start, LANES)
    for t in range(start, stop):
        prefetch(embedded, t, d + 2 * LANES)
        x = peek(embedded, t, d, LANES)
        summed += x
        best, winner = maximum(sign * x, best), if_greater(sign * x, best, t, winner)
    return sign * best if sign else summed / (stop - start), winner


@kernel
def _pool(embedded: Dense2, offsets: Ints1, sign: float, out: Floats2) -> None:
    for s in range(len(out)):
        for d in range(0, out.shape[1], LANES):
            store(out[s], d, _scan(embedded, offsets[s], offsets[s + 1], d, sign)[0])


@kernel
def _unpool(embedded: Dense2, offsets: Ints1, sign: float, d_out: Floats2, d_embedded: Dense2) -> None:
    for s in range(len(d_out)):
        start, stop = offsets[s], offsets[s + 1]
        for d in range(0, d_out.shape[1], LANES):
            winner = _scan(embedded, start, stop, d, sign)[1]
            share = load(d_out[s], d) / (1 if sign else stop - start)
            for t in range(start, stop):
                prefetch(d_embedded, t, d + 2 * LANES)
                add(d_embedded[t], d, if_greater(magnitude(winner - t), 0, 0, share) if sign else share)
