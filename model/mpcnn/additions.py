"""Two of our additions to MP-CNN's training: centred features, and paired first weights.

Once trained, the centring is a part of the hidden bias, so the model computes no function that the paper's can't.

Paired first weights come from a random stream for each named part. With one stream, removing a part shifts every draw
after it, so an ablation and its baseline start from unrelated weights. With a stream each, they start alike wherever
both have a part, and less of their difference is luck.
"""

import math
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

MEMORY_PAIRS = 640  # the running mean forgets all but 1/e of a batch over so many later pairs
FEWEST_PAIRS = 8  # the mean of a smaller batch is mostly noise

# A context variable reaches the blocks of users' subclasses, whose constructors take no seed.
_SEED: ContextVar[int | None] = ContextVar("seed", default=None)


class Centring(nn.Module):
    """Subtracts each feature's mean: the batch's in training, and a running one in scoring."""

    def __init__(self, features: int) -> None:
        super().__init__()
        # Frozen parameters and not buffers, since saved models and checkpoints have them so.
        self.total = nn.Parameter(torch.zeros(features), requires_grad=False)
        self.mass = nn.Parameter(torch.zeros(1), requires_grad=False)

    def forward(self, features: Tensor) -> Tensor:
        return features - self.centre(features)

    def centre(self, features: Tensor) -> Tensor:
        """[pairs, features] -> [features]: what to subtract. In training, the batch joins the running mean."""
        if self.training:
            mean, share = features.mean(0), -math.expm1(-len(features) / MEMORY_PAIRS)
            self.total.lerp_(mean.detach(), share)
            self.mass.lerp_(torch.ones_like(self.mass), share)
            if self.uses_own_mean(len(features)):
                return mean
        return self.total / self.mass.clamp(min=torch.finfo().tiny)

    def uses_own_mean(self, pairs: int) -> bool:
        """Whether a batch is centred on itself, so that each pair's gradient reaches all the others."""
        return self.training and pairs >= FEWEST_PAIRS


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
