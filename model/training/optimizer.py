"""Adam and SGD over named weights."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from .recipe import Recipe

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class Weight(NamedTuple):
    """A tensor to train, with its own learning rate and L2 penalty."""

    value: Tensor
    rate: float  # a factor on the learning rate
    l2: float


class Optimizer:
    """Adam or SGD, by torch's functional optimisers: its classes import the compiler, which takes seconds."""

    def __init__(self, weights: Mapping[str, Weight], recipe: Recipe) -> None:
        self.weights = weights
        self.moments = {
            name: weight.value.new_zeros(2, *weight.value.shape)
            for name, weight in weights.items()
            if recipe.optimizer == "adam"
        }

    @torch.no_grad()
    def step(self, rate: float, steps_done: int) -> None:
        """Apply the gradients, and clear them."""
        for name, weight in self.weights.items():
            self.update(name, rate * weight.rate, steps_done)
            weight.value.grad = None

    def update(self, name: str, rate: float, steps_done: int) -> None:
        value, _, l2 = self.weights[name]
        if value.grad is None:  # a step need not reach every weight, as when a layer is dropped at random
            return
        values, gradients = [value], [value.grad.contiguous()]
        fused = value.device.type in ("cpu", "cuda")
        if name not in self.moments:
            sgd(
                values, gradients, [None], fused=fused, lr=rate, weight_decay=l2,
                momentum=0, dampening=0, nesterov=False, maximize=False,
            )  # fmt: skip
            return
        mean, square = self.moments[name]
        count = torch.full((), float(steps_done), device=value.device if fused else "cpu")
        adam(
            values, gradients, [mean], [square], [], [count], fused=fused, lr=rate, weight_decay=l2,
            beta1=BETA1, beta2=BETA2, eps=EPSILON, amsgrad=False, maximize=False,
        )  # fmt: skip
