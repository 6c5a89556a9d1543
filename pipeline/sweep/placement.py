"""What each trial is given of the nodes' cores, memory and GPUs, and how many trials fit. Ray picks the node."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mpsim.pipeline.core.errors import UserError

if TYPE_CHECKING:  # Ray's workers import this module, and need none of a study's libraries
    from .study import Resources

MOST_PER_GPU = 8  # processes take turns on a GPU, so more would add CUDA contexts and no speed
_GB = 1e9
_BASE_BYTES = 1.0 * _GB  # Python, torch, the data and a batch
_CUDA_HOST_BYTES = 1.5 * _GB  # CUDA's libraries
_COPIES_OF_WEIGHTS = 6  # weights, gradients, Adam's two moments, the best epoch, and a checkpoint being written
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Allocation:
    """An amount of cores, GPUs and bytes of the host's memory: what a trial is given, or what a node has."""

    cpus: float
    gpus: float = 0
    memory: float = 0

    @property
    def per_gpu(self) -> int:
        """How many trials with this allocation share a GPU."""
        return math.floor(1 / self.gpus + _ROUNDING)

    def count_in(self, node: "Allocation") -> int:
        """How many trials with this allocation a node holds."""
        limits = [node.cpus // self.cpus]
        if self.gpus:
            limits.append(node.gpus * self.per_gpu)  # a share never spans two GPUs
        if self.memory:
            limits.append(node.memory // self.memory)
        return int(min(limits))

    def __str__(self) -> str:
        parts = [f"{self.cpus:g} CPU"]
        if self.gpus:
            parts.append(f"{self.gpus:g} GPU")
        if self.memory:
            parts.append(f"{self.memory / _GB:.1f} GB")
        return ", ".join(parts)


@dataclass(frozen=True)
class Node:
    """A machine of the Ray cluster."""

    id: str
    name: str
    has: Allocation


class Placement:
    """A study's allocations. All its trials on GPUs get one share, which doubles when one runs out of memory.

    Args:
        wanted: The study's `resources`. Raises UserError if no node has them.
        nodes: The live nodes. The caller keeps the attribute of this name up to date.
        weight_bytes: The size of the study's largest weights.
        gpu_trials: At most how many trials will use a GPU. Few get large shares, which spread them over all the GPUs.
        jobs: A limit on the trials at a time.
        forced: Whether that many must run at a time, whatever the estimate of their memory says.
    """

    def __init__(
        self,
        wanted: "Resources",
        nodes: Sequence[Node],
        *,
        weight_bytes: int,
        gpu_trials: float,
        jobs: int | None,
        forced: bool,
    ) -> None:
        self.nodes = nodes
        self._wanted, self._weight_bytes, self._gpu_trials = wanted, weight_bytes, gpu_trials
        self._jobs, self._forced = jobs or math.inf, forced and jobs is not None
        self._larger_shares: dict[str, float] = {}  # by the id of the trial that ran out of memory
        if not self.slots:
            remedy = "Lower 'resources' in the study."
            if wanted.gpus and not any(node.has.gpus for node in nodes):
                remedy = "None has a GPU that PyTorch can use: take 'gpus' out of the study's 'resources'."
            listing = "".join(f"\n  {node.name}: {node.has}" for node in nodes)
            least = self.allocation(uses_gpu=False)
            raise UserError(f"No node fits a trial of {least}. {remedy} The nodes have:{listing}")

    @property
    def slots(self) -> int:
        """The most trials that can run at a time."""
        return self.slots_for(self.allocation(uses_gpu=False))

    @property
    def usable_nodes(self) -> list[Node]:
        least = self.allocation(uses_gpu=False)
        return [node for node in self.nodes if least.count_in(node.has)]

    def slots_for(self, allocation: Allocation) -> int:
        return int(min(sum(allocation.count_in(node.has) for node in self.nodes), self._jobs))

    def allocation(self, *, uses_gpu: bool) -> Allocation:
        """What the next trial gets. A study's own `gpus` go even to a system that does not use one."""
        share = self._wanted.gpus
        if share is None:
            share = self._default_share() if uses_gpu else 0
        if share:
            share = max([share, *self._larger_shares.values()])
        return self._with_share(share)

    def has_room(self, allocation: Allocation, running: Collection[Allocation]) -> bool:
        """Whether a trial with this allocation can start beside the running ones."""
        if len(running) >= self.slots:
            return False
        if not allocation.gpus:
            return True
        on_gpus = [each for each in [*running, allocation] if each.gpus]
        slots = {each: max(self.slots_for(each), 1) for each in set(on_gpus)}
        return sum(1 / slots[each] for each in on_gpus) <= 1 + _ROUNDING

    def double_share(self, trial_id: str, too_small: Allocation) -> bool:
        """Note that a trial ran out of a GPU's memory, and return whether there is a larger share for it to try."""
        if too_small.gpus < 1:
            self._larger_shares[trial_id] = 1 / max(1, too_small.per_gpu // 2)
            return True
        self._larger_shares.pop(trial_id, None)  # a trial that fits no GPU says nothing of what the others need
        return False

    def describe(self, where: str) -> str:
        """The line that says how the trials will run."""
        allocation = self.allocation(uses_gpu=self._gpu_trials > 0)
        line = f"Running {self.slots_for(allocation)} at a time on {where}, each with {allocation}."
        if self.slots > self.slots_for(allocation):
            line += f" With trials that use no GPU, up to {self.slots} can run."
        return line

    def _default_share(self) -> float:
        """The share that lets the most trials run, or 0 without GPUs."""
        whole = self._with_share(1)
        nodes = [node.has for node in self.nodes if whole.count_in(node.has)]
        if not nodes:
            return 0
        gpus = sum(node.gpus for node in nodes)
        if self._forced:
            return 1 / math.ceil(self._jobs / gpus)
        on_host = Allocation(whole.cpus, memory=whole.memory)
        at_a_time = min(sum(map(on_host.count_in, nodes)), self._gpu_trials, self._jobs, MOST_PER_GPU * gpus)
        return 1 / max(1, math.ceil(at_a_time / gpus))

    def _with_share(self, gpus: float) -> Allocation:
        """Memory follows the study, not the trial, since Ray reuses a process only for an equal request."""
        bare = Allocation(self._wanted.cpus, math.floor(gpus * 1e4 + 1e-6) / 1e4)  # Ray counts in ten-thousandths
        if self._wanted.memory_gb or self._forced:
            memory = (self._wanted.memory_gb or 0) * _GB
        else:
            estimate = _BASE_BYTES + _COPIES_OF_WEIGHTS * self._weight_bytes + (_CUDA_HOST_BYTES if gpus else 0)
            # A mere estimate never keeps a trial from starting.
            largest = max((node.has.memory for node in self.nodes if bare.count_in(node.has)), default=estimate)
            memory = min(estimate, largest)
        return Allocation(bare.cpus, bare.gpus, int(memory))
