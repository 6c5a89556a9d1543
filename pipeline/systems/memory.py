"""Refuse a model that is too large from its estimate, before any memory is taken."""

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.resources import allowed_memory
from mpsim.pipeline.core.text import size
from mpsim.pipeline.data.pairs import Pairs
from mpsim.pipeline.data.task import Tables

from .interface import Runtime, System, Training

MOST_BYTES = 32e9  # the same on every machine, since a study is often planned on one and run on others


def check_size(system: System, training: Training) -> None:
    if (needed := system.estimated_memory(training)) > MOST_BYTES:
        raise UserError(
            f"With these settings, training would take about {size(needed)} of memory, and the limit is "
            f"{size(MOST_BYTES)}. Choose fewer filters, units or dimensions."
        )


def check_memory(system: System, training: Training, runtime: Runtime) -> None:
    """Raise MemoryError if this machine has too little. A GPU's host holds only the weights."""
    needed = system.estimated_memory(training) if runtime.device == "cpu" else system.estimated_bytes(training)
    if needed > (free := allowed_memory()):
        raise MemoryError(f"it would take about {size(needed)}, and {size(free)} is free")


def without_pairs(tables: Tables) -> Training:
    """All that a built-in system needs to estimate the least that it takes on any task."""
    return Training(Target("binary"), Pairs([], []), None, tables, seed=0)
