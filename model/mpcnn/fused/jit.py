"""Compile kernels, once for each installation."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numpy.typing import NDArray

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set")

Floats = NDArray[np.float32]
# Arrays by their number of axes. They may be views, but the floats of a row must be adjacent.
Floats1 = Annotated[Floats, numba.float32[::1]]
Floats2 = Annotated[Floats, numba.float32[:, :]]
Floats3 = Annotated[Floats, numba.float32[:, :, :]]
Ints1 = Annotated[NDArray[np.int64], numba.int64[::1]]
Ints2 = Annotated[NDArray[np.int64], numba.int64[:, ::1]]

Function = TypeVar("Function", bound=Callable[..., None])

_SCALARS = {int: numba.int64, float: numba.float32, bool: numba.boolean}
# Kernels allocate nothing, so numba need not count references to the rows that they look at.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_SHARED_SOURCE = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "simd.py"))


def kernel(function: Function) -> Function:
    """Compile `function` for the types in its annotations.

    numba caches beside the source or, if that is read-only, in the user's cache. It replaces the files atomically, and
    with one signature a kernel, workers that start together can only write the same thing.
    """
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    signature = numba.void(*(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints.values()))
    # numba notices changes to a kernel's own file alone. The name, which its cache goes by, covers the shared ones.
    function.__qualname__ += "_" + hashlib.sha256(_SHARED_SOURCE).hexdigest()[:8]
    try:
        return cast(Function, numba.njit(signature, cache=True, **_OPTIONS)(function))
    except (OSError, RuntimeError):  # nowhere to write
        return cast(Function, numba.njit(signature, **_OPTIONS)(function))
