"""Per-dimension filters.

Convolution, pooling and tanh are one pass that keeps only each winner and its position, so the activations (tens of
thousands of floats a token) never exist. A channel is one filter of one dimension: there are F * D of them.
"""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor, nn

from . import jit
from .groups import joined_weights, read_group
from .jit import BLOCK, TILE, Kernel, blocks, maximum, tanh
from .tokens import BatchTokens


def block_b(tokens: BatchTokens, filters: nn.ModuleList, groups: Tensor) -> Tensor:
    """[sentences, P * W * F * D]"""
    weight, bias = joined_weights(filters)
    pooled: Tensor = _BlockB.apply(tokens.embedded, weight, bias, groups, tokens.offsets, len(filters))
    return pooled


class _BlockB(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, embedded: Tensor, weight: Tensor, bias: Tensor, groups: Tensor, offsets: Tensor, widest: int
    ) -> Tensor:
        _, filters, dim = bias.shape
        out = embedded.new_empty(len(offsets) - 1, bias.numel())
        winners = torch.empty_like(out, dtype=torch.int32)
        _pool[len(out), len(groups), blocks(filters * dim)](
            embedded, offsets, groups, weight, bias, out, winners, dim, filters * dim
        )
        ctx.widest = widest
        ctx.save_for_backward(embedded, weight, bias, groups, offsets, out, winners)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        embedded, weight, bias, groups, offsets, out, winners = ctx.saved_tensors
        _, filters, dim = bias.shape
        d_embedded, d_weight, d_bias = None, torch.empty_like(weight), torch.empty_like(bias)
        _credit_filters[blocks(filters * dim), len(groups), ctx.widest](
            embedded, groups, out, winners, d_out, d_weight, d_bias, len(out), dim, filters * dim, d_out.stride(0)
        )
        if ctx.needs_input_grad[0]:
            d_embedded = torch.empty_like(embedded)
            _credit_tokens[len(out), blocks(dim)](
                offsets, groups, weight, out, winners, d_out, d_embedded, len(groups), filters, dim, d_out.stride(0)
            )
        return d_embedded, d_weight, d_bias, None, None, None


@Kernel
def _pool(
    embedded: jit.Read,
    offsets: jit.Read,
    groups: jit.Read,
    weights: jit.Read,
    biases: jit.Read,
    out: jit.Written,
    winners: jit.Written,
    dim: jit.Size,
    channels: jit.Size,
) -> None:
    """A winner is the token at which the winning window starts."""
    s, g, c = tl.program_id(0), tl.program_id(1), tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)
    inside = c < channels
    sign, width, tap, place = read_group(groups, g)
    start, stop = tl.load(offsets + s), tl.load(offsets + s + 1) - width + 1
    weight, x = weights + tap * channels + c, embedded + c % dim
    best, winner = tl.full([BLOCK], float("-inf"), tl.float32), tl.full([BLOCK], start, tl.int32)
    for t in range(start, stop):
        match = tl.full([BLOCK], 0, tl.float32)
        for k in range(width):
            match += tl.load(weight + k * channels, inside, 0) * tl.load(x + (t + k) * dim)
        match *= sign
        best, winner = maximum(match, best), tl.where(match > best, t, winner)
    at = (s * tl.num_programs(1) + place) * channels + c
    tl.store(out + at, tanh(sign * best + tl.load(biases + g * channels + c, inside, 0)), inside)
    tl.store(winners + at, winner, inside)


@Kernel
def _credit_filters(
    embedded: jit.Read,
    groups: jit.Read,
    out: jit.Read,
    winners: jit.Read,
    d_out: jit.Read,
    d_weights: jit.Written,
    d_biases: jit.Written,
    sentences: jit.Size,
    dim: jit.Size,
    channels: jit.Size,
    d_out_stride: jit.Size,
) -> None:
    """The gradient of tap k is a weighted sum of word k of the winning windows."""
    c, g, k = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1), tl.program_id(2)
    _, width, tap, place = read_group(groups, g)
    if k >= width:
        return
    x, own = (embedded + c % dim)[None, :], (place * channels + c)[None, :]
    d_weight, d_bias = tl.full([TILE, BLOCK], 0, tl.float32), tl.full([TILE, BLOCK], 0, tl.float32)
    for first in range(0, sentences, TILE):
        s = (first + tl.arange(0, TILE))[:, None]
        inside = (s < sentences) & (c < channels)[None, :]
        at = s * tl.num_programs(1) * channels + own
        pooled, winner = tl.load(out + at, inside, 0), tl.load(winners + at, inside, 0)
        d_match = tl.load(d_out + s * d_out_stride + own, inside, 0) * (1 - pooled * pooled)
        d_weight += d_match * tl.load(x + (winner + k) * dim, inside, 0)
        d_bias += d_match
    tl.store(d_weights + (tap + k) * channels + c, tl.sum(d_weight, 0), c < channels)
    if k == 0:
        tl.store(d_biases + g * channels + c, tl.sum(d_bias, 0), c < channels)


@Kernel
def _credit_tokens(
    offsets: jit.Read,
    groups: jit.Read,
    weights: jit.Read,
    out: jit.Read,
    winners: jit.Read,
    d_out: jit.Read,
    d_embedded: jit.Written,
    group_count: jit.Size,
    filters: jit.Size,
    dim: jit.Size,
    d_out_stride: jit.Size,
) -> None:
    """A token collects from each filter whose winning window holds it, by the tap that lay on it."""
    s, d = tl.program_id(0), (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    inside = d < dim
    start, end = tl.load(offsets + s), tl.load(offsets + s + 1)
    for first in range(start, end, TILE):
        t = (first + tl.arange(0, TILE))[:, None]
        summed = tl.full([TILE, BLOCK], 0, tl.float32)
        for g in range(group_count):
            _, width, tap, place = read_group(groups, g)
            for f in range(filters):
                own = (place * filters + f) * dim + d
                at = s * group_count * filters * dim + own
                pooled, k = tl.load(out + at, inside, 0), t - tl.load(winners + at, inside, 0)
                d_match = tl.load(d_out + s * d_out_stride + own, inside, 0) * (1 - pooled * pooled)
                held = inside & (k >= 0) & (k < width)
                summed += d_match * tl.load(weights + ((tap + k) * filters + f) * dim + d, held, 0)
        tl.store(d_embedded + t * dim + d, summed, inside & (t < end))
