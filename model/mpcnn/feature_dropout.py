"""Dropout on the similarity layer's features, of which a batch has millions."""

import torch
from torch import Tensor

_LEVELS = 1 << 16


def dropout_factors(rate: float, out: Tensor) -> Tensor:
    """Fill `out` with 0 at the given `rate`, and else with the factor that keeps the mean.

    One draw of 64 bits decides four features. On a CPU, torch's own dropout would add a seventh to a step's time.
    """
    kept = max(1, round((1 - rate) * _LEVELS))
    bits = torch.empty(-(-out.numel() // 4), dtype=torch.int64, device=out.device).random_(-(1 << 63), None)
    draws = bits.view(torch.int16)[: out.numel()].view(out.shape)
    return out.copy_(draws <= kept - 1 - _LEVELS // 2).mul_(_LEVELS / kept)
