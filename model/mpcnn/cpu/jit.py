"""Compile kernels once for each installation, and share their work among threads."""

import hashlib
import os
import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Concatenate, ParamSpec, get_type_hints

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from .simd import CPU_FEATURES, LANES, inline

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError("NUMBA_DISABLE_JIT is set")

Floats = NDArray[np.float32]
# Arrays by their number of axes. `Floats` may be views, but the floats of a row must be adjacent.
Floats1 = Annotated[Floats, numba.float32[::1]]
Floats2 = Annotated[Floats, numba.float32[:, :]]
Floats3 = Annotated[Floats, numba.float32[:, :, :]]
Dense2 = Annotated[Floats, numba.float32[:, ::1]]
Dense3 = Annotated[Floats, numba.float32[:, :, ::1]]
Ints1 = Annotated[NDArray[np.int64], numba.int64[::1]]
Ints2 = Annotated[NDArray[np.int64], numba.int64[:, ::1]]
Places = Annotated[NDArray[np.uint32], numba.uint32[::1]]  # unsigned, so numba need not check their sign
Thread = Annotated[tuple[int, int], numba.types.UniTuple(numba.int64, 2)]  # its number, and how many there are

Arguments = ParamSpec("Arguments")

MOST_THREADS = 8  # a kernel lasts milliseconds, and each further thread takes time to start

_SCALARS = {int: numba.int64, float: numba.float32, bool: numba.boolean}
# numba names a cache after the kernel, and watches the kernel's own file alone, though helpers and constants of other
# files are compiled in. This tag covers those files, and keeps apart unlike CPUs that share an installation.
_HERE = Path(__file__).parent
_FILES = [*sorted(_HERE.glob("*.py")), _HERE.parent / "similarity.py", _HERE.parents[1] / "training/optimizer.py"]
_SOURCE = b"".join(file.read_bytes() for file in _FILES)
_CACHE_TAG = hashlib.sha256(_SOURCE + f"{CPU_FEATURES} {LANES}".encode()).hexdigest()[:8]


def kernel(function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Compile `function` for the types in its annotations.

    numba caches beside the source or, if that is read-only, in the user's cache. It replaces the files atomically, and
    with one signature to a kernel, workers that start together can only write the same thing.
    """
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    signature = numba.void(*(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints.values()))
    function.__qualname__ += f"_{_CACHE_TAG}"
    # Kernels allocate nothing, so numba's runtime need not count references to the rows that they look at.
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
    compiled: Callable[Arguments, None]
    try:
        compiled = numba.njit(signature, cache=True, **options)(function)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):  # nowhere to write, or a damaged cache
        compiled = numba.njit(signature, **options)(function)
    return compiled


def parallel_kernel(function: Callable[Concatenate[Thread, Arguments], None]) -> Callable[Arguments, None]:
    """A kernel that runs on torch's number of threads, or `MOST_THREADS`. Each must write to its own `share` alone."""
    compiled = kernel(function)

    def run(*arguments: Arguments.args, **named: Arguments.kwargs) -> None:
        count = min(torch.get_num_threads(), MOST_THREADS)
        others = [
            _workers(os.getpid(), count).submit(compiled, (i, count), *arguments, **named) for i in range(1, count)
        ]
        compiled((0, count), *arguments, **named)
        for other in others:
            other.result()

    return run


@inline
def share(thread: Thread, stop: int, step: int) -> range:
    """A thread's part of `range(0, stop, step)`."""
    number, count = thread
    steps = -(-stop // step)
    return range(steps * number // count * step, steps * (number + 1) // count * step, step)


@cache
def _workers(process: int, count: int) -> ThreadPoolExecutor:
    """Kept by process, since a fork inherits no threads."""
    return ThreadPoolExecutor(count - 1, initializer=torch.set_flush_denormal, initargs=(True,))
