"""MP-CNN with the plain model's weights and the kernels' speed."""

from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from ...training.batching import Batch, Indices
from ...training.loop import cpu_settings
from ...training.optimizer import Optimizer, Step, Weight
from ...training.recipe import Recipe
from ..architecture import Architecture
from ..feature_dropout import dropout_factors
from ..feature_groups import group_scales
from ..layout import FeatureLayout
from ..plain import MPCNN
from ..sentence import BlockA, BlockB
from . import infinite
from .block_a import FusedBlockA
from .block_b import FusedBlockB
from .block_b_single import SingleWordBlockB
from .buffers import Buffers
from .comparison import compare, compare_backward
from .hidden import HiddenLayer, HiddenLayerOptimizer
from .jit import Floats
from .tokens import BatchTokens


class _LinearOnOneThread(torch.autograd.Function):
    """A small linear layer. BLAS rounds differently on several threads, and training would magnify that."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(inputs, weight)
        with cpu_settings(threads=1):
            return torch.nn.functional.linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, d_outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        inputs, weight = context.saved_tensors
        with cpu_settings(threads=1):
            return d_outputs @ weight, d_outputs.T @ inputs, d_outputs.sum(0)


class FusedMPCNN(MPCNN):
    """MP-CNN, computed by the CPU kernels. It learns the same weights on any number of threads.

    Buffers are reused, so a training step (forward, backward, update) must end before the next batch begins.
    """

    kernels = "numba"

    def __init__(self, architecture: Architecture, dim: int, outputs: int) -> None:
        super().__init__(architecture, dim, outputs)
        self._memory = Buffers()
        self._layout = layout = FeatureLayout(architecture, dim)
        self._comparisons = layout.matrices, layout.filters, layout.regions, architecture.distances
        self._scales = group_scales(architecture, dim)
        self._blocks_a = [FusedBlockA(cast(BlockA, block), self._memory) for block in self.sentence_model.block_a]
        blocks_b = [cast(BlockB, block) for block in self.sentence_model.block_b]
        self._blocks_b = [(SingleWordBlockB if b.width == 1 else FusedBlockB)(b, self._memory) for b in blocks_b]
        self.hidden_layer = HiddenLayer(self.hidden_weight, self._memory)
        self._due: dict[Tensor, Step] = {}

    def optimizer(self, weights: Mapping[str, Weight], recipe: Recipe) -> Optimizer:
        return HiddenLayerOptimizer(weights, recipe, self.hidden_layer, self._due)

    def output_layer(self, hidden: Tensor) -> Tensor:
        outputs: Tensor = _LinearOnOneThread.apply(hidden, self.output.weight, self.output.bias)
        return outputs

    def weighted_features(self, batch: Batch) -> Tensor:
        tokens = BatchTokens(batch, self._memory)
        rows, pairs = self._rows(tokens), batch.encoded.pairs
        features = self._features(rows, pairs)
        dropout = self._drop(features)
        weighted = torch.from_numpy(self.hidden_layer.forward(features.numpy()))
        if tokens.learning:
            # Autograd's graph starts here, and hands its gradient to the kernels.
            weighted.requires_grad_().register_hook(partial(self._backward, tokens, rows, pairs, dropout))
        return weighted

    def feature_rows(self, batch: Batch) -> Tensor:
        """Each sentence's features as one row, in a buffer that the next batch overwrites."""
        return torch.from_numpy(self._rows(BatchTokens(batch, self._memory)))

    def compare_rows(self, rows: Tensor, pairs: Indices) -> Tensor:
        """The outputs for `pairs`, [pairs, 2], of rows that `feature_rows` gave. Not for training."""
        return self.head(self._features(rows.numpy(), pairs) @ self.hidden_weight)

    def _rows(self, tokens: BatchTokens) -> Floats:
        rows = self._memory.empty("rows", len(tokens.offsets) - 1, self._layout.size)
        out_a, out_infinite, out_b = self._layout.parts(rows)
        for w, block_a in enumerate(self._blocks_a):
            block_a.forward(tokens, out_a[:, :, w])
        infinite.forward(tokens, self.sentence_model.infinite_poolings, out_infinite)
        for w, block_b in enumerate(self._blocks_b):
            block_b.forward(tokens, out_b[:, :, w])
        return rows

    def _features(self, rows: Floats, pairs: Indices) -> Tensor:
        """Scaled and centred."""
        features = torch.from_numpy(self._memory.empty("features", len(pairs), len(self.hidden_weight)))
        compare(rows, pairs, *self._comparisons, features.numpy())
        if self._scales is not None:
            features *= self._scales
        if self.centring:
            features -= self.centring.centre(features)
        return features

    def _drop(self, features: Tensor) -> Tensor | None:
        """Feature dropout in place. Returns its factors."""
        if not (self.training and (rate := self.architecture.feature_dropout)):
            return None
        factors = dropout_factors(rate, torch.from_numpy(self._memory.empty("dropout", *features.shape)))
        features *= factors
        return factors

    def _backward(
        self, tokens: BatchTokens, rows: Floats, pairs: Indices, dropout: Tensor | None, d_weighted: Tensor
    ) -> None:
        # The hinge loss gives no gradient to a pair beyond its margin, so the kernels pass over those.
        active = np.flatnonzero(d_weighted.any(1))
        if self._due:
            d_features = self.hidden_layer.descend(d_weighted.numpy()[active], self._due[self.hidden_weight])
        else:
            d_features = self.hidden_layer.backward(active, d_weighted.numpy()[active])
        if self._scales is not None:
            d_features *= self._scales.numpy()
        if dropout is not None:
            for row, pair in zip(d_features, active, strict=True):  # indexing by `active` would copy them all
                row *= dropout[pair].numpy()
        if self.centring and self.centring.uses_own_mean(len(pairs)):
            d_all = self._memory.empty("d_uncentred", len(pairs), d_features.shape[1])
            d_all[:] = d_features.sum(0) / -len(pairs)
            for row, pair in zip(d_features, active, strict=True):
                d_all[pair] += row
            active, d_features = np.arange(len(pairs)), d_all
        d_rows = self._memory.zeros("d_rows", *rows.shape)
        compare_backward(rows, pairs[active], *self._comparisons, d_features, d_rows)

        sentences = np.unique(pairs[active])
        (out_a, _, out_b), (d_a, d_infinite, d_b) = self._layout.parts(rows), self._layout.parts(d_rows)
        for w, block_a in enumerate(self._blocks_a):
            block_a.backward(tokens, sentences, out_a[:, :, w], d_a[:, :, w], self._due.get(block_a.block.weight))
        for w, block_b in enumerate(self._blocks_b):
            block_b.backward(tokens, sentences, out_b[:, :, w], d_b[:, :, w])
        if tokens.learning_embeddings:
            infinite.backward(tokens, self.sentence_model.infinite_poolings, d_infinite)
            tokens.backward(self._memory, self._due)
