"""The width ∞: the embeddings themselves, pooled."""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from . import jit
from .jit import BLOCK, TILE, Kernel, blocks, maximum
from .tokens import BatchTokens


def infinite(tokens: BatchTokens, signs: Tensor) -> Tensor:
    """[sentences, P * D], for the poolings that have these signs."""
    pooled: Tensor = _Infinite.apply(tokens.embedded, tokens.offsets, signs)
    return pooled


class _Infinite(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, embedded: Tensor, offsets: Tensor, signs: Tensor) -> Tensor:
        _, dim = ctx.shape = embedded.shape
        out = embedded.new_empty(len(offsets) - 1, len(signs) * dim)
        winners = torch.empty_like(out, dtype=torch.int32)
        _pool[len(out), len(signs), blocks(dim)](embedded, offsets, signs, out, winners, dim)
        ctx.save_for_backward(offsets, signs, winners)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, None]:
        offsets, signs, winners = ctx.saved_tensors
        d_embedded, dim = d_out.new_empty(ctx.shape), ctx.shape[1]
        _unpool[len(d_out), blocks(dim)](offsets, signs, winners, d_out, d_embedded, len(signs), dim, d_out.stride(0))
        return d_embedded, None, None


@Kernel
def _pool(
    embedded: jit.Read, offsets: jit.Read, signs: jit.Read, out: jit.Written, winners: jit.Written, dim: jit.Size
) -> None:
    s, p, d = tl.program_id(0), tl.program_id(1), tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)
    inside = d < dim
    sign, start, end = tl.load(signs + p), tl.load(offsets + s), tl.load(offsets + s + 1)
    summed = tl.full([BLOCK], 0, tl.float32)
    best, winner = tl.full([BLOCK], float("-inf"), tl.float32), tl.full([BLOCK], start, tl.int32)
    for t in range(start, end):
        x = tl.load(embedded + t * dim + d, inside, 0)
        summed += x
        best, winner = maximum(sign * x, best), tl.where(sign * x > best, t, winner)
    at = (s * tl.num_programs(1) + p) * dim + d
    tl.store(out + at, tl.where(sign == 0, summed / (end - start), sign * best), inside)
    tl.store(winners + at, winner, inside)


@Kernel
def _unpool(
    offsets: jit.Read,
    signs: jit.Read,
    winners: jit.Read,
    d_out: jit.Read,
    d_embedded: jit.Written,
    poolings: jit.Size,
    dim: jit.Size,
    d_out_stride: jit.Size,
) -> None:
    s, d = tl.program_id(0), (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    inside = d < dim
    start, end = tl.load(offsets + s), tl.load(offsets + s + 1)
    for first in range(start, end, TILE):
        t = (first + tl.arange(0, TILE))[:, None]
        summed = tl.full([TILE, BLOCK], 0, tl.float32)
        for p in range(poolings):
            d_pooled = tl.load(d_out + s * d_out_stride + p * dim + d, inside, 0)
            winner = tl.load(winners + (s * poolings + p) * dim + d, inside, 0)
            summed += tl.where(tl.load(signs + p) == 0, d_pooled / (end - start), tl.where(t == winner, d_pooled, 0))
        tl.store(d_embedded + t * dim + d, summed, inside & (t < end))
