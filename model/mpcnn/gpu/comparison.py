"""The similarity layer, on the rows and regions of a `FeatureLayout`. Rows 2i and 2i + 1 are pair i.

Both comparison units are symmetric, so one formula gives either sentence's gradient, from its own values x and the
other's y.
"""

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from .. import similarity
from ..layout import FeatureLayout
from . import jit
from .jit import BLOCK, Kernel, blocks

EPSILON = tl.constexpr(similarity.EPSILON)


class FusedComparison(nn.Module):
    """From the sentences' rows to the paper's `fea`: [2 * pairs, row] -> [pairs, features]."""

    matrices: Tensor  # [poolings, widths]
    regions: Tensor  # [regions, 4]: the starts in the two rows, the length, and the start among comU1's features
    # A segment is a stretch of a row that one or more regions compare. Both rows of a pair have the same segments.
    by_segment: Tensor  # [regions, 2]: for each of the two rows, the regions in the order of their starts there
    segment_offsets: Tensor  # [segments + 1]

    def __init__(self, layout: FeatureLayout, distances: bool) -> None:
        super().__init__()
        self.filters, self.distances = layout.filters, 2 * distances
        lengths = layout.regions[:, 2]
        feature_offsets = np.cumsum([0, *(self.distances + lengths)])
        self.longest = int(lengths.max(initial=0))
        self.matrices_end = int(layout.matrices.max(initial=0)) + self.filters
        self.feature_counts = [2 * self.filters * len(layout.matrices), int(feature_offsets[-1])]
        tables = {
            "matrices": layout.matrices,
            "regions": np.column_stack([layout.regions, feature_offsets[:-1]]),
            "by_segment": layout.regions[:, :2].argsort(0, kind="stable"),
            "segment_offsets": np.cumsum([0, *np.unique(layout.regions[:, 0], return_counts=True)[1]]),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.int32).contiguous(), persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        features: Tensor = _Compare.apply(rows, self)
        return features


class _Compare(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, layer: FusedComparison) -> Tensor:
        pairs, (poolings, widths), regions = len(rows) // 2, layer.matrices.shape, len(layer.regions)
        features, sums = rows.new_empty(pairs, sum(layer.feature_counts)), rows.new_empty(pairs, regions, 4)
        horizontal, others = features.split(layer.feature_counts, dim=1)
        strides = rows.stride(0), features.stride(0)
        if poolings:
            _horizontal[pairs, poolings, blocks(layer.filters)](
                rows[:, : layer.matrices_end], layer.matrices, horizontal, widths, layer.filters, *strides
            )
        if regions:
            _com_u1[pairs, regions](rows, layer.regions, others, sums, layer.distances, *strides)
        ctx.layer = layer
        ctx.save_for_backward(rows, sums)
        return features

    @staticmethod
    def backward(ctx: Any, d_features: Tensor) -> tuple[Tensor, None]:
        layer, (rows, sums), d_features = ctx.layer, ctx.saved_tensors, d_features.contiguous()
        (poolings, widths), regions = layer.matrices.shape, len(layer.regions)
        d_horizontal, d_others = d_features.split(layer.feature_counts, dim=1)
        strides = rows.stride(0), d_features.stride(0)
        d_rows = torch.empty_like(rows) if regions else torch.zeros_like(rows)  # any regions cover the whole row
        if regions:
            _com_u1_backward[len(rows), len(layer.segment_offsets) - 1, blocks(layer.longest)](
                rows, layer.regions, layer.by_segment, layer.segment_offsets, sums, d_others, d_rows,
                regions, layer.distances, *strides,
            )  # fmt: skip
        if poolings:
            used = slice(layer.matrices_end)
            _horizontal_backward[len(rows), poolings, blocks(layer.filters)](
                rows[:, used], layer.matrices, d_horizontal, d_rows[:, used], widths, layer.filters, *strides
            )
        return d_rows, None


@triton.jit
def _com_u2_backward(
    x: tl.tensor,
    y: tl.tensor,
    xy: tl.tensor,
    xx: tl.tensor,
    yy: tl.tensor,
    apart: tl.tensor,
    d_cosine: tl.tensor,
    d_distance: tl.tensor,
) -> tl.tensor:
    """The gradient of x. The four sums are x·y, and the squared norms of x, y and their difference."""
    return d_cosine / tl.sqrt(xx * yy) * (y - xy / xx * x) + d_distance / tl.sqrt(apart) * (x - y)


@triton.jit
def _sums_across(
    own: tl.tensor, other: tl.tensor, inside: tl.tensor, starts: tl.tensor, widths: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """The four sums for each of some filters, across the widths."""
    xy, xx = tl.full([BLOCK], 0, tl.float32), tl.full([BLOCK], EPSILON, tl.float32)
    yy, apart = xx, xx
    for w in range(widths):
        start = tl.load(starts + w)
        x, y = tl.load(own + start, inside, 0), tl.load(other + start, inside, 0)
        xy, xx, yy, apart = xy + x * y, xx + x * x, yy + y * y, apart + (x - y) * (x - y)
    return xy, xx, yy, apart


@Kernel
def _horizontal(
    rows: jit.Read,
    matrices: jit.Read,
    features: jit.Written,
    widths: jit.Size,
    filters: jit.Size,
    row_stride: jit.Size,
    feature_stride: jit.Size,
) -> None:
    pair, p, f = tl.program_id(0), tl.program_id(1), tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)
    inside = f < filters
    first = rows + 2 * pair * row_stride + f
    xy, xx, yy, apart = _sums_across(first, first + row_stride, inside, matrices + p * widths, widths)
    cosines = features + pair * feature_stride + 2 * p * filters + f
    tl.store(cosines, xy / tl.sqrt(xx * yy), inside)
    tl.store(cosines + filters, tl.sqrt(apart), inside)


@Kernel
def _horizontal_backward(
    rows: jit.Read,
    matrices: jit.Read,
    d_features: jit.Read,
    d_rows: jit.Updated,
    widths: jit.Size,
    filters: jit.Size,
    row_stride: jit.Size,
    feature_stride: jit.Size,
) -> None:
    s, p, f = tl.program_id(0), tl.program_id(1), tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)
    inside = f < filters
    own, other, starts = s * row_stride + f, (s ^ 1) * row_stride + f, matrices + p * widths
    xy, xx, yy, apart = _sums_across(rows + own, rows + other, inside, starts, widths)
    d_cosines = d_features + s // 2 * feature_stride + 2 * p * filters + f
    d_cosine, d_distance = tl.load(d_cosines, inside, 0), tl.load(d_cosines + filters, inside, 0)
    for w in range(widths):
        start = tl.load(starts + w)
        x, y = tl.load(rows + own + start, inside, 0), tl.load(rows + other + start, inside, 0)
        d_x = _com_u2_backward(x, y, xy, xx, yy, apart, d_cosine, d_distance)
        tl.store(d_rows + own + start, tl.load(d_rows + own + start, inside, 0) + d_x, inside)


@Kernel
def _com_u1(
    rows: jit.Read,
    regions: jit.Read,
    features: jit.Written,
    sums: jit.Written,
    distances: jit.Size,
    row_stride: jit.Size,
    feature_stride: jit.Size,
) -> None:
    """`distances` is their number, 2 or 0. The four sums of each region are kept for the backward pass."""
    pair, r = tl.program_id(0), tl.program_id(1)
    region, first = regions + 4 * r, rows + 2 * pair * row_stride
    xs, ys, length = first + tl.load(region), first + row_stride + tl.load(region + 1), tl.load(region + 2)
    out = features + pair * feature_stride + tl.load(region + 3)
    xy = tl.full([BLOCK], 0, tl.float32)
    xx, yy, apart = xy, xy, xy
    for start in range(0, length, BLOCK):
        d = start + tl.arange(0, BLOCK)
        x, y = tl.load(xs + d, d < length, 0), tl.load(ys + d, d < length, 0)
        xy, xx, yy, apart = xy + x * y, xx + x * x, yy + y * y, apart + (x - y) * (x - y)
        tl.store(out + distances + d, tl.abs(x - y), d < length)
    if distances > 0:
        dot, distance = tl.sum(xy), tl.sum(apart) + EPSILON
        x_norm, y_norm = tl.sum(xx) + EPSILON, tl.sum(yy) + EPSILON
        tl.store(out, dot / tl.sqrt(x_norm * y_norm))
        tl.store(out + 1, tl.sqrt(distance))
        kept = sums + 4 * (pair.to(tl.int64) * tl.num_programs(1) + r)
        tl.store(kept, x_norm)
        tl.store(kept + 1, y_norm)
        tl.store(kept + 2, dot)
        tl.store(kept + 3, distance)


@Kernel
def _com_u1_backward(
    rows: jit.Read,
    regions: jit.Read,
    by_segment: jit.Read,
    segment_offsets: jit.Read,
    sums: jit.Read,
    d_features: jit.Read,
    d_rows: jit.Written,
    region_count: jit.Size,
    distances: jit.Size,
    row_stride: jit.Size,
    feature_stride: jit.Size,
) -> None:
    """A segment collects from each region that compares it."""
    s, segment, d = tl.program_id(0), tl.program_id(1), tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)
    pair, side = s // 2, s % 2
    first, stop = tl.load(segment_offsets + segment), tl.load(segment_offsets + segment + 1)
    any_region = regions + 4 * tl.load(by_segment + 2 * first + side)
    own, inside = s * row_stride + tl.load(any_region + side) + d, d < tl.load(any_region + 2)
    x, d_x = tl.load(rows + own, inside, 0), tl.full([BLOCK], 0, tl.float32)
    for mention in range(first, stop):
        r = tl.load(by_segment + 2 * mention + side)
        y = tl.load(rows + (s ^ 1) * row_stride + tl.load(regions + 4 * r + 1 - side) + d, inside, 0)
        d_out = d_features + pair * feature_stride + tl.load(regions + 4 * r + 3)
        d_difference = tl.load(d_out + distances + d, inside, 0)
        d_x += tl.where(x > y, d_difference, tl.where(x < y, -d_difference, 0))
        if distances > 0:
            kept = sums + 4 * (pair * region_count + r)
            xx, yy, xy, apart = tl.load(kept + side), tl.load(kept + 1 - side), tl.load(kept + 2), tl.load(kept + 3)
            d_x += _com_u2_backward(x, y, xy, xx, yy, apart, tl.load(d_out), tl.load(d_out + 1))
    tl.store(d_rows + own, d_x, inside)
