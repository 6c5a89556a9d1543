"""Adam and SGD over named weights."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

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


class Step(NamedTuple):
    """A step of SGD: `weight -= rate * (gradient + l2 * weight)`."""

    rate: float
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

    def minimise(self, loss: Tensor, rate: float, steps_done: int) -> None:
        """Take a step down the gradient of `loss`."""
        loss.backward()
        self.step(rate, steps_done)

    def settle(self) -> None:
        """Bring the weights up to date, at the end of an epoch. Until then, a subclass may put off some of its work."""

    @torch.no_grad()
    def step(self, rate: float, steps_done: int) -> None:
        """Apply the gradients, and clear them. Weights of one rate and penalty share a call, and so a GPU's launch."""
        groups: dict[tuple[float, float], list[str]] = defaultdict(list)
        for name, weight in self.weights.items():
            if weight.value.grad is not None:  # a step may miss a weight, as when a layer is dropped at random
                groups[weight.rate, weight.l2].append(name)
        for (factor, l2), names in groups.items():
            self._update(names, rate * factor, l2, steps_done)
        for weight in self.weights.values():
            weight.value.grad = None

    def _update(self, names: Sequence[str], rate: float, l2: float, steps_done: int) -> None:
        values = [self.weights[name].value for name in names]
        gradients = [cast(Tensor, value.grad).contiguous() for value in values]
        device = values[0].device
        if not self.moments:
            sgd(
                values, gradients, [None] * len(values), fused=device.type in ("cpu", "cuda"), lr=rate, weight_decay=l2,
                momentum=0, dampening=0, nesterov=False, maximize=False,
            )  # fmt: skip
            return
        fused = device.type in ("cpu", "cuda", "meta")  # a GPU's work is counted on the meta device
        means, squares = ([self.moments[name][order] for name in names] for order in range(2))
        counts = list(torch.full((len(names),), float(steps_done), device=device if fused else "cpu"))
        adam(
            values, gradients, means, squares, [], counts, fused=fused, lr=rate, weight_decay=l2,
            beta1=BETA1, beta2=BETA2, eps=EPSILON, amsgrad=False, maximize=False,
        )  # fmt: skip
