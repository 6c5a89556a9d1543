"""The PyTorch side of a system of your own: the base of a network, and MP-CNN's parts. See docs/own-systems.md."""

from .model.mpcnn.plain import Parts
from .model.mpcnn.sentence import BlockA, BlockB, Representation
from .model.mpcnn.similarity import Comparison
from .model.training.batching import Batch
from .model.training.network import Network

__all__ = ["Batch", "BlockA", "BlockB", "Comparison", "Network", "Parts", "Representation"]
