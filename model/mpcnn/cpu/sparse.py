"""Sparse matrices in compressed rows, whose memory each step reuses."""

from typing import NamedTuple

import numpy as np

from .buffers import Buffers
from .jit import MOST_THREADS, Dense3, Floats, Floats1, Floats2, Places, Thread, kernel, parallel_kernel, share
from .simd import LANES, full, load, load_wide, peek, prefetch, store

STRIP = 64  # columns of a product that are summed in registers at once


class Sparse(NamedTuple):
    """Row `i` has the entries from `starts[i]` to `starts[i + 1]`."""

    starts: Places
    columns: Places
    entries: Floats1

    @classmethod
    def empty(cls, buffers: Buffers, name: str, rows: int, most_entries: int) -> "Sparse":
        columns, entries = buffers.empty(name, 2, most_entries)
        return cls(np.zeros(rows + 1, np.uint32), columns.view(np.uint32), entries)

    def transposed(self, buffers: Buffers, columns: int) -> "Sparse":
        result = Sparse.empty(buffers, "transposed", columns, int(self.starts[-1]))
        _transpose(*self, *result)
        return result

    def multiply(self, buffers: Buffers, dense: Floats, out: Floats, accumulate: bool = False) -> None:
        """`out = self @ dense`, or `+=`."""
        _multiply(*self, dense, buffers.empty("panels", MOST_THREADS, len(dense), STRIP), out, accumulate)


@kernel
def _transpose(
    starts: Places, columns: Places, entries: Floats1, new_starts: Places, rows: Places, new_entries: Floats1
) -> None:
    """A counting sort. Each new row fills from its end, which leaves `new_starts`, zeros at first, at its start."""
    for i in range(starts[-1]):
        new_starts[columns[i]] += 1
    for column in range(1, len(new_starts)):
        new_starts[column] += new_starts[column - 1]
    for row in range(len(starts) - 1):
        for i in range(starts[row], starts[row + 1]):
            new_starts[columns[i]] = place = np.uint32(new_starts[columns[i]] - 1)
            rows[place], new_entries[place] = row, entries[i]


@parallel_kernel
def _multiply(
    thread: Thread,
    starts: Places,
    columns: Places,
    entries: Floats1,
    dense: Floats2,
    panels: Dense3,
    out: Floats2,
    accumulate: bool,
) -> None:
    """A strip of `dense` at a time is copied to a panel, which stays in the second-level cache."""
    panel = panels[thread[0]]
    for j in share(thread, dense.shape[1], STRIP):
        for row in range(len(dense)):
            store(panel[row], 0, load_wide(dense[row], j, STRIP))
        for row in range(len(out)):
            for ahead in range(j, j + STRIP, LANES):
                prefetch(out, row + 8, ahead)
            span = range(starts[row], starts[row + 1])
            if j + LANES < dense.shape[1]:
                summed = load_wide(out[row], j, STRIP) if accumulate else full(0, STRIP)
                for i in span:
                    summed += entries[i] * peek(panel, columns[i], 0, STRIP)
                store(out[row], j, summed)
            else:  # a narrow last strip, as of 325 or 200 columns
                rest = load(out[row], j) if accumulate else full(0, LANES)
                for i in span:
                    rest += entries[i] * peek(panel, columns[i], 0, LANES)
                store(out[row], j, rest)
