"""The similarity layer, on the rows and regions of a `FeatureLayout`."""

import math

from ..similarity import EPSILON
from .jit import Dense2, Floats1, Ints1, Ints2, Thread, kernel, parallel_kernel, share
from .simd import LANES, Lanes, add, full, if_greater, inline, load, magnitude, sqrt, store, total


@inline
def _products(x: Floats1, y: Floats1) -> tuple[float, float, float, float]:
    """x·y, and the squared norms of x, y and their difference."""
    xy = xx = yy = apart = full(0, LANES)
    for d in range(0, len(x), LANES):
        a, b = load(x, d), load(y, d)
        xy, xx, yy, apart = xy + a * b, xx + a * a, yy + b * b, apart + (a - b) * (a - b)
    return total(xy), total(xx) + EPSILON, total(yy) + EPSILON, total(apart) + EPSILON


@inline
def _products_across(x: Floats1, y: Floats1, starts: Ints1, filters: int, f: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The same four sums, for each of the filters from `f` on, across the widths."""
    xy, xx = full(0, LANES), full(EPSILON, LANES)
    yy = apart = xx
    for w in range(len(starts)):
        a, b = load(x[starts[w] : starts[w] + filters], f), load(y[starts[w] : starts[w] + filters], f)
        xy, xx, yy, apart = xy + a * b, xx + a * a, yy + b * b, apart + (a - b) * (a - b)
    return xy, xx, yy, apart


@inline
def _horizontal(x: Floats1, y: Floats1, matrices: Ints2, filters: int, out: Floats1) -> None:
    for p in range(len(matrices)):
        cosines, distances = out[2 * p * filters :][:filters], out[(2 * p + 1) * filters :][:filters]
        for f in range(0, filters, LANES):
            xy, xx, yy, apart = _products_across(x, y, matrices[p], filters, f)
            store(cosines, f, xy / sqrt(xx * yy))
            store(distances, f, sqrt(apart))


@inline
def _horizontal_backward(
    x: Floats1, y: Floats1, matrices: Ints2, filters: int, d_out: Floats1, d_x: Floats1, d_y: Floats1
) -> None:
    for p in range(len(matrices)):
        d_cosines, d_distances = d_out[2 * p * filters :][:filters], d_out[(2 * p + 1) * filters :][:filters]
        for f in range(0, filters, LANES):
            xy, xx, yy, apart = _products_across(x, y, matrices[p], filters, f)
            along, away = load(d_cosines, f) / sqrt(xx * yy), load(d_distances, f) / sqrt(apart)
            shrink_x, shrink_y = along * xy / xx, along * xy / yy
            for w in range(matrices.shape[1]):
                region = slice(matrices[p, w], matrices[p, w] + filters)
                a, b = load(x[region], f), load(y[region], f)
                add(d_x[region], f, along * b - shrink_x * a + away * (a - b))
                add(d_y[region], f, along * a - shrink_y * b - away * (a - b))


@inline
def _com_u1(x: Floats1, y: Floats1, distances: bool, out: Floats1) -> None:
    if distances:
        xy, xx, yy, apart = _products(x, y)
        out[0], out[1] = xy / math.sqrt(xx * yy), math.sqrt(apart)
    differences = out[2 * distances :][: len(x)]
    for d in range(0, len(x), LANES):
        store(differences, d, magnitude(load(x, d) - load(y, d)))


@inline
def _com_u1_backward(x: Floats1, y: Floats1, distances: bool, d_out: Floats1, d_x: Floats1, d_y: Floats1) -> None:
    along = away = shrink_x = shrink_y = 0.0
    if distances:
        xy, xx, yy, apart = _products(x, y)
        along, away = d_out[0] / math.sqrt(xx * yy), d_out[1] / math.sqrt(apart)
        shrink_x, shrink_y = along * xy / xx, along * xy / yy
    d_differences = d_out[2 * distances :][: len(x)]
    for d in range(0, len(x), LANES):
        a, b, d_difference = load(x, d), load(y, d), load(d_differences, d)
        parting = away * (a - b) + if_greater(a, b, d_difference, 0) - if_greater(b, a, d_difference, 0)
        add(d_x, d, along * b - shrink_x * a + parting)
        add(d_y, d, along * a - shrink_y * b - parting)


@parallel_kernel
def compare(
    thread: Thread,
    rows: Dense2,
    pairs: Ints2,
    matrices: Ints2,
    filters: int,
    regions: Ints2,
    distances: bool,
    features: Dense2,
) -> None:
    for pair in share(thread, len(pairs), 1):
        x, y = rows[pairs[pair, 0]], rows[pairs[pair, 1]]
        _horizontal(x, y, matrices, filters, features[pair])
        at = 2 * filters * len(matrices)
        for region in range(len(regions)):
            i, j, length = regions[region, 0], regions[region, 1], regions[region, 2]
            _com_u1(x[i : i + length], y[j : j + length], distances, features[pair, at:])
            at += 2 * distances + length


@kernel
def compare_backward(
    rows: Dense2,
    pairs: Ints2,
    matrices: Ints2,
    filters: int,
    regions: Ints2,
    distances: bool,
    d_features: Dense2,
    d_rows: Dense2,
) -> None:
    """Add to `d_rows`. A cosine's gradient goes `along` the other vector, less a `shrink`; a distance's, `away`."""
    for pair in range(len(pairs)):
        x, y = rows[pairs[pair, 0]], rows[pairs[pair, 1]]
        d_x, d_y = d_rows[pairs[pair, 0]], d_rows[pairs[pair, 1]]
        _horizontal_backward(x, y, matrices, filters, d_features[pair], d_x, d_y)
        at = 2 * filters * len(matrices)
        for region in range(len(regions)):
            i, j, length = regions[region, 0], regions[region, 1], regions[region, 2]
            first, second = slice(i, i + length), slice(j, j + length)
            _com_u1_backward(x[first], y[second], distances, d_features[pair, at:], d_x[first], d_y[second])
            at += 2 * distances + length
