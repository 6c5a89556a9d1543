"""Holistic filters.

A filter's match is a sum of one dot product for each word of the window. So each distinct word is projected once, by a
matrix product, and the kernels add up projections and pool them. Under max and min only the winning window has a
gradient, which makes the backward products sparse.
"""

import math

import numpy as np

from ..sentence import BlockA
from .buffers import Buffers, multiply, values
from .jit import (
    MOST_THREADS,
    Dense2,
    Dense3,
    Floats,
    Floats1,
    Floats2,
    Floats3,
    Ints1,
    Ints2,
    Thread,
    kernel,
    parallel_kernel,
    share,
)
from .simd import LANES, Lanes, add, full, if_greater, inline, load, load_wide, peek, store, tanh
from .tiles import ROWS, product_tile
from .tokens import STRIP, BatchTokens


class FusedBlockA:
    """A `BlockA`'s forward and backward passes, as CPU kernels."""

    def __init__(self, block: BlockA, buffers: Buffers) -> None:
        self.block, self.buffers = block, buffers
        self._saved: dict[int, Floats] = {}  # for each pooling, the winners or the projections

    def forward(self, tokens: BatchTokens, out: Floats) -> None:
        """Fill `out`, [sentences, poolings, filters]."""
        weight, bias = values(self.block.weight), values(self.block.bias)
        _, width, filters, _ = weight.shape
        for p, pooling in enumerate(self.block.poolings):
            name = f"projected for mean {width}" if pooling == "mean" and tokens.learning else "projected"
            projected = self.buffers.empty(name, tokens.distinct, width, filters)
            for words in tokens.words:
                panels = self.buffers.empty("panels", MOST_THREADS, words.vectors.shape[1], LANES)
                _project(words.vectors, _flat(weight[p])[:, words.columns], panels, _rows(projected)[words.span])
            if pooling == "mean":
                self._saved[p] = projected
                _pool_mean(projected, tokens.numbers, tokens.offsets, bias[p], out[:, p])
            else:
                self._saved[p] = winners = self.buffers.empty(f"winners A {width} {p}", len(out), filters)
                sign = 1.0 if pooling == "max" else -1.0
                _pool_extreme(projected, tokens.numbers, tokens.offsets, bias[p], sign, out[:, p], winners)

    def backward(self, tokens: BatchTokens, out: Floats, d_out: Floats) -> None:
        d_weight, d_bias = self.buffers.gradient(self.block.weight), self.buffers.gradient(self.block.bias)
        for p, pooling in enumerate(self.block.poolings):
            if pooling == "mean":
                self._backward_mean(tokens, p, d_out[:, p], d_weight[p], d_bias[p])
            else:
                self._backward_extreme(tokens, p, d_out[:, p] * (1 - out[:, p] ** 2), d_weight[p], d_bias[p])

    def _backward_extreme(
        self, tokens: BatchTokens, p: int, d_matches: Floats, d_weight: Floats, d_bias: Floats
    ) -> None:
        d_bias += d_matches.sum(0)
        winners = self._saved[p].astype(np.int64)
        by_filter = winners.T.copy(), d_matches.T.copy()
        for words, numbers in zip(tokens.words, tokens.numbers.T, strict=True):
            _credit_filters(words.padded, numbers - words.span.start, *by_filter, d_weight[:, :, words.columns])
        if tokens.learning_embeddings:
            _credit_tokens(values(self.block.weight)[p], winners, d_matches, tokens.d_embedded)

    def _backward_mean(self, tokens: BatchTokens, p: int, d_out: Floats, d_weight: Floats, d_bias: Floats) -> None:
        weight, bias, projected = values(self.block.weight)[p], values(self.block.bias)[p], self._saved[p]
        d_projected = self.buffers.zeros("d_projected", *projected.shape)
        _unpool_mean(projected, tokens.numbers, tokens.offsets, bias, d_out, d_projected, d_bias)
        for words in tokens.words:
            d_rows = _rows(d_projected)[words.span]
            multiply(d_rows.T, words.vectors, _flat(d_weight)[:, words.columns])
            if tokens.learning_embeddings:
                d_words = tokens.d_words[words.span, words.columns]
                multiply(d_rows, _flat(weight)[:, words.columns], d_words, accumulate=True)


def _flat(weight: Floats) -> Floats:
    """[width, filters, Dim] -> [width * filters, Dim]"""
    return weight.reshape(-1, weight.shape[2])


def _rows(projected: Floats) -> Floats:
    """[words, width, filters] -> [words, width * filters]"""
    return projected.reshape(len(projected), -1)


@parallel_kernel
def _project(thread: Thread, vectors: Floats2, weight: Floats2, panels: Dense3, out: Dense2) -> None:
    """`out = vectors @ weight.T`, a panel of `LANES` filters at a time."""
    panel = panels[thread[0]]
    for j in share(thread, len(weight), LANES):
        for lane in range(LANES):
            row = weight[min(j + lane, len(weight) - 1)]
            for d in range(len(row)):
                panel[d, lane] = row[d]
        for i in range(0, len(out), ROWS):
            for r, sums in enumerate(product_tile(vectors, i, panel, 0)):
                if i + r < len(out):
                    store(out[i + r], j, sums)


@inline
def _match(projected: Dense3, numbers: Ints2, start: int, f: int) -> Lanes:
    """What the filters from `f` on make of the window at `start`, before their bias."""
    match = full(0, LANES)
    for k in range(projected.shape[1]):
        for table in range(numbers.shape[1]):
            match += load(projected[numbers[start + k, table], k], f)
    return match


@kernel
def _pool_extreme(
    projected: Dense3, numbers: Ints2, offsets: Ints1, bias: Floats1, sign: float, out: Floats2, winners: Floats2
) -> None:
    """Max pooling, or with a sign of -1, min. A winner is the token at which the winning window starts."""
    _, width, filters = projected.shape
    for s in range(len(out)):
        for f in range(0, filters, LANES):
            best, winner = full(-math.inf, LANES), full(offsets[s], LANES)
            for t in range(offsets[s], offsets[s + 1] - width + 1):
                match = sign * _match(projected, numbers, t, f)
                best, winner = if_greater(match, best, match, best), if_greater(match, best, t, winner)
            store(out[s], f, tanh(sign * best + load(bias, f)))
            store(winners[s], f, winner)


@kernel
def _pool_mean(projected: Dense3, numbers: Ints2, offsets: Ints1, bias: Floats1, out: Floats2) -> None:
    _, width, filters = projected.shape
    for s in range(len(out)):
        start, stop = offsets[s], offsets[s + 1] - width + 1
        for f in range(0, filters, LANES):
            summed = full(0, LANES)
            for t in range(start, stop):
                summed += tanh(_match(projected, numbers, t, f) + load(bias, f))
            store(out[s], f, summed / (stop - start))


@kernel
def _unpool_mean(
    projected: Dense3,
    numbers: Ints2,
    offsets: Ints1,
    bias: Floats1,
    d_out: Floats2,
    d_projected: Dense3,
    d_bias: Floats1,
) -> None:
    """Computes the activations again, which is cheaper than keeping them."""
    _, width, filters = projected.shape
    for s in range(len(d_out)):
        start, stop = offsets[s], offsets[s + 1] - width + 1
        for t in range(start, stop):
            for f in range(0, filters, LANES):
                activation = tanh(_match(projected, numbers, t, f) + load(bias, f))
                d_match = load(d_out[s], f) * (1 - activation * activation) * (1 / (stop - start))
                add(d_bias, f, d_match)
                for k in range(width):
                    for table in range(numbers.shape[1]):
                        add(d_projected[numbers[t + k, table], k], f, d_match)


@parallel_kernel
def _credit_filters(
    thread: Thread, vectors: Dense2, numbers: Ints1, winners: Ints2, d_matches: Dense2, d_weight: Floats3
) -> None:
    """A filter's gradient is a weighted sum of its winning windows. A strip of the words stays in the cache."""
    width, filters, dim = d_weight.shape
    for d in share(thread, dim, STRIP):
        for k in range(width):
            shifted = numbers[k:]
            for f in range(filters):
                summed = full(0, STRIP)
                for s in range(winners.shape[1]):
                    summed += d_matches[f, s] * peek(vectors, shifted[np.uint64(winners[f, s])], d, STRIP)
                store(d_weight[k, f], d, summed)


@parallel_kernel
def _credit_tokens(thread: Thread, weight: Dense3, winners: Ints2, d_matches: Dense2, d_embedded: Dense2) -> None:
    """The gradient of a winning window is its filter, scaled."""
    width, filters, dim = weight.shape
    for d in range(0, dim, STRIP):
        for k in range(width):
            for s in share(thread, len(winners), 1):
                for f in range(filters):
                    t = np.uint64(winners[s, f] + k)
                    change = d_matches[s, f] * load_wide(weight[k, f], d, STRIP)
                    store(d_embedded[t], d, peek(d_embedded, t, d, STRIP) + change)
