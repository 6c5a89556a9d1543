"""MP-CNN with the plain model's weights, computed by the GPU kernels."""

import torch
from torch import Tensor

from ...training.batching import Batch
from ..architecture import Architecture
from ..feature_groups import group_scales
from ..layout import SIGNS, FeatureLayout
from ..plain import MPCNN
from .block_a import block_a
from .block_b import block_b
from .comparison import FusedComparison
from .groups import group_table
from .infinite import infinite
from .tokens import BatchTokens


class TritonMPCNN(MPCNN):
    """MP-CNN, computed by the GPU kernels. The hidden layer is three matrix products, and is left to torch."""

    kernels = "triton"

    groups_a: Tensor
    groups_b: Tensor
    infinite_signs: Tensor
    scales: Tensor | None

    def __init__(self, architecture: Architecture, dim: int, outputs: int) -> None:
        super().__init__(architecture, dim, outputs)
        self.comparison = FusedComparison(FeatureLayout(architecture, dim), architecture.distances)
        signs = [SIGNS[pooling] for pooling in self.sentence_model.infinite_poolings]
        tables = {
            "groups_a": group_table(architecture.poolings, architecture.widths),
            "groups_b": group_table(architecture.block_b_poolings, architecture.widths),
            "infinite_signs": torch.tensor(signs, dtype=torch.int32),
            "scales": group_scales(architecture, dim),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def features(self, batch: Batch) -> Tensor:
        tokens = BatchTokens(batch)
        parts = [block_a(tokens, self.sentence_model.block_a, self.groups_a)]
        if len(self.infinite_signs):
            parts.append(infinite(tokens, self.infinite_signs))
        if len(self.groups_b):
            parts.append(block_b(tokens, self.sentence_model.block_b, self.groups_b))
        features: Tensor = self.comparison(torch.cat(parts, dim=1))
        return features if self.scales is None else features * self.scales
