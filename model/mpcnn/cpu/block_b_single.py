"""Per-dimension filters of width 1.

Such a filter only scales a dimension, so the winner is the sentence's highest or lowest value there, by the weight's
sign. Those two are found once, and no filter passes over the tokens.
"""

from ...training.batching import Indices
from ..architecture import Pooling
from ..layout import SIGNS
from . import infinite
from .block_b import FusedBlockB
from .buffers import values
from .jit import Dense2, Dense3, Floats, Floats3, Ints1, Thread, parallel_kernel, share
from .simd import LANES, add, if_greater, load, store, tanh
from .tokens import BatchTokens

_EXTREMES: tuple[Pooling, ...] = ("max", "min")


class SingleWordBlockB(FusedBlockB):
    """A `FusedBlockB` of width 1."""

    def forward(self, tokens: BatchTokens, out: Floats) -> None:
        weight, bias = values(self.block.weight), values(self.block.bias)
        self._extremes = self.buffers.empty("extremes", len(out), 2, out.shape[3])
        infinite.forward(tokens, _EXTREMES, self._extremes)
        for p, pooling in enumerate(self.block.poolings):
            _pool(self._extremes, weight[p, 0], bias[p], SIGNS[pooling], out[:, p])

    def backward(self, tokens: BatchTokens, sentences: Indices, out: Floats, d_out: Floats) -> None:
        d_weight, d_bias = self.buffers.gradient(self.block.weight), self.buffers.gradient(self.block.bias)
        d_extremes = self.buffers.zeros("d_extremes", *self._extremes.shape)
        for p, pooling in enumerate(self.block.poolings):
            forward = self._extremes, values(self.block.weight)[p, 0], SIGNS[pooling], out[:, p]
            _unpool(sentences, *forward, d_out[:, p], d_weight[p, 0], d_bias[p], d_extremes)
        if tokens.learning_embeddings:
            infinite.backward(tokens, _EXTREMES, d_extremes)


@parallel_kernel
def _pool(thread: Thread, extremes: Dense3, weight: Dense2, bias: Dense2, sign: float, out: Floats3) -> None:
    for s in share(thread, len(out), 1):
        for f in range(len(weight)):
            for d in range(0, weight.shape[1], LANES):
                w = load(weight[f], d)
                winner = if_greater(sign * w, 0, load(extremes[s, 0], d), load(extremes[s, 1], d))
                store(out[s, f], d, tanh(w * winner + load(bias[f], d)))


@parallel_kernel
def _unpool(
    thread: Thread,
    sentences: Ints1,
    extremes: Dense3,
    weight: Dense2,
    sign: float,
    out: Floats3,
    d_out: Floats3,
    d_weight: Dense2,
    d_bias: Dense2,
    d_extremes: Dense3,
) -> None:
    for s in sentences:
        for f in range(len(weight)):
            for d in share(thread, weight.shape[1], LANES):
                w, activation = load(weight[f], d), load(out[s, f], d)
                d_match = load(d_out[s, f], d) * (1 - activation * activation)
                winner = if_greater(sign * w, 0, load(extremes[s, 0], d), load(extremes[s, 1], d))
                add(d_bias[f], d, d_match)
                add(d_weight[f], d, d_match * winner)
                add(d_extremes[s, 0], d, if_greater(sign * w, 0, d_match * w, 0))
                add(d_extremes[s, 1], d, if_greater(sign * w, 0, 0, d_match * w))
