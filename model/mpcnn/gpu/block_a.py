"""Holistic filters.

A filter's match is a sum of one dot product for each word of the window. So each distinct word is projected once, by a
matrix product, and a kernel adds up projections and pools them. The gradient goes back the same way: to the windows, to
the words' projections, and by two more products to the weights and the words.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from . import jit
from .groups import joined_weights, read_group
from .jit import BLOCK, TILE, Kernel, blocks, maximum, tanh
from .tokens import BatchTokens


def block_a(tokens: BatchTokens, filters: nn.ModuleList, groups: Tensor) -> Tensor:
    """[sentences, P * W * F]"""
    vectors = tokens.embedded.index_select(0, tokens.first_uses)  # of a word's row, only its table's columns count
    weight, bias = joined_weights(filters)
    pooled: Tensor = _BlockA.apply(vectors, weight.flatten(0, 1), bias, groups, tokens)
    return pooled


class _BlockA(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, weight: Tensor, bias: Tensor, groups: Tensor, tokens: BatchTokens) -> Tensor:
        projected = vectors.new_empty(len(vectors), len(weight))  # [words, taps * F]
        for words, columns in tokens.by_table:
            torch.mm(vectors[words, columns], weight[:, columns].T, out=projected[words])
        out = vectors.new_empty(tokens.sentences, bias.numel())
        winners = torch.empty_like(out, dtype=torch.int32)
        filters = bias.shape[1]
        _pool[tokens.sentences, len(groups), blocks(filters)](
            projected, tokens.numbers, tokens.offsets, groups, bias, out, winners, tokens.tables, len(weight), filters
        )
        ctx.tokens = tokens
        ctx.save_for_backward(vectors, weight, bias, groups, projected, out, winners)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        tokens, (vectors, weight, bias, groups, projected, out, winners) = ctx.tokens, ctx.saved_tensors
        filters = bias.shape[1]
        d_matches = out.new_empty(len(tokens.embedded), *bias.shape)
        _unpool[tokens.sentences, len(groups), blocks(filters)](
            projected, tokens.numbers, tokens.offsets, groups, bias, out, winners, d_out, d_matches,
            tokens.tables, len(weight), filters, d_out.stride(0),
        )  # fmt: skip
        d_projected = torch.empty_like(projected)
        _credit_words[len(projected), len(groups), blocks(filters)](
            d_matches, tokens.uses, tokens.use_offsets, groups, d_projected, len(weight), filters
        )
        d_weight, d_vectors = torch.empty_like(weight), torch.zeros_like(vectors) if ctx.needs_input_grad[0] else None
        for words, columns in tokens.by_table:
            torch.mm(d_projected[words].T, vectors[words, columns], out=d_weight[:, columns])
            if d_vectors is not None:
                torch.mm(d_projected[words], weight[:, columns], out=d_vectors[words, columns])
        return d_vectors, d_weight, d_matches.sum(0), None, None


@triton.jit
def _match(
    projected: tl.tensor,
    inside: tl.tensor,
    window: tl.tensor,
    width: tl.tensor,
    tables: tl.tensor,
    word_stride: tl.tensor,
    filters: tl.tensor,
) -> tl.tensor:
    """What some filters make of a window, before their bias. `window` points to the numbers of its words."""
    match = tl.full([BLOCK], 0, tl.float32)
    for k in range(width):
        for table in range(tables):
            word = tl.load(window + k * tables + table)
            match += tl.load(projected + word * word_stride + k * filters, inside, 0)
    return match


@Kernel
def _pool(
    projected: jit.Read,
    numbers: jit.Read,
    offsets: jit.Read,
    groups: jit.Read,
    biases: jit.Read,
    out: jit.Written,
    winners: jit.Written,
    tables: jit.Size,
    word_stride: jit.Size,
    filters: jit.Size,
) -> None:
    """A winner is the token at which the winning window starts."""
    s, g, f = tl.program_id(0), tl.program_id(1), tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)
    inside = f < filters
    sign, width, tap, place = read_group(groups, g)
    start, stop = tl.load(offsets + s), tl.load(offsets + s + 1) - width + 1
    own, bias = projected + tap * filters + f, tl.load(biases + g * filters + f, inside, 0)
    at = (s * tl.num_programs(1) + place) * filters + f
    if sign == 0:
        summed = tl.full([BLOCK], 0, tl.float32)
        for t in range(start, stop):
            summed += tanh(_match(own, inside, numbers + t * tables, width, tables, word_stride, filters) + bias)
        tl.store(out + at, summed / (stop - start), inside)
    else:
        best, winner = tl.full([BLOCK], float("-inf"), tl.float32), tl.full([BLOCK], start, tl.int32)
        for t in range(start, stop):
            match = sign * _match(own, inside, numbers + t * tables, width, tables, word_stride, filters)
            best, winner = maximum(match, best), tl.where(match > best, t, winner)
        tl.store(out + at, tanh(sign * best + bias), inside)
        tl.store(winners + at, winner, inside)


@Kernel
def _unpool(
    projected: jit.Read,
    numbers: jit.Read,
    offsets: jit.Read,
    groups: jit.Read,
    biases: jit.Read,
    out: jit.Read,
    winners: jit.Read,
    d_out: jit.Read,
    d_matches: jit.Written,
    tables: jit.Size,
    word_stride: jit.Size,
    filters: jit.Size,
    d_out_stride: jit.Size,
) -> None:
    """The gradient of each window's matches, [tokens, groups, F]: zero at a sentence's end, where no window starts."""
    s, g, f = tl.program_id(0), tl.program_id(1), tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)
    inside = f < filters
    sign, width, tap, place = read_group(groups, g)
    start, end = tl.load(offsets + s), tl.load(offsets + s + 1)
    stop = end - width + 1
    d_pooled = tl.load(d_out + s * d_out_stride + place * filters + f, inside, 0)
    d_own, token_stride = d_matches + g * filters + f, tl.num_programs(1) * filters
    if sign == 0:  # the activations are computed again, which is cheaper than keeping them
        own, bias = projected + tap * filters + f, tl.load(biases + g * filters + f, inside, 0)
        for t in range(start, stop):
            activation = tanh(_match(own, inside, numbers + t * tables, width, tables, word_stride, filters) + bias)
            tl.store(d_own + t * token_stride, d_pooled * (1 - activation * activation) / (stop - start), inside)
    else:
        at = s * token_stride + place * filters + f
        pooled, winner = tl.load(out + at, inside, 0), tl.load(winners + at, inside, 0)
        d_winner = d_pooled * (1 - pooled * pooled)
        for t in range(start, stop):
            tl.store(d_own + t * token_stride, tl.where(winner == t, d_winner, 0), inside)
    for t in range(stop, end):
        tl.store(d_own + t * token_stride, 0, inside)


@Kernel
def _credit_words(
    d_matches: jit.Read,
    uses: jit.Read,
    use_offsets: jit.Read,
    groups: jit.Read,
    d_projected: jit.Written,
    word_stride: jit.Size,
    filters: jit.Size,
) -> None:
    """A word's projection by tap k went into the windows that start k tokens before each of its uses.

    Where that is in the sentence before, it is among the last tokens, whose gradient is zero.
    """
    word, g, f = tl.program_id(0), tl.program_id(1), tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)
    inside = f < filters
    _, width, tap, _ = read_group(groups, g)
    start, stop = tl.load(use_offsets + word), tl.load(use_offsets + word + 1)
    d_own, token_stride = (d_matches + g * filters + f)[None, :], tl.num_programs(1) * filters
    for k in range(width):
        summed = tl.full([TILE, BLOCK], 0, tl.float32)
        for first in range(start, stop, TILE):
            use = first + tl.arange(0, TILE)
            t = (tl.load(uses + use, use < stop, -1) - k)[:, None]
            summed += tl.load(d_own + t * token_stride, (t >= 0) & inside[None, :], 0)
        tl.store(d_projected + word * word_stride + (tap + k) * filters + f, tl.sum(summed, 0), inside)
