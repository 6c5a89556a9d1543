"""What one trial is given, and how many such trials the nodes can hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mpsim.pipeline.core.errors import UserError

from ..study import Resources

_GB = 1e9
_BASE_BYTES = 1.0 * _GB  # Python, torch, the data and a batch
_COPIES_OF_WEIGHTS = 6  # weights, gradients, Adam's two moments, the best epoch, and a checkpoint being written


@dataclass(frozen=True)
class Node:
    """A machine of the Ray cluster, with its resources."""

    id: str
    name: str
    cpus: float
    gpus: float
    memory: float

    def __str__(self) -> str:
        return f"{self.name}: {_amounts(self.cpus, self.gpus, self.memory)}"


@dataclass(frozen=True)
class Allocation:
    """The resources that one trial is given."""

    cpus: int
    gpus: float
    memory: int

    def slots(self, node: Node) -> int:
        limits = [node.cpus // self.cpus]
        if self.gpus:
            limits.append(node.gpus * math.floor(1 / self.gpus + 1e-9))  # a fraction never spans two GPUs
        if self.memory:
            limits.append(node.memory // self.memory)
        return int(min(limits))

    def __str__(self) -> str:
        return _amounts(self.cpus, self.gpus, self.memory)


def choose_allocation(
    wanted: Resources, weight_bytes: int, nodes: Sequence[Node], forced_trials: int | None
) -> Allocation:
    """All of a study's trials get the same allocation, which lets Ray reuse their processes.

    `forced_trials` trials must fit on the one node at once, whatever the estimates say.
    """
    gpus = wanted.gpus
    if gpus is None:
        count = sum(node.gpus for node in nodes)
        gpus = 1 / math.ceil((forced_trials or count) / count) if count else 0.0
    gpus = math.floor(gpus * 1e4 + 1e-6) / 1e4  # Ray counts in ten-thousandths
    if wanted.memory_gb:
        memory = wanted.memory_gb * _GB
    else:
        # A mere estimate never keeps a trial from starting.
        roomiest = max((node.memory for node in nodes if Allocation(wanted.cpus, gpus, 0).slots(node)), default=0)
        memory = 0 if forced_trials else min(_BASE_BYTES + _COPIES_OF_WEIGHTS * weight_bytes, roomiest)
    allocation = Allocation(wanted.cpus, gpus, int(memory))
    if not any(map(allocation.slots, nodes)):
        listing = "".join(f"\n  {node}" for node in nodes)
        raise UserError(
            f"No node fits a trial of {allocation}. Lower 'resources' in the study. The nodes have:{listing}"
        )
    return allocation


def _amounts(cpus: float, gpus: float, memory: float) -> str:
    return ", ".join([f"{cpus:g} CPU", *[f"{gpus:g} GPU"] * bool(gpus), *[f"{memory / _GB:.1f} GB"] * bool(memory)])
