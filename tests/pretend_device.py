"""A second device for a machine without one. It computes on the CPU, and like CUDA refuses to mix with the CPU.

Importing this module registers the device for good, so only a process of its own may do so. It can't show what is
behind a test for "cuda", nor anything of a card's rounding, memory or timing.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "pretend"
_setup_privateuseone_for_python_backend(NAME)
DEVICE, aten = torch.device(NAME, 0), torch.ops.aten

# CUDA takes these operations' indices from the CPU too.
_INDEXING = {aten.index.Tensor, aten.index_put_.default, aten.index_put.default, aten._index_put_impl_.default}
_RECURRENT = (torch.lstm, torch.gru, torch.rnn_tanh)


class Remote(torch.Tensor):
    """A tensor on the pretend device. `inner` holds its values."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        self = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=DEVICE, **layout)
        self.inner = inner
        return self

    def __repr__(self):
        return f"Remote({self.inner})"

    # safetensors asks which tensors share memory, and torch.save writes a GPU's tensor as it does any other.
    def untyped_storage(self):
        return self.inner.untyped_storage()

    def data_ptr(self):
        return self.inner.data_ptr()

    def __reduce_ex__(self, protocol):
        return self.inner.__reduce_ex__(protocol)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise RuntimeError(f"{func} ran outside `pretending`")


class _Operations(TorchDispatchMode):
    """Runs the device's operations on the CPU, and counts them."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors, destination = _tensors((args, kwargs)), kwargs.get("device")
        remotes = {id(tensor.inner): tensor for tensor in tensors if isinstance(tensor, Remote)}
        ends_there = torch.device(destination).type == NAME if destination else bool(remotes)
        if not (remotes or ends_there):
            return func(*args, **kwargs)
        if remotes and func is not aten.copy_.default:
            _check_one_device(func, _tensors([args[0], args[2:3]]) if func in _INDEXING else tensors)
        self.count += 1
        args, kwargs = tree_map_only(Remote, lambda tensor: tensor.inner, (args, kwargs))
        result = func(*args, **(kwargs | {"device": "cpu"} if destination else kwargs))
        if not ends_there:
            return result
        # An operation in place returns the very tensor that it was given.
        given = remotes | {id(tensor): tensor for tensor in tensors} if func._schema.is_mutable else {}
        return tree_map_only(torch.Tensor, lambda each: given[id(each)] if id(each) in given else Remote(each), result)


class _Functions(TorchFunctionMode):
    """Stands in for the functions that reach for a device's own code before any operation is dispatched."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func in (torch.tensor, torch.as_tensor) and NAME in str(kwargs.get("device")):
            trained = kwargs.pop("requires_grad", False)
            return func(*args, **kwargs | {"device": "cpu"}).to(DEVICE).requires_grad_(trained)
        if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(args[1], list):
            args = (args[0], torch.tensor(args[1], dtype=torch.int64), *args[2:])
        if func in _RECURRENT and isinstance(args[0], Remote):
            _check_one_device(func, _tensors(args))
            if torch.is_grad_enabled() and not args[6]:
                raise RuntimeError("cuDNN has no backward pass for a recurrent layer in eval mode")
            on_cpu = func(*tree_map_only(Remote, torch.Tensor.cpu, args))
            return tree_map_only(torch.Tensor, lambda tensor: tensor.to(DEVICE), on_cpu)
        return func(*args, **kwargs)


def _tensors(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _check_one_device(func, tensors):
    if any(tensor.dim() and not isinstance(tensor, Remote) for tensor in tensors):  # a CPU scalar goes with any
        raise RuntimeError(f"{func} got tensors on two devices")


@contextmanager
def pretending():
    """The device works inside this block. Yields an object whose `count` is of the operations that ran on it."""
    with _Functions(), _Operations() as operations:
        yield operations
