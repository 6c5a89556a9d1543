"""Count the launches and the memory traffic of torch's operations and of our kernels, without a GPU.

The work is done on the meta device, whose tensors have shapes and no values. An operation counts as one launch, and
moves the bytes of each tensor that it reads, plus those of each that it writes.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from . import jit

_ALLOCATIONS = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_UNDECLARED_VIEWS = {"unsafe_view"}
# Of the tensor that is an operation's first argument, these read nothing, and these only the rows that they touch.
_FILLS = {"copy", "fill", "zero", "bernoulli", "zeros_like", "ones_like", "full_like", "new_zeros", "new_full"}
_GATHERS = {"embedding", "gather", "index", "index_select"}
_SCATTERS = {"index_add", "index_put", "scatter", "scatter_add"}  # autograd runs them in place, except when traced


class Launch(NamedTuple):
    """One operation or kernel, and the bytes that it reads and writes."""

    name: str
    read: int
    written: int


def trace(job: Callable[[], object]) -> list[Launch]:
    """What a job on the meta device would launch on a GPU, in order."""
    tracer = _Tracer()
    with tracer, patch.object(jit.Kernel, "launch", lambda kernel, _, given: tracer.kernel(kernel, given)):
        job()
    return tracer.launches


class _Tracer(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.launches: list[Launch] = []

    def kernel(self, kernel: jit.Kernel, arguments: Sequence[Any]) -> None:
        given = list(zip(kernel.parameters.values(), arguments, strict=True))
        read = [tensor for access, tensor in given if access in (jit.Read, jit.Updated)]
        written = [tensor for access, tensor in given if access in (jit.Written, jit.Updated)]
        self.launches.append(Launch(kernel.name, _bytes(read), _bytes(written)))

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result, name = func(*args, **kwargs or {}), func.overloadpacket.__name__.strip("_")
        if func.is_view or name in _ALLOCATIONS | _UNDECLARED_VIEWS:
            return result
        parameters = func._schema.arguments
        values = dict(zip((each.name for each in parameters), args, strict=False)) | (kwargs or {})
        read = [values.get(each.name) for each in parameters if not each.is_out]
        # The fused optimisers write their gradients only to undo a loss scale, and we use none.
        written = [values.get(each.name) for each in parameters if each.is_write and each.name != "grads"] or [result]
        if name in _FILLS:
            read = read[1:]
        elif name in _GATHERS:
            read[0] = result
        elif name in _SCATTERS:
            source = _tensors(read)[-1]
            read[0], written = source if name.endswith("add") else None, [source]
        if _tensors([read, written]):
            self.launches.append(Launch(name, _bytes(read), _bytes(written)))
        return result


def _tensors(values: Iterable[Any]) -> list[Tensor]:
    """Those on the device, however they are nested."""
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor) and value.is_meta]


def _bytes(values: Iterable[Any]) -> int:
    """A tensor that is broadcast counts once."""
    return sum(
        tensor.element_size()
        * math.prod(size if step else min(size, 1) for size, step in zip(tensor.shape, tensor.stride(), strict=True))
        for tensor in _tensors(values)
    )
