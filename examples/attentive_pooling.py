"""MP-CNN with one part replaced: in block A, attention takes the place of mean pooling.

mpsim train pairs.csv --system attentive_pooling.py --set attention.temperature=2 --out my-model
"""

import math
from functools import partial

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from mpsim.nn import BlockA, Parts
from mpsim.systems import MPCNNSystem, Section


class AttentiveBlockA(BlockA):
    """Shapes are in S sentences, F filters and T positions."""

    def __init__(self, width: int, poolings: tuple[str, ...], filters: int, dim: int, temperature: float) -> None:
        super().__init__(width, poolings, filters, dim)
        self.query = nn.Parameter(torch.zeros(filters))  # at zero, attention is the mean
        self.temperature = temperature

    def pool(self, matches: Tensor, bias: Tensor, counts: Tensor, pooling: str) -> Tensor:
        """[S, F, T] -> [S, F], over each sentence's first `counts` positions."""
        if pooling != "mean":
            return super().pool(matches, bias, counts, pooling)
        states = torch.tanh(matches + bias[:, None])
        scores = torch.einsum("sft,f->st", states, self.query) / self.temperature
        padding = torch.arange(states.shape[2], device=states.device) >= counts[:, None]
        return torch.einsum("sft,st->sf", states, scores.masked_fill(padding, -math.inf).softmax(dim=1))


class AttentionSettings(Section):
    temperature: PositiveFloat = 1.0


class AttentiveMPCNN(MPCNNSystem):
    """It keeps MP-CNN's sections, `mpcnn` and `train`, and all that params.yaml tunes for MP-CNN."""

    class Settings(MPCNNSystem.Settings):
        attention: AttentionSettings = AttentionSettings()

    def parts(self) -> Parts:
        return Parts(block_a=partial(AttentiveBlockA, temperature=self.settings.attention.temperature))
