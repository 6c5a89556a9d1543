"""The similarity measurement layer (section 5 of the paper).

Shapes are in B pairs, D = Dim, P poolings, W widths and F filters. Units compare the last axis.
"""

import torch
from torch import Tensor, nn

from .architecture import Architecture
from .sentence import Representation

EPSILON = 1e-12  # under each square root, so that gradients stay finite at zero


def norm(x: Tensor) -> Tensor:
    return torch.sqrt(x.square().sum(-1) + EPSILON)


def com_u2(x: Tensor, y: Tensor) -> Tensor:
    """Equation 4: cosine and Euclidean distance."""
    return torch.stack([(x * y).sum(-1) / (norm(x) * norm(y)), norm(x - y)], dim=-1)


def com_u1(x: Tensor, y: Tensor, distances: bool, scale: Tensor | float = 1.0) -> Tensor:
    """Equation 3: those two, and the element-wise difference. The `scale` on the last is ours."""
    difference = _scaled((x - y).abs(), scale)
    return torch.cat([com_u2(x, y), difference], dim=-1) if distances else difference


def sentence_matrices(sentence: Representation, architecture: Architecture) -> Tensor:
    """The paper's regM for each pooling, transposed: [B, P, W, F], with ∞ as one more width."""
    if architecture.infinite_window != "joined":
        return sentence.block_a
    return torch.cat([sentence.block_a, sentence.infinite[:, :, None]], dim=2)


def horizontal(s1: Representation, s2: Representation, architecture: Architecture) -> list[Tensor]:
    """Algorithm 1: for each pooling and filter, compare its outputs across the widths."""
    reg1, reg2 = sentence_matrices(s1, architecture), sentence_matrices(s2, architecture)
    return [_scaled(com_u2(reg1.mT, reg2.mT).mT, architecture.horizontal_scale)]  # [B, P, 2, F]


def vertical(s1: Representation, s2: Representation, architecture: Architecture) -> list[Tensor]:
    """Algorithm 2: for each pooling, every width with every width, then block B filter by filter."""
    reg1, reg2 = sentence_matrices(s1, architecture), sentence_matrices(s2, architecture)
    scale: Tensor | float = architecture.cross_width_scale
    if scale != 1:
        scale = torch.where(torch.eye(reg1.shape[2], dtype=torch.bool, device=reg1.device), 1, scale)[..., None]
    regions = [(reg1[:, :, :, None], reg2[:, :, None, :], scale)]  # [B, P, W, W, F]
    if architecture.infinite_window == "separate":
        regions.append((s1.infinite, s2.infinite, 1.0))  # [B, P, D]
    regions.append((s1.block_b, s2.block_b, architecture.block_b_scale))  # [B, P, W, F, D]
    return [com_u1(x, y, architecture.distances, scale) for x, y, scale in regions]


def flattened(s1: Representation, s2: Representation, architecture: Architecture) -> list[Tensor]:
    """The paper's ninth ablation: one comparison of the whole representations."""
    features = com_u1(_join(list(s1)), _join(list(s2)), architecture.distances)
    block_b = features.shape[1] - s1.block_b[0].numel()
    return [features[:, :block_b], _scaled(features[:, block_b:], architecture.block_b_scale)]


class Comparison(nn.Module):
    """The similarity measurement layer: the features that compare two sentences' representations."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture

    def forward(self, s1: Representation, s2: Representation) -> Tensor:
        """The paper's `fea`: [B, features]."""
        architecture, features = self.architecture, []
        if architecture.uses_horizontal:
            features += horizontal(s1, s2, architecture)
        if architecture.uses_vertical:
            features += vertical(s1, s2, architecture)
        if architecture.flatten:
            features += flattened(s1, s2, architecture)
        return _join(features)


def _scaled(features: Tensor, scale: Tensor | float) -> Tensor:
    return features * scale if isinstance(scale, Tensor) or scale != 1 else features


def _join(parts: list[Tensor]) -> Tensor:
    return torch.cat([part.flatten(1) for part in parts], dim=1)
