"""Centre the similarity layer's features. The paper has no such step; once trained, it is a part of the hidden bias."""

import math

import torch
from torch import Tensor, nn

MEMORY_PAIRS = 640  # the running mean forgets all but 1/e of a batch over so many later pairs
FEWEST_PAIRS = 8  # the mean of a smaller batch is mostly noise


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
