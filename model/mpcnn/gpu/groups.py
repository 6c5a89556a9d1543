"""A block's filters as groups, one for each width and pooling, so that one launch serves them all."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from ..architecture import Pooling
from ..layout import SIGNS


def group_table(poolings: Sequence[Pooling], widths: range) -> Tensor:
    """[groups, 4]: a group's sign, its width, its first tap, and its place in a `Representation`.

    A tap is the weights for one word of the window. Groups and taps are in the order of `joined_weights`.
    """
    rows, tap = [], 0
    for w, width in enumerate(widths):
        for p, pooling in enumerate(poolings):
            rows.append((SIGNS[pooling], width, tap, p * len(widths) + w))
            tap += width
    return torch.tensor(rows, dtype=torch.int32)


def joined_weights(blocks: nn.ModuleList) -> tuple[Tensor, Tensor]:
    """The weights of all widths, [taps, F, D], and their biases, [groups, ...]."""
    weights = [block.get_parameter("weight").flatten(0, 1) for block in blocks]
    return torch.cat(weights), torch.cat([block.get_parameter("bias") for block in blocks])


@triton.jit
def read_group(groups: tl.tensor, g: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    row = groups + 4 * g
    return tl.load(row), tl.load(row + 1), tl.load(row + 2), tl.load(row + 3)
