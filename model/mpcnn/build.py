"""Choose the form of MP-CNN that suits a device."""

import torch

from .architecture import Architecture
from .plain import MPCNN


def build(architecture: Architecture, dim: int, outputs: int, device: torch.device) -> MPCNN:
    """Weights are drawn on the CPU, so a seed starts from the same ones everywhere."""
    return MPCNN(architecture, dim, outputs).to(device)
