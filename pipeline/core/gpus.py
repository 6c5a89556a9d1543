"""Which GPUs torch can really use. It also lists a GPU that is too old for its build, so each is tried first."""

import gc
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .errors import UserError, first_line

logger = logging.getLogger(__name__)

REMEDY = "If the GPU is too old for this PyTorch, install a build for an earlier CUDA."
_NO_ROOM = re.compile("out of memory|busy or unavailable")  # the second is of a GPU in exclusive-process mode
_LEAST_ROOM = 0.25  # of the free memory of the roomiest GPU


class Gpu(NamedTuple):
    """A GPU that has been tried: the bytes that are `free` on it, or the `problem` that makes it unusable."""

    number: int
    free: int = 0
    problem: str | None = None


def gpu_count() -> int:
    """The GPUs that torch lists, which follows CUDA_VISIBLE_DEVICES."""
    if not (shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()):
        return 0  # without seconds spent on importing torch
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def probe(number: int) -> Gpu:
    """Run one operation on a GPU. This process then holds some of the GPU's memory until it ends."""
    import torch

    name = ""
    try:
        with warnings.catch_warnings(action="ignore"):  # torch has paragraphs to say of an old GPU
            name = f"{torch.cuda.get_device_name(number)}: "
            torch.ones(1, device=f"cuda:{number}").item()
            return Gpu(number, torch.cuda.mem_get_info(number)[0])
    except Exception as error:  # a build without CUDA raises an AssertionError
        return Gpu(number, problem=name + first_line(error))


def choose_device(device: str) -> str:
    """The torch device for a user's choice. `auto` is the first GPU that works, and otherwise the CPU."""
    if device == "cpu":
        return device
    if device == "auto":
        tried = []
        for number in range(gpu_count()):
            tried.append(probe(number))
            if not tried[-1].problem:
                break
        if not _usable(tried):
            return "cpu"
        return "cuda" if len(tried) == 1 else f"cuda:{tried[-1].number}"
    named = re.fullmatch(r"cuda(?::([0-9]+))?", device)
    if not named:
        raise UserError(f"Unknown device '{device}'. Choose from: auto, cpu, cuda, cuda:N.")
    number, count = int(named[1] or 0), gpu_count()
    if number >= count:
        import torch

        cause = f"PyTorch sees {count} GPU(s) here" if torch.version.cuda else "this PyTorch was built without CUDA"
        raise UserError(f"There is no device {device}: {cause}. Choose cpu or auto.")
    problem = probe(number).problem
    if problem:
        raise UserError(f"PyTorch can't use the device {device} ({problem}). Choose cpu or auto. {REMEDY}")
    return device


def usable_gpus() -> list[Gpu]:
    """The GPUs that work, and are not far fuller or smaller than the rest.

    Another process tries them, so that this one holds none of their memory.
    """
    if not gpu_count():
        return []
    done = subprocess.run([sys.executable, "-P", "-m", __name__], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise UserError(f"Trying the GPUs ended with status {done.returncode}. CUDA_VISIBLE_DEVICES='' hides them.")
    gpus = _usable(Gpu(*fields) for fields in json.loads(done.stdout.splitlines()[-1]))
    # Ray picks the GPU, so a trial that needs a large one would fail on a small one.
    least = _LEAST_ROOM * max((gpu.free for gpu in gpus), default=0)
    for gpu in (gpu for gpu in gpus if gpu.free < least):
        _warn_once(f"GPU {gpu.number} is left out: it has {gpu.free / 1e9:.1f} GB free, far less than another.")
    return [gpu for gpu in gpus if gpu.free >= least]


def visible_devices(gpus: Sequence[Gpu]) -> dict[str, str]:
    """The environment in which a process sees these GPUs alone."""
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    chosen = [names.split(",")[gpu.number].strip() if names else str(gpu.number) for gpu in gpus]
    return {"CUDA_VISIBLE_DEVICES": ",".join(chosen)} if gpus else {}


def claim_gpu(share: float) -> str:
    """Cap a worker at its share of the one GPU that Ray shows it, and return its device.

    If a shared GPU has no room for this process, MemoryError asks for a larger share.
    """
    import torch

    problem = probe(0).problem
    if problem and share < 1 and _NO_ROOM.search(problem):
        raise MemoryError(f"the GPU has no room for another process ({problem})")
    if problem:
        logger.warning(f"PyTorch can't use a GPU that Ray lists ({problem}), so its trials take the CPU. {REMEDY}")
        return "cpu"
    # Ray's shares cap nothing. With a cap, a greedy trial runs out of memory and its neighbours don't.
    torch.cuda.set_per_process_memory_fraction(float(share))
    return "cuda"


def release_gpu() -> bool:
    """Give the last trial's memory back to a worker's GPU, and return whether the GPU still works."""
    import torch

    gc.collect()
    with suppress(RuntimeError):  # the probe meets the same error
        torch.cuda.empty_cache()
    return not probe(0).problem


def _usable(tried: Iterable[Gpu]) -> list[Gpu]:
    gpus = list(tried)
    usable = [gpu for gpu in gpus if not gpu.problem]
    faults = "; ".join(f"GPU {gpu.number} ({gpu.problem})" for gpu in gpus if gpu.problem)
    if faults:
        _warn_once(f"PyTorch can't use {faults}, so {'another GPU' if usable else 'the CPU'} does the work. {REMEDY}")
    return usable


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)


if __name__ == "__main__":
    print(json.dumps(list(map(probe, range(gpu_count())))))
