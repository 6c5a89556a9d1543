"""How two sentence vectors become the one vector that a network's head reads."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class PairVector:
    """Twice [pairs, d] -> [pairs, parts × d]. Arroyo-Fernández and Meza (2017) concatenate; the other form is ours.

    Ours is the same in either order of the sentences, so an `ordered` task adds their signed difference.
    """

    difference_and_product: bool
    ordered: bool

    @property
    def parts(self) -> int:
        return 3 if self.difference_and_product and self.ordered else 2

    def __call__(self, s_a: Tensor, s_b: Tensor) -> Tensor:
        if not self.difference_and_product:
            return torch.cat([s_a, s_b], dim=1)
        difference = s_a - s_b
        return torch.cat([difference.abs(), s_a * s_b, difference][: self.parts], dim=1)
