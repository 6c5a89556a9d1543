"""The innermost loop of the kernels' matrix products."""

from .jit import Floats2
from .simd import LANES, Lanes, full, inline, peek

ROWS = 5  # of a tile, whose ROWS × LANES sums fill most of a CPU's registers


@inline
def product_tile(a: Floats2, i: int, b: Floats2, j: int) -> tuple[Lanes, ...]:
    """`(a @ b)[i : i + ROWS, j : j + LANES]`, where the last row of `a` stands in for any beyond it."""
    last = len(a) - 1
    a0, a1, a2, a3, a4 = a[i], a[min(i + 1, last)], a[min(i + 2, last)], a[min(i + 3, last)], a[min(i + 4, last)]
    c0 = c1 = c2 = c3 = c4 = full(0, LANES)
    for k in range(a.shape[1]):
        x = peek(b, k, j, LANES)
        c0, c1, c2, c3, c4 = c0 + a0[k] * x, c1 + a1[k] * x, c2 + a2[k] * x, c3 + a3[k] * x, c4 + a4[k] * x
    return c0, c1, c2, c3, c4
