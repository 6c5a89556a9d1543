"""Where one model trains or scores."""

import re

from mpsim.model.limits import MOST_THREADS
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.resources import allowed_cores, allowed_gpus
from mpsim.pipeline.systems.interface import Runtime

_USEFUL_THREADS = 16  # batches this small gain nothing from more


def choose_runtime(device: str, threads: int | None) -> Runtime:
    """The device `auto` is a GPU if there is one."""
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise UserError(f"The number of threads must be at least 1 and at most {MOST_THREADS:,}, not {threads}.")
    return Runtime(_checked_device(device), threads or min(allowed_cores(), _USEFUL_THREADS))


def _checked_device(device: str) -> str:
    if device == "cpu":
        return device
    if device == "auto":
        return "cuda" if allowed_gpus() else "cpu"
    if not (gpu := re.fullmatch(r"cuda(?::([0-9]+))?", device)):
        raise UserError(f"Unknown device '{device}'. Choose from: auto, cpu, cuda, cuda:N.")
    if int(gpu[1] or 0) >= (count := allowed_gpus()):
        raise UserError(f"There is no device {device}: PyTorch sees {count} GPU(s) here. Choose cpu or auto.")
    return device
