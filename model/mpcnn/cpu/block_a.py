"""Holistic filters.

A filter's match is a sum of one dot product for each word of the window. So each distinct word is projected once, by a
matrix product, and the kernels add up projections and pool them. Under max and min only the winning window has a
gradient, which makes the backward products sparse. They too run over distinct words, so the columns of a few dozen
tags cost little.
"""

import math

import numpy as np

from ...training.batching import Indices
from ...training.optimizer import Step
from ..layout import SIGNS
from ..sentence import BlockA
from .buffers import Buffers, values
from .jit import (
    Dense2,
    Dense3,
    Floats,
    Floats1,
    Floats2,
    Ints1,
    Ints2,
    Places,
    Thread,
    kernel,
    parallel_kernel,
    share,
)
from .simd import LANES, Lanes, add, full, if_greater, inline, load, maximum, peek, prefetch, store, tanh
from .sparse import Sparse
from .tiles import multiply
from .tokens import BatchTokens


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
                transposed = _flat(weight[p])[:, words.columns].T
                multiply(self.buffers, words.vectors, transposed, _rows(projected)[words.span])
            if pooling == "mean":
                self._saved[p] = projected
                _pool_mean(projected, tokens.numbers, tokens.offsets, bias[p], out[:, p])
            else:
                self._saved[p] = winners = self.buffers.empty(f"winners A {width} {p}", len(out), filters)
                _pool_extreme(projected, tokens.numbers, tokens.offsets, bias[p], SIGNS[pooling], out[:, p], winners)

    def backward(self, tokens: BatchTokens, sentences: Indices, out: Floats, d_out: Floats, step: Step | None) -> None:
        """`d_out` is zero but for `sentences`. Given a `step`, the weights take it at once, and get no gradient."""
        weight, d_bias = values(self.block.weight), self.buffers.gradient(self.block.bias)
        if step:
            d_weight = self.buffers.empty("d_weight A", *weight.shape)
        else:
            d_weight = self.buffers.gradient(self.block.weight, zeroed=False)
        for p, pooling in enumerate(self.block.poolings):
            if pooling == "mean":
                self._backward_mean(tokens, sentences, p, d_out[:, p], d_weight[p], d_bias[p])
                if step:
                    _descend(d_weight[p].ravel(), weight[p].ravel(), *step)
            else:
                d_matches = d_out[sentences, p] * (1 - out[sentences, p] ** 2)
                d_bias[p] = d_matches.sum(0)
                winners = self._saved[p][sentences]
                if step:
                    _descend_extreme(tokens.embedded, winners, d_matches, weight[p], *step, tokens.d_embedded)
                else:
                    self._backward_extreme(tokens, p, winners, d_matches, d_weight[p])

    def _backward_extreme(
        self, tokens: BatchTokens, p: int, winners: Floats, d_matches: Floats, d_weight: Floats
    ) -> None:
        weight, buffers = _flat(values(self.block.weight)[p]), self.buffers
        for words, numbers in zip(tokens.words, tokens.numbers.T, strict=True):
            d_projected = Sparse.empty(buffers, "winning words", len(weight), len(weight) * len(winners))
            own_numbers, sums = (numbers - words.span.start).astype(np.uint32), buffers.zeros("sums", len(words.keys))
            _list_winners(own_numbers, winners, d_matches, sums, *d_projected)
            d_projected.multiply(buffers, words.vectors, _flat(d_weight)[:, words.columns])
            if tokens.learning_embeddings:
                by_word, d_words = d_projected.transposed(buffers, len(sums)), tokens.d_words[words.span, words.columns]
                by_word.multiply(buffers, weight[:, words.columns], d_words, accumulate=True)

    def _backward_mean(
        self, tokens: BatchTokens, sentences: Indices, p: int, d_out: Floats, d_weight: Floats, d_bias: Floats
    ) -> None:
        if not len(sentences):
            d_weight.fill(0)
            return
        weight, bias, projected = values(self.block.weight)[p], values(self.block.bias)[p], self._saved[p]
        d_projected = self.buffers.zeros("d_projected", *projected.shape)
        _unpool_mean(projected, tokens.numbers, tokens.offsets, sentences, bias, d_out, d_projected, d_bias)
        for words in tokens.words:
            d_rows = _rows(d_projected)[words.span]
            multiply(self.buffers, d_rows.T, words.vectors, _flat(d_weight)[:, words.columns])
            if tokens.learning_embeddings:
                d_words = tokens.d_words[words.span, words.columns]
                multiply(self.buffers, d_rows, _flat(weight)[:, words.columns], d_words, accumulate=True)


def _flat(weight: Floats) -> Floats:
    """[width, filters, Dim] -> [width * filters, Dim]"""
    return weight.reshape(-1, weight.shape[2])


def _rows(projected: Floats) -> Floats:
    """[words, width, filters] -> [words, width * filters]"""
    return projected.reshape(len(projected), -1)


@inline
def _match(projected: Dense3, numbers: Ints2, start: int, f: int) -> Lanes:
    """What the filters from `f` on make of the window at `start`, before their bias."""
    match = full(0, LANES)
    for k in range(projected.shape[1]):
        for table in range(numbers.shape[1]):
            match += peek(projected[:, k], numbers[start + k, table], f, LANES)
            prefetch(projected[:, k], numbers[start + k, table], f + 3 * LANES)
    return match


@parallel_kernel
def _pool_extreme(
    thread: Thread,
    projected: Dense3,
    numbers: Ints2,
    offsets: Ints1,
    bias: Floats1,
    sign: float,
    out: Floats2,
    winners: Floats2,
) -> None:
    """Max pooling, or with a sign of -1, min. A winner is the token at which the winning window starts."""
    _, width, filters = projected.shape
    for s in share(thread, len(out), 1):
        for f in range(0, filters, LANES):
            best, winner = full(-math.inf, LANES), full(offsets[s], LANES)
            for t in range(offsets[s], offsets[s + 1] - width + 1):
                match = sign * _match(projected, numbers, t, f)
                best, winner = maximum(match, best), if_greater(match, best, t, winner)
            store(out[s], f, tanh(sign * best + load(bias, f)))
            store(winners[s], f, winner)


@parallel_kernel
def _pool_mean(thread: Thread, projected: Dense3, numbers: Ints2, offsets: Ints1, bias: Floats1, out: Floats2) -> None:
    _, width, filters = projected.shape
    for s in share(thread, len(out), 1):
        start, stop = offsets[s], offsets[s + 1] - width + 1
        for f in range(0, filters, LANES):
            summed = full(0, LANES)
            for t in range(start, stop):
                summed += tanh(_match(projected, numbers, t, f) + load(bias, f))
            store(out[s], f, summed / (stop - start))


@parallel_kernel
def _unpool_mean(
    thread: Thread,
    projected: Dense3,
    numbers: Ints2,
    offsets: Ints1,
    sentences: Ints1,
    bias: Floats1,
    d_out: Floats2,
    d_projected: Dense3,
    d_bias: Floats1,
) -> None:
    """Computes the activations again, which is cheaper than keeping them."""
    _, width, filters = projected.shape
    for s in sentences:
        start, stop = offsets[s], offsets[s + 1] - width + 1
        for t in range(start, stop):
            for f in share(thread, filters, LANES):
                activation = tanh(_match(projected, numbers, t, f) + load(bias, f))
                d_match = load(d_out[s], f) * (1 - activation * activation) * (1 / (stop - start))
                add(d_bias, f, d_match)
                for k in range(width):
                    for table in range(numbers.shape[1]):
                        add(d_projected[numbers[t + k, table], k], f, d_match)


@kernel
def _descend(gradient: Floats1, weight: Floats1, rate: float, l2: float) -> None:
    for d in range(0, len(weight), LANES):
        w = load(weight, d)
        store(weight, d, w - rate * (load(gradient, d) + l2 * w))


@kernel
def _descend_extreme(
    embedded: Dense2, winners: Dense2, d_matches: Dense2, weight: Dense3, rate: float, l2: float, d_embedded: Dense2
) -> None:
    """A step of SGD for a few sentences, in one pass over the weights. `d_embedded` is empty unless it is wanted."""
    width, filters, dim = weight.shape
    for k in range(width):
        for f in range(filters):
            row = weight[k, f]
            for d in range(0, dim, LANES):
                prefetch(weight[k], f + 4, d)
                w = load(row, d)
                gradient = l2 * w
                for s in range(len(winners)):
                    token = np.uint32(winners[s, f] + k)
                    gradient += d_matches[s, f] * peek(embedded, token, d, LANES)
                    if len(d_embedded):
                        add(d_embedded[token], d, d_matches[s, f] * w)
                store(row, d, w - rate * gradient)


@kernel
def _list_winners(
    numbers: Places, winners: Dense2, d_matches: Dense2, sums: Floats1, starts: Places, words: Places, entries: Floats1
) -> None:
    """The gradient of the projections, as a sparse [width * filters, words].

    A word that wins in several sentences has one entry. `sums` holds a zero for each word, before and after.
    """
    sentences, filters = winners.shape
    for row in range(len(starts) - 1):
        k, f = divmod(row, filters)
        shifted, end = numbers[k:], starts[row]
        listed = words[end:]
        for s in range(sentences):
            listed[s] = word = shifted[np.uint32(winners[s, f])]
            sums[word] += d_matches[s, f]
        for s in range(sentences):
            # A branch would be mispredicted. A word's repeats find a zero, and are overwritten.
            words[end] = word = listed[s]
            entries[end] = entry = sums[word]
            sums[word] = 0
            end = np.uint32(end + (entry != 0))
        starts[row + 1] = end
