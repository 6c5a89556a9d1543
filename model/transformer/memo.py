"""A memory of what an encoder's frozen layers gave each text. Importing this module does not import torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

MOST_BYTES = 1 << 29  # 350,000 tokens of a small encoder


class Memo:
    """Tensors by key. Once full it takes no more: epochs go round, so to drop the oldest would miss all."""

    def __init__(self) -> None:
        self.known: dict[bytes, Tensor] = {}
        self.bytes = 0

    def add(self, key: bytes, value: "Tensor") -> None:
        if self.bytes < MOST_BYTES:
            self.known[key] = value.clone()  # or a slice would keep its whole batch alive
            self.bytes += value.nbytes


IN_USE: ContextVar[Memo | None] = ContextVar("memo", default=None)
_SHARED = Memo()


@contextmanager
def remembering(*, shared: bool) -> Iterator[None]:
    """For the block, frozen layers read each text once. If `shared`, that holds across this process's such blocks."""
    if shared and _SHARED.bytes >= MOST_BYTES:
        _SHARED.known, _SHARED.bytes = {}, 0
    token = IN_USE.set(_SHARED if shared else Memo())
    try:
        yield
    finally:
        IN_USE.reset(token)
