"""Update the hidden layer, which holds most of the weights, without ever holding its gradient."""

from collections.abc import Mapping

import numpy as np
import torch

from ...optimizer import BETA1, BETA2, EPSILON, Optimizer, Weight
from ...recipe import Recipe
from .buffers import Buffers, multiply, values
from .jit import Floats, Floats1, kernel
from .simd import LANES, load, sqrt, store

BLOCK_FLOATS = 1 << 15  # so much of the gradient exists at once, in the second-level cache


class HiddenLayer:
    """`features @ weight`. The weight's gradient is `features.T @ d_out`, and is kept as those two factors."""

    def __init__(self, weight: torch.Tensor, buffers: Buffers) -> None:
        self.weight, self.buffers = weight, buffers

    def forward(self, features: Floats) -> Floats:
        self.features = features
        out = np.empty((len(features), self.weight.shape[1]), np.float32)
        multiply(features, values(self.weight), out)
        return out

    def backward(self, d_out: Floats) -> Floats:
        self.d_out = d_out
        d_features = self.buffers.empty("d_features", *self.features.shape)
        multiply(d_out, values(self.weight).T, d_features)
        return d_features


class HiddenLayerOptimizer(Optimizer):
    def __init__(self, weights: Mapping[str, Weight], recipe: Recipe, layer: HiddenLayer) -> None:
        super().__init__(weights, recipe)
        self._layer = layer

    def update(self, name: str, rate: float, steps_done: int) -> None:
        weight, _, l2 = self.weights[name]
        if weight is not self._layer.weight:
            return super().update(name, rate, steps_done)
        features, d_out = self._layer.features, self._layer.d_out
        if name not in self.moments:
            weight.addmm_(torch.from_numpy(features).T, torch.from_numpy(d_out), beta=1 - rate * l2, alpha=-rate)
            return None
        value, (mean, square) = values(weight), values(self.moments[name])
        step, correction = rate / (1 - BETA1 ** (steps_done + 1)), (1 - BETA2 ** (steps_done + 1)) ** -0.5
        rows = max(1, BLOCK_FLOATS // value.shape[1])
        for start in range(0, len(value), rows):
            block = slice(start, start + rows)
            gradient = self._layer.buffers.empty("d_hidden", *value[block].shape)
            multiply(features[:, block].T, d_out, gradient)
            _adam(
                gradient.ravel(), value[block].ravel(), mean[block].ravel(), square[block].ravel(), step, correction, l2
            )


@kernel
def _adam(
    gradient: Floats1, weight: Floats1, mean: Floats1, square: Floats1, step: float, correction: float, l2: float
) -> None:
    for i in range(0, len(weight), LANES):
        w = load(weight, i)
        g = load(gradient, i) + l2 * w
        m = BETA1 * load(mean, i) + (1 - BETA1) * g
        v = BETA2 * load(square, i) + (1 - BETA2) * g * g
        store(mean, i, m)
        store(square, i, v)
        store(weight, i, w - step * m / (correction * sqrt(v) + EPSILON))
