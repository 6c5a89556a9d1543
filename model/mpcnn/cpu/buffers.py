"""Memory that lasts from step to step, and the matrix product that works on it."""

import math

import numpy as np
import torch

from .jit import Floats
from .simd import LANES


class Buffers:
    """Named arrays that each step reuses. Faulting in fresh pages would cost as much as computing their values."""

    def __init__(self) -> None:
        self._memory: dict[str, Floats] = {}

    def empty(self, name: str, *shape: int) -> Floats:
        """An array that starts on a cache line, and is valid until its name is asked for again."""
        size = math.prod(shape)
        if name not in self._memory or len(self._memory[name]) < size:
            # Pages count only once they are touched, so room to grow is free.
            memory = np.empty(size + size // 4 + LANES, np.float32)
            self._memory[name] = memory[-memory.ctypes.data // memory.itemsize % LANES :]
        return self._memory[name][:size].reshape(shape)

    def zeros(self, name: str, *shape: int) -> Floats:
        array = self.empty(name, *shape)
        array.fill(0)
        return array

    def padded(self, name: str, array: Floats, multiple: int = LANES) -> Floats:
        """A copy whose rows are filled up with zeros, for `peek`."""
        *others, length = array.shape
        copy = self.empty(name, *others, round_up(length, multiple))
        copy[..., :length], copy[..., length:] = array, 0
        return copy

    def gradient(self, parameter: torch.Tensor) -> Floats:
        """Give `parameter` a gradient of zeros, to add to."""
        array = self.zeros(f"gradient {id(parameter)}", *parameter.shape)
        parameter.grad = torch.from_numpy(array)
        return array


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def values(parameter: torch.Tensor) -> Floats:
    return parameter.detach().numpy()


def multiply(a: Floats, b: Floats, out: Floats, accumulate: bool = False) -> None:
    """`out = a @ b`, or `+=`, through torch's BLAS, which follows torch's thread count."""
    torch.from_numpy(out).addmm_(torch.from_numpy(a), torch.from_numpy(b), beta=int(accumulate))
