"""Where one model trains or scores."""

from mpsim.model.limits import MOST_THREADS
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.gpus import choose_device
from mpsim.pipeline.core.resources import allowed_cores
from mpsim.pipeline.systems.interface import Runtime

_USEFUL_THREADS = 16  # batches this small gain nothing from more


def choose_runtime(device: str, threads: int | None) -> Runtime:
    """The device `auto` is a GPU if one works."""
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise UserError(f"The number of threads must be at least 1 and at most {MOST_THREADS:,}, not {threads}.")
    return Runtime(choose_device(device), threads or min(allowed_cores(), _USEFUL_THREADS))
