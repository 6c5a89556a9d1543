"""Holistic filters.

A filter's match is a sum of one dot product for each word of the window. So each distinct word is projected once, by a
matrix product, and the kernels add up projections and pool them. Under max and min only the winning window has a
gradient, which makes the backward products sparse.
"""

import math

import numpy as np
from scipy import sparse

from ..sentence import BlockA
from .buffers import Buffers, gradient, multiply, values
from .jit import Floats, Floats1, Floats2, Floats3, Ints1, Ints2, kernel
from .simd import LANES, Lanes, add, full, if_greater, inline, load, load_wide, store, tanh
from .tokens import Tokens

STRIP = 80  # columns of a sparse product that are summed in registers


class FusedBlockA:
    def __init__(self, block: BlockA, buffers: Buffers) -> None:
        self.block, self.buffers = block, buffers
        self._saved: dict[int, Floats] = {}  # for each pooling, the winners or the projections

    def forward(self, tokens: Tokens, out: Floats) -> None:
        """Fill `out`, [sentences, poolings, filters]."""
        weight, bias = values(self.block.weight), values(self.block.bias)
        _, width, filters, _ = weight.shape
        for p, pooling in enumerate(self.block.poolings):
            kept = pooling == "mean" and tokens.learning
            projected = self.buffers.empty(f"projected {width * kept}", tokens.distinct, width, filters)
            for words in tokens.words:
                multiply(words.vectors, _flat(weight[p])[:, words.columns].T, _rows(projected)[words.numbers])
            if pooling == "mean":
                self._saved[p] = projected
                _pool_mean(projected, tokens.numbers, tokens.offsets, bias[p], out[:, p])
            else:
                self._saved[p] = winners = self.buffers.empty(f"winners A {width} {p}", len(out), filters)
                sign = 1.0 if pooling == "max" else -1.0
                _pool_extreme(projected, tokens.numbers, tokens.offsets, bias[p], sign, out[:, p], winners)

    def backward(self, tokens: Tokens, out: Floats, d_out: Floats) -> None:
        d_weight, d_bias = gradient(self.block.weight, self.buffers), gradient(self.block.bias, self.buffers)
        for p, pooling in enumerate(self.block.poolings):
            if pooling == "mean":
                self._backward_mean(tokens, p, d_out[:, p], d_weight[p], d_bias[p])
            else:
                d_winners = d_out[:, p] * (1 - out[:, p] ** 2)
                d_bias[p] = d_winners.sum(0)
                self._backward_extreme(tokens, p, d_winners, d_weight[p])

    def _backward_mean(self, tokens: Tokens, p: int, d_out: Floats, d_weight: Floats, d_bias: Floats) -> None:
        weight, bias, projected = values(self.block.weight)[p], values(self.block.bias)[p], self._saved[p]
        d_projected = self.buffers.zeros("d_projected", *projected.shape)
        _unpool_mean(projected, tokens.numbers, tokens.offsets, bias, d_out, d_projected, d_bias)
        for words in tokens.words:
            d_rows = _rows(d_projected)[words.numbers]
            multiply(d_rows.T, words.vectors, _flat(d_weight)[:, words.columns])
            if tokens.learning_embeddings:
                d_words = tokens.d_words[words.numbers, words.columns]
                multiply(d_rows, _flat(weight)[:, words.columns], d_words, accumulate=True)

    def _backward_extreme(self, tokens: Tokens, p: int, d_winners: Floats, d_weight: Floats) -> None:
        sentences, filters = d_winners.shape
        # The gradient of all matches, [filters, windows], has one entry for each filter and sentence.
        d_matches = sparse.csr_array(
            (
                d_winners.T.ravel(),
                self._saved[p].T.astype(np.int64, order="C").ravel(),
                np.arange(filters + 1) * sentences,
            ),
            shape=(filters, len(tokens.embedded) - self.block.width + 1),
        )
        for k in range(self.block.width):
            _add_sparse_product(d_matches.indptr, d_matches.indices, d_matches.data, tokens.embedded[k:], d_weight[k])
        if tokens.learning_embeddings:
            by_window = d_matches.T.tocsr()
            for k, weight in enumerate(values(self.block.weight)[p]):
                _add_sparse_product(by_window.indptr, by_window.indices, by_window.data, weight, tokens.d_embedded[k:])


def _flat(weight: Floats) -> Floats:
    """[width, filters, Dim] -> [width * filters, Dim]"""
    return weight.reshape(-1, weight.shape[2])


def _rows(projected: Floats) -> Floats:
    """[words, width, filters] -> [words, width * filters]"""
    return projected.reshape(len(projected), -1)


@inline
def _match(projected: Floats3, numbers: Ints2, start: int, f: int) -> Lanes:
    """What the filters from `f` on make of the window at `start`, before their bias."""
    match = full(0, LANES)
    for k in range(projected.shape[1]):
        for table in range(numbers.shape[1]):
            match += load(projected[numbers[start + k, table], k], f)
    return match


@kernel
def _pool_extreme(
    projected: Floats3, numbers: Ints2, offsets: Ints1, bias: Floats1, sign: float, out: Floats2, winners: Floats2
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
def _pool_mean(projected: Floats3, numbers: Ints2, offsets: Ints1, bias: Floats1, out: Floats2) -> None:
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
    projected: Floats3,
    numbers: Ints2,
    offsets: Ints1,
    bias: Floats1,
    d_out: Floats2,
    d_projected: Floats3,
    d_bias: Floats1,
) -> None:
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


@kernel
def _add_sparse_product(starts: Ints1, columns: Ints1, entries: Floats1, dense: Floats2, out: Floats2) -> None:
    """`out += matrix @ dense`, for a matrix in compressed rows. A strip of `dense` stays in the cache meanwhile."""
    for d in range(0, min(dense.shape[1], out.shape[1]), STRIP):
        for row in range(len(starts) - 1):
            summed = load_wide(out[row], d, STRIP)
            for entry in range(starts[row], starts[row + 1]):
                summed += entries[entry] * load_wide(dense[columns[entry]], d, STRIP)
            store(out[row], d, summed)
