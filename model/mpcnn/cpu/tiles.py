"""Matrix products from tiles that are summed in registers. With AVX2, BLAS is slower at the kernels' shapes."""

from .buffers import Buffers
from .jit import MOST_THREADS, Dense3, Floats, Floats2, Thread, parallel_kernel, share
from .simd import LANES, Lanes, full, inline, load, peek, prefetch, store

ROWS = 5  # of a tile, whose ROWS × LANES sums take ten registers
PANELS = 8  # strips of LANES columns that share one pass over the rows
FEW_ROWS = 48  # too few to repay the packing of a transposed factor, which goes float by float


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


def multiply(buffers: Buffers, a: Floats, b: Floats, out: Floats, accumulate: bool = False) -> None:
    """`out = a @ b`, or `+=`. Either factor may be a transposed view."""
    if len(a) <= FEW_ROWS and b.strides[1] != b.itemsize and not accumulate:
        narrow = buffers.padded("transposed factor", a.T)
        transposed = buffers.empty("transposed product", b.shape[1], narrow.shape[1])
        multiply(buffers, b.T, narrow, transposed)
        out[:] = transposed.T[: len(a)]
        return
    depth = 384 if a.strides[1] == a.itemsize else 192  # so that a tile's share of `a` stays in the first-level cache
    panels = buffers.empty("panels", MOST_THREADS * PANELS, depth, LANES)
    for k in range(0, len(b), depth):
        _multiply(a[:, k : k + depth], b[k : k + depth], panels, out, accumulate or k > 0)


@inline
def _pack(b: Floats2, j: int, panel: Floats2) -> None:
    """`panel = b[:, j : j + LANES]`"""
    if b.strides[1] == b.itemsize:
        for k in range(len(b)):
            store(panel[k], 0, load(b[k], j))
    else:
        for lane in range(min(LANES, b.shape[1] - j)):
            for k in range(len(b)):
                panel[k, lane] = b[k, j + lane]


@parallel_kernel
def _multiply(thread: Thread, a: Floats2, b: Floats2, panels: Dense3, out: Floats2, accumulate: bool) -> None:
    own, columns = panels[thread[0] * PANELS :], share(thread, b.shape[1], LANES)
    for start in range(columns.start, columns.stop, PANELS * LANES):
        strips = range(start, min(start + PANELS * LANES, columns.stop), LANES)
        for n, j in enumerate(strips):
            _pack(b, j, own[n])
        for i in range(0, len(out), ROWS):
            for n, j in enumerate(strips):
                for r in range(ROWS):
                    prefetch(out, i + r, j + LANES - 1)
                for r, sums in enumerate(product_tile(a, i, own[n], 0)):
                    if i + r < len(out):
                        store(out[i + r], j, load(out[i + r], j) + sums if accumulate else sums)
