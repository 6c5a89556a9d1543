"""Choose the form of MP-CNN that suits a device: the CPU kernels, the GPU kernels, or the plain model."""

import logging
import os
from functools import cache

import torch

from ..memory import memory_shortage
from .architecture import Architecture
from .plain import MPCNN, PAPERS_PARTS, Parts

logger = logging.getLogger(__name__)


def build(
    architecture: Architecture, dim: int, outputs: int, device: torch.device, parts: Parts = PAPERS_PARTS
) -> MPCNN:
    """Weights are drawn on the CPU, so a seed starts from the same ones everywhere."""
    form = form_for(device, parts)
    network = MPCNN(architecture, dim, outputs, parts) if form is MPCNN else form(architecture, dim, outputs)
    return network.to(device)


def form_for(device: torch.device, parts: Parts = PAPERS_PARTS) -> type[MPCNN]:
    if parts != PAPERS_PARTS:  # which are all that the kernels compute
        return MPCNN
    if device.type == "cuda" and _gpu_kernels_wanted():
        return _gpu_form(torch.device("cuda", torch.cuda.current_device()) if device.index is None else device)
    return _cpu_form() if device.type == "cpu" else MPCNN


def _gpu_kernels_wanted() -> bool:
    switch = os.environ.get("MPSIM_GPU_KERNELS") or "1"
    if switch not in ("0", "1"):
        raise ValueError(f"MPSIM_GPU_KERNELS must be 0 or 1, not '{switch}'.")
    return switch == "1"


@cache
def _cpu_form() -> type[MPCNN]:
    try:
        from .cpu.network import FusedMPCNN
    except Exception as error:  # numba fails in many ways: absent, at odds with numpy, denied executable memory
        logger.warning(f"The fast CPU kernels need numba ({_cause(error)}). MP-CNN runs without, far slower.")
        return MPCNN
    return FusedMPCNN


@cache
def _gpu_form(device: torch.device) -> type[MPCNN]:
    try:
        from .gpu.check import check
        from .gpu.network import TritonMPCNN

        check(device)
    except Exception as error:  # Triton may be absent, be unable to compile, or not support the GPU
        if memory_shortage(error):  # which says nothing of the kernels, and the plain model needs more
            raise
        _require_working(device)
        logger.warning(
            f"MP-CNN's GPU kernels can't be used ({_cause(error)}). The plain model runs in their place. "
            "They need Triton, a C compiler and Python's headers (Python.h, in python3-dev on Debian). "
            "`make gpu-check` prints a page for a bug report."
        )
        return MPCNN
    return TritonMPCNN


def _require_working(device: torch.device) -> None:
    """After a fault on the device, such as an illegal access, the plain model would fail in this process too."""
    try:
        torch.cuda.synchronize(device)
    except RuntimeError as error:
        raise RuntimeError(
            f"The check of MP-CNN's GPU kernels ended in a fault on the device ({_cause(error)}). Set "
            "MPSIM_GPU_KERNELS=0 to run the plain model. `make gpu-check` prints a page for a bug report."
        ) from error


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
