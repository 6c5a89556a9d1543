"""MP-CNN with another pooling in block B and a longer comparison, written against the public interface."""

import torch

from mpsim.nn import BlockB, Comparison, Parts
from mpsim.systems import MPCNNSystem


class Averaging(BlockB):
    def pool(self, matches, bias, counts, pooling):
        return super().pool(matches, bias, counts, "mean")


class WithProducts(Comparison):
    def forward(self, s1, s2):
        return torch.cat([super().forward(s1, s2), (s1.block_a * s2.block_a).flatten(1)], dim=1)


class Altered(MPCNNSystem):
    def parts(self):
        return Parts(block_b=Averaging, comparison=WithProducts)
