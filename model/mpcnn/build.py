"""Choose the form of MP-CNN that suits a device."""

import logging
from functools import cache

import torch

from .architecture import Architecture
from .plain import MPCNN, PAPERS_PARTS, Parts

logger = logging.getLogger(__name__)


def build(
    architecture: Architecture, dim: int, outputs: int, device: torch.device, parts: Parts = PAPERS_PARTS
) -> MPCNN:
    """Weights are drawn on the CPU, so a seed starts from the same ones everywhere."""
    if device.type == "cpu" and parts == PAPERS_PARTS:  # which are all that the kernels compute
        return _cpu_form()(architecture, dim, outputs)
    return MPCNN(architecture, dim, outputs, parts).to(device)


@cache
def _cpu_form() -> type[MPCNN]:
    try:
        from .cpu.network import FusedMPCNN
    except Exception as error:  # numba fails in many ways: absent, at odds with numpy, denied executable memory
        cause = str(error).strip().partition("\n")[0]
        logger.warning(f"The fast CPU kernels need numba ({cause}). MP-CNN runs without, far slower.")
        return MPCNN
    return FusedMPCNN
