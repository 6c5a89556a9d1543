"""Draw MP-CNN's first weights: from one random stream, or from a stream for each named part.

With one stream, removing a part shifts every draw after it, so an ablation and its baseline start from unrelated
weights. With a stream each, they start alike wherever both have a part, and less of their difference is luck.
"""

import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import nn

# A context variable reaches the blocks of users' subclasses, whose constructors take no seed.
_SEED: ContextVar[int | None] = ContextVar("seed", default=None)


@contextmanager
def streams_by_part(wanted: bool) -> Iterator[None]:
    """If `wanted`, each `stream` inside the block follows from its name and from torch's present seed alone."""
    token = _SEED.set(torch.initial_seed() if wanted else None)
    try:
        yield
    finally:
        _SEED.reset(token)


@contextmanager
def stream(name: str) -> Iterator[None]:
    """Draw the weights of the part `name` inside this block."""
    seed = _SEED.get()
    with torch.random.fork_rng([], enabled=seed is not None):
        if seed is not None:
            torch.default_generator.manual_seed(zlib.crc32(f"{seed} {name}".encode()))
        yield


def uniform(parts: Mapping[str, int], *shape: int, fan_in: int) -> nn.Parameter:
    """[rows, *shape], within ±1/√fan_in. `parts` names the rows: so many for each part, in order."""
    bound, values = 1 / math.sqrt(fan_in), torch.empty(sum(parts.values()), *shape)
    for name, rows in zip(parts, values.split(list(parts.values())), strict=True):
        with stream(name):
            rows.uniform_(-bound, bound)
    return nn.Parameter(values)
