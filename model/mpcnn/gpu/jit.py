"""Kernels that compile once for all sizes, and say which tensors they read and write."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
import triton.language as tl

# Kernels annotate their tensors with these. Triton takes annotations only from a module, as in `jit.Read`.


class Read(tl.tensor):
    """A pointer to a tensor that the kernel only reads."""


class Written(tl.tensor):
    """A pointer to a tensor that the kernel only writes."""


class Updated(tl.tensor):
    """A pointer to a tensor that the kernel reads and writes."""


Size = tl.int64  # indices have 32 bits, and their product with a size must not overflow

BLOCK = tl.constexpr(128)  # the columns that one program takes
TILE = tl.constexpr(16)  # the rows that it takes at once, where a loop over single rows would be long


class Kernel:
    """A Triton kernel, launched as `kernel[grid](...)`. Its first argument is a tensor."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self.parameters = {name: hint for name, hint in function.__annotations__.items() if name != "return"}
        # Triton would compile again whenever a size became 1 or a multiple of 16, or a pointer's alignment changed.
        self.function = triton.jit(function, do_not_specialize=list(self.parameters))

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        return lambda *arguments: self.launch(grid, arguments)

    def launch(self, grid: tuple[int, ...], arguments: Sequence[Any]) -> None:
        with torch.cuda.device_of(arguments[0]):
            self.function[grid](*arguments)


def blocks(columns: int) -> int:
    """How many programs it takes to cover so many columns."""
    return math.ceil(columns / int(BLOCK.value))


@triton.jit
def maximum(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    """A card's own maximum drops a NaN, which would hide that a training has diverged."""
    return tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    """With a relative error under 1e-6. Near zero the quotient would lose digits, so there it is a series."""
    decay = tl.exp(-2 * tl.abs(x))
    quotient = tl.where(x < 0, decay - 1, 1 - decay) / (1 + decay)
    square = x * x
    series = x + x * square * (-1 / 3 + square * (2 / 15 - square * (17 / 315)))
    return tl.where(square < 0.04, series, quotient)
