"""A worker's use of its share of a card. Ray has hidden the other cards from it."""

import gc
import logging
import re
from contextlib import suppress

from mpsim.pipeline.core.gpus import REMEDY, Gpu, probe

from .allocation import Allocation

logger = logging.getLogger(__name__)

_NO_ROOM = re.compile("out of memory|busy or unavailable")  # the second is of a card in exclusive-process mode


def claim_card(allocation: Allocation) -> str:
    """The device for a trial. If a shared card has no room for this process, MemoryError asks for a larger share."""
    import torch

    if problem := probe(0).problem:
        if allocation.gpus < 1 and _NO_ROOM.search(problem):
            raise MemoryError(f"the GPU has no room for another process ({problem})")
        logger.warning(f"PyTorch can't use a GPU that Ray lists ({problem}), so its trials take the CPU. {REMEDY}")
        return "cpu"
    _, total = torch.cuda.mem_get_info()
    # Ray's fractions cap nothing. With a cap, a greedy trial runs out of memory and its neighbours don't.
    cap = allocation.gpu_bytes / total if allocation.gpu_bytes else allocation.gpus
    torch.cuda.set_per_process_memory_fraction(min(float(cap), 1.0))
    return "cuda"


def release_card() -> Gpu:
    """Give the last trial's memory back to the card, and try the card again."""
    import torch

    gc.collect()
    with suppress(RuntimeError):  # the probe meets the same error
        torch.cuda.empty_cache()
    return probe(0)
