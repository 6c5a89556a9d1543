"""How two sentence vectors become the one vector that a network's head reads."""

import torch
from torch import Tensor


def pair_vector(s_a: Tensor, s_b: Tensor, difference_and_product: bool) -> Tensor:
    """Twice [pairs, d] -> [pairs, 2d]. Arroyo-Fernández and Meza (2017) concatenate; the other form is ours."""
    parts = [(s_a - s_b).abs(), s_a * s_b] if difference_and_product else [s_a, s_b]
    return torch.cat(parts, dim=1)
