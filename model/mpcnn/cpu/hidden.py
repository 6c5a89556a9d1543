"""The hidden layer, which holds most of the weights and does most of the arithmetic.

Its three products are long and thin, a shape at which BLAS loses a third of its speed. These kernels build them from
tiles that are summed in registers, and fetch the weights of later tiles meanwhile. The weights' gradient never exists:
a few rows of it at a time go straight into the optimiser.

One pair gives each weight next to no arithmetic, so its time goes to reading the weights from memory. It has kernels of
its own, which go through them in order. SGD needs two such passes, since the backward one takes the step too.
"""

from collections.abc import Mapping

import numpy as np
import torch

from ...training.batching import Indices
from ...training.optimizer import BETA1, BETA2, EPSILON, Optimizer, Step, Weight
from ...training.recipe import Recipe
from .buffers import Buffers, round_up, values
from .jit import MOST_THREADS, Dense2, Dense3, Floats, Floats1, Ints1, Thread, parallel_kernel, share
from .simd import LANES, Lanes, add, full, inline, load, prefetch, sqrt, store, total
from .tiles import ROWS, product_tile

DEPTH = 160  # features taken at once, so that a panel of their weights fits the first-level cache
BREADTH = ROWS * LANES  # the same for a panel of their values in a batch
AHEAD = 8  # for one pair, how many rows of weights are fetched before their use


class HiddenLayer:
    """The layer `features @ weight`. Its weight's gradient, `features[pairs].T @ d_out`, is kept as its factors."""

    def __init__(self, weight: torch.Tensor, buffers: Buffers) -> None:
        self.weight, self.buffers = weight, buffers
        self._scale = 1.0  # the decay that `descend` has put off: the true weights are `weight` times this

    def forward(self, features: Floats) -> Floats:
        self.features = features
        out = np.zeros((len(features), self.weight.shape[1]), np.float32)
        if len(features) == 1:
            _forward_one(features[0], values(self.weight), self._panels(round_up(out.size, LANES)), out[0])
        else:
            _forward(features, values(self.weight), self._panels(DEPTH, LANES), out)
        return out * self._scale

    def backward(self, pairs: Indices, d_out: Floats) -> Floats:
        """The gradient of these pairs' features, from that of their outputs. The other pairs have none."""
        self.pairs, self.d_out = pairs, d_out
        d_features = self.buffers.empty("d_features", len(pairs), len(self.weight))
        transposed = self.buffers.padded("d_out", d_out.T)
        _backward(transposed, values(self.weight), self._panels(DEPTH, transposed.shape[1]), d_features)
        return d_features

    def descend(self, d_out: Floats, step: Step) -> Floats:
        """`backward` and a step of SGD in one, for a batch of one pair. If `d_out` is empty, the weights only decay."""
        d_features = self.buffers.empty("d_features", len(d_out), len(self.weight))
        before, after = self._scale, self._scale * (1 - step.rate * step.l2)
        if len(d_out):
            padded = self.buffers.padded("d_out", d_out[0])
            _descend(self.features[0], padded, values(self.weight), step.rate, 1 - after, d_features[0])
            d_features *= before
        self._scale = 1.0 if len(d_out) else after
        return d_features

    def settle(self) -> None:
        """Apply the decay that was put off."""
        if self._scale != 1:
            values(self.weight)[:] *= self._scale
            self._scale = 1.0

    def update(self, moments: Floats, rate: float, l2: float, steps_done: int) -> None:
        """A step of Adam or, with no moments, of SGD."""
        correction = (1 - BETA2 ** (steps_done + 1)) ** -0.5
        if len(moments):
            rate /= 1 - BETA1 ** (steps_done + 1)
        pairs, units = (padded := self.buffers.padded("d_out", self.d_out)).shape
        d_out = padded.reshape(pairs, units // LANES, LANES).swapaxes(0, 1).copy()
        space = self._panels(pairs, BREADTH), self.buffers.empty("gradient", MOST_THREADS, ROWS, units)
        _update(self.features, self.pairs, d_out, values(self.weight), moments, rate, correction, l2, *space)

    def _panels(self, *shape: int) -> Floats:
        """Working space for each thread."""
        return self.buffers.empty("panels", MOST_THREADS, *shape)


class HiddenLayerOptimizer(Optimizer):
    """An optimiser that updates the hidden layer from the two factors of its gradient.

    For SGD on one pair, it lists each weight's step in `due` during the backward pass. The kernels take those of the
    large weights, which then get no gradient.
    """

    def __init__(
        self, weights: Mapping[str, Weight], recipe: Recipe, layer: HiddenLayer, due: dict[torch.Tensor, Step]
    ) -> None:
        super().__init__(weights, recipe)
        self._layer, self._due = layer, due

    def minimise(self, loss: torch.Tensor, rate: float, steps_done: int) -> None:
        if self.moments or len(self._layer.features) > 1:
            self.settle()
            super().minimise(loss, rate, steps_done)
            return
        self._due |= {value: Step(rate * factor, l2) for value, factor, l2 in self.weights.values()}
        try:
            loss.backward()
        finally:
            self._due.clear()
        super().step(rate, steps_done)

    def settle(self) -> None:
        self._layer.settle()

    def step(self, rate: float, steps_done: int) -> None:
        weight, factor, l2 = self.weights["hidden_weight"]
        moments = self.moments.get("hidden_weight", torch.empty(0, *weight.shape))
        self._layer.update(values(moments), rate * factor, l2, steps_done)
        super().step(rate, steps_done)


@inline
def _prefetch_rows(matrix: Dense2, start: int, count: int, part: int, parts: int) -> None:
    """Ask for one of `parts` parts of `count` rows. Spread over the tiles before them, they arrive at no cost."""
    size = count * matrix.shape[1] // parts + 1
    for at in range(part * size, (part + 1) * size, LANES):
        prefetch(matrix, start, at)


@parallel_kernel
def _forward(thread: Thread, features: Dense2, weight: Dense2, panels: Dense3, out: Dense2) -> None:
    """`out += features @ weight`"""
    panel, columns = panels[thread[0]], share(thread, weight.shape[1], LANES)
    tiles = len(columns) * len(range(0, len(out), ROWS))
    for start in range(0, len(weight), DEPTH):
        block, tile = features[:, start : start + DEPTH], 0
        for j in columns:
            for k in range(block.shape[1]):
                store(panel[k], 0, load(weight[start + k], j))
            for i in range(0, len(out), ROWS):
                _prefetch_rows(weight, start + DEPTH, DEPTH, tile, tiles)
                tile += 1
                for r, sums in enumerate(product_tile(block, i, panel, 0)):
                    if i + r < len(out):
                        prefetch(features, i + r, start + DEPTH + j)
                        add(out[i + r], j, sums)


@parallel_kernel
def _forward_one(thread: Thread, features: Floats1, weight: Dense2, panels: Dense2, out: Floats1) -> None:
    """`_forward` for one pair. It sums in the same order, so that a pair's score doesn't depend on its batch."""
    sums, columns = panels[thread[0]], share(thread, len(out), LANES)
    for start in range(0, len(weight), DEPTH):
        sums[:] = 0
        for i in range(start, min(start + DEPTH, len(weight))):
            row, feature = weight[i], features[i]
            for j in columns:
                prefetch(weight, i + AHEAD, j)
                store(sums, j, load(sums, j) + feature * load(row, j))  # `add` would not fuse the two operations
        for j in columns:
            add(out, j, load(sums, j))


@parallel_kernel
def _descend(
    thread: Thread, features: Floats1, d_out: Floats1, weight: Dense2, rate: float, decay: float, d_features: Floats1
) -> None:
    """`d_features = weight @ d_out`, and then a step against the gradient `outer(features, d_out)`."""
    for i in share(thread, len(weight), 1):
        row, push, summed = weight[i], rate * features[i], full(0, LANES)
        for j in range(0, len(row), LANES):
            prefetch(weight, i + AHEAD, j)
            w, d = load(row, j), load(d_out, j)
            summed += w * d
            store(row, j, w - (push * d + decay * w))
        d_features[i] = total(summed)


@parallel_kernel
def _backward(thread: Thread, d_out_transposed: Dense2, weight: Dense2, panels: Dense3, d_features: Dense2) -> None:
    """`d_features = (weight @ d_out_transposed).T`"""
    panel, pairs = panels[thread[0]], d_out_transposed.shape[1]
    for start in share(thread, len(weight), DEPTH):
        block = weight[start : start + DEPTH]
        for i in range(0, len(block), ROWS):
            for j in range(0, pairs, LANES):
                _prefetch_rows(block, i + 2 * ROWS, ROWS, j // LANES, pairs // LANES)
                for r, sums in enumerate(product_tile(block, i, d_out_transposed, j)):
                    store(panel[i + r], j, sums)
                    prefetch(d_features, j + (i + r) % LANES, start + i)
        for pair in range(len(d_features)):
            row = d_features[pair, start:]
            for i in range(len(block)):
                row[i] = panel[i, pair]


@inline
def _adam(gradient: Lanes, means: Floats1, squares: Floats1, j: int, correction: float) -> Lanes:
    mean = BETA1 * load(means, j) + (1 - BETA1) * gradient
    square = BETA2 * load(squares, j) + (1 - BETA2) * gradient * gradient
    store(means, j, mean)
    store(squares, j, square)
    return mean / (correction * sqrt(square) + EPSILON)


@parallel_kernel
def _update(
    thread: Thread,
    features: Dense2,
    pairs: Ints1,
    d_out: Dense3,
    weight: Dense2,
    moments: Dense3,
    rate: float,
    correction: float,
    l2: float,
    panels: Dense3,
    gradients: Dense3,
) -> None:
    """`d_out` is [units / LANES, pairs, LANES], so that both factors of a tile lie close together."""
    panel, gradient = panels[thread[0]], gradients[thread[0]]
    for start in share(thread, len(weight), BREADTH):
        for k in range(len(pairs)):
            for i in range(0, BREADTH, LANES):
                store(panel[k], i, load(features[pairs[k]], start + i))
                prefetch(features, pairs[k], start + BREADTH + i)
        for i in range(start, min(start + BREADTH, len(weight)), ROWS):
            for j in range(len(d_out)):
                for r, sums in enumerate(product_tile(panel.T, i - start, d_out[j], 0)):
                    store(gradient[r], j * LANES, sums)
                    prefetch(weight, i, (j * ROWS + r) * LANES)
                    for moment in range(len(moments)):
                        prefetch(moments[moment], i, (j * ROWS + r) * LANES)
            for row in range(i, min(i + ROWS, len(weight))):
                for j in range(0, weight.shape[1], LANES):
                    w = load(weight[row], j)
                    change = load(gradient[row - i], j) + l2 * w
                    if len(moments):
                        change = _adam(change, moments[0, row], moments[1, row], j, correction)
                    store(weight[row], j, w - rate * change)
