"""Memory that lasts from step to step."""

import math

import numpy as np
import torch

from ...training.batching import Indices
from .jit import Floats
from .simd import LANES


class Buffers:
    """Named arrays that each step reuses. Faulting in fresh pages would cost as much as computing their values."""

    def __init__(self) -> None:
        self._memory: dict[str, Floats] = {}
        self._row_gradients: dict[torch.Tensor, tuple[Floats, Indices]] = {}

    def empty(self, name: str, *shape: int) -> Floats:
        """An array that starts on a cache line, and is valid until its name is asked for again.

        A `peek` may overrun its end by `LANES` floats.
        """
        size = math.prod(shape)
        if name not in self._memory or len(self._memory[name]) < size + LANES:
            # Pages count only once they are touched, so room to grow is free.
            memory = np.empty(size + size // 4 + 2 * LANES, np.float32)
            self._memory[name] = memory[-memory.ctypes.data // memory.itemsize % LANES :]
        return self._memory[name][:size].reshape(shape)

    def zeros(self, name: str, *shape: int) -> Floats:
        array = self.empty(name, *shape)
        array.fill(0)
        return array

    def padded(self, name: str, array: Floats) -> Floats:
        """A copy whose rows are filled up with zeros, for `peek`."""
        *others, length = array.shape
        copy = self.empty(name, *others, round_up(length, LANES))
        copy[..., :length], copy[..., length:] = array, 0
        return copy

    def gradient(self, parameter: torch.Tensor, zeroed: bool = True) -> Floats:
        """Give `parameter` a gradient: of zeros, to add to, or else to fill."""
        array = (self.zeros if zeroed else self.empty)(f"gradient {id(parameter)}", *parameter.shape)
        parameter.grad = torch.from_numpy(array)
        return array

    def row_gradient(self, table: torch.Tensor, rows: Indices) -> Floats:
        """Give `table` a gradient of zeros, of which only `rows` may be filled. Only those are cleared next time."""
        array, filled = self._row_gradients.get(table) or (np.zeros(table.shape, np.float32), rows)
        array[filled] = 0
        self._row_gradients[table], table.grad = (array, rows), torch.from_numpy(array)
        return array


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def values(parameter: torch.Tensor) -> Floats:
    return parameter.detach().numpy()
