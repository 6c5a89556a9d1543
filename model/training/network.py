"""What the training loop asks of a network."""

from collections.abc import Mapping

from torch import nn

from ..tasks.losses import Loss, loss_for
from ..tasks.target import Target
from .optimizer import Optimizer, Weight
from .recipe import Recipe


class Network(nn.Module):
    """The base of every network that mpsim trains.

    A subclass defines `forward(batch)`, from a `Batch` to [pairs, `self.loss(target).outputs`]. The word vectors come
    with the batch. For a search, it may define `sentence_vectors(batch)`, which gives [sentences, any width].
    """

    shortest = 1  # a sentence with fewer tokens is extended to this many, with zero vectors
    scoring_pairs = 256  # how many pairs to score at once

    def loss(self, target: Target) -> Loss:
        """The loss, which also turns outputs into predictions. Its `outputs` is how many of those a pair needs.

        Args:
            target: The task's labels.
        """
        return loss_for(target)

    def weights(self, recipe: Recipe) -> dict[str, Weight]:
        """The parameters to train, by name, each with its factor on the learning rate and its L2 penalty.

        Args:
            recipe: The `train` section of the settings.
        """
        return {name: Weight(value, 1.0, recipe.l2) for name, value in self.named_parameters()}

    def optimizer(self, weights: Mapping[str, Weight], recipe: Recipe) -> Optimizer:
        """Adam or SGD.

        Args:
            weights: The network's `weights`, and any word vectors that are trained too.
            recipe: The `train` section of the settings.
        """
        return Optimizer(weights, recipe)
