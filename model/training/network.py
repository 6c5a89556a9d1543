"""What the training loop asks of a network."""

from collections.abc import Mapping

from torch import nn

from ..tasks.losses import Loss, loss_for
from ..tasks.target import Target
from .optimizer import Optimizer, Weight
from .recipe import Recipe


class Network(nn.Module):
    """A trainable module from a batch to outputs, [pairs, outputs]. Embedding tables come with the batch."""

    shortest = 1  # sentences are extended to this many tokens
    scoring_pairs = 256  # how many pairs to score at once

    def loss(self, target: Target) -> Loss:
        return loss_for(target)

    def weights(self, recipe: Recipe) -> dict[str, Weight]:
        return {name: Weight(value, 1.0, recipe.l2) for name, value in self.named_parameters()}

    def optimizer(self, weights: Mapping[str, Weight], recipe: Recipe) -> Optimizer:
        return Optimizer(weights, recipe)
