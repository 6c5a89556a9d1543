"""What the networks share that fine-tune a pretrained transformer."""

from typing import Self

from torch import nn

from ..tasks.losses import Logistic, Loss, loss_for
from ..tasks.target import Target
from ..training.network import Network
from ..training.optimizer import Weight
from ..training.recipe import Recipe
from .fine_tuning import FineTuning


class FineTunedNetwork(Network):
    """A pretrained `reader`, trained as `tuning` says, and a new `head` that gives one logit, or one a class."""

    head: nn.Module

    def __init__(self, reader: nn.Module, tuning: FineTuning, *, update_embeddings: bool = False) -> None:
        super().__init__()
        self.reader, self._tuning = reader, tuning
        # Embeddings are best left frozen: a task has few of their words, and Adam would step through them all.
        reader.requires_grad_(update_embeddings)
        layers = next((module for module in reader.modules() if isinstance(module, nn.ModuleList)), [reader])
        for depth, layer in enumerate(reversed(layers)):
            layer.requires_grad_(depth < (tuning.trained_layers or len(layers)))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.reader.train(mode and self._tuning.dropout)
        return self

    def loss(self, target: Target) -> Loss:
        return loss_for(target) if target.classes else Logistic(target)

    def weights(self, recipe: Recipe) -> dict[str, Weight]:
        return {
            name: Weight(value, self._tuning.head_rate if name.startswith("head.") else 1.0, recipe.l2)
            for name, value in self.named_parameters()
            if value.requires_grad
        }
