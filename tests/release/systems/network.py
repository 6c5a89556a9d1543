"""A network of its own, written against the public interface."""

import torch

from mpsim.nn import Network
from mpsim.systems import NetworkSystem


class Bag(Network):
    def __init__(self, dim, target):
        super().__init__()
        self.output = torch.nn.Linear(dim, self.loss(target).outputs)

    def forward(self, batch):
        means = batch.words().sum(dim=1) / batch.lengths[:, None]
        return self.output((means[batch.first] - means[batch.second]).abs())


class BagOfWords(NetworkSystem):
    def network(self, dim, target, device):
        return Bag(dim, target)
