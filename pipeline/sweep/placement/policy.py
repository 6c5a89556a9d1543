"""Choose the next trial and its allocation, from plain numbers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean
from typing import NamedTuple, Protocol

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted

from ..study import Resources
from .allocation import GB, Allocation, Capacity, Node, Place

MOST_PER_CARD = 8  # processes take turns on a card, so more would add contexts and no speed
_CONTEXT_BYTES = 0.6 * GB  # of a card, for each process: CUDA's context, its libraries' code and their workspaces
_BASE_BYTES = 1.0 * GB  # of the host: Python, torch, the data and a batch
_CUDA_HOST_BYTES = 1.5 * GB  # of the host, for a process that has loaded CUDA's libraries
_COPIES_OF_WEIGHTS = 6  # weights, gradients, Adam's two moments, the best epoch, and a checkpoint being written
_SAFETY = 1.25  # on estimates of a trial's GPU memory, and of its time on a core
_SAME_SIZE = 0.9  # cards of one kind differ a little in what is free on them


class Demand(Protocol):
    """What a trial is expected to take. The policy asks only for what it needs, since some of it takes time."""

    @property
    def system(self) -> str: ...

    @property
    def uses_gpu(self) -> bool: ...

    @property
    def gpu_bytes(self) -> int | None:
        """What its tensors take. None if that is unknown."""

    @property
    def most_per_card(self) -> int | None:
        """Once it, or a trial like it, has run out of a GPU's memory: how many such may share a card."""

    @property
    def ran_out(self) -> bool:
        """Whether this very trial has run out of a GPU's memory."""

    def seconds(self, *, on_gpu: bool) -> float: ...


@dataclass(frozen=True)
class Booking:
    """A trial that holds an allocation. Its `place` is known once it has started."""

    demand: Demand
    allocation: Allocation
    place: Place | None = None
    seconds_left: float | None = None  # by its own pace, once that tells

    def rest(self) -> float:
        return (
            self.demand.seconds(on_gpu=bool(self.allocation.gpus)) if self.seconds_left is None else self.seconds_left
        )


class Choice(NamedTuple):
    """The trial to start, by its position in the queue, and what it gets."""

    position: int
    allocation: Allocation


class Undrawn(NamedTuple):
    """What a search may still add to the queue: at most so many trials, for at most so long."""

    trials: float = 0
    seconds: float = math.inf


class Policy:
    """Cards are filled first, in the queue's order. Idle cores then take what would not end the study later.

    `jobs` limits the trials at a time. If `forced`, that many must fit on the one node, whatever the estimates say.
    A study that is `timed` ranks its trials by their speed, so each gets a card to itself.
    """

    def __init__(
        self,
        wanted: Resources,
        weight_bytes: int,
        nodes: Sequence[Node],
        jobs: int | None = None,
        *,
        forced: bool = False,
        timed: bool = False,
    ) -> None:
        self._wanted, self._weight_bytes, self._jobs = wanted, weight_bytes, jobs or math.inf
        self._forced, self._timed = forced and jobs is not None, timed
        self._share = wanted.gpus  # of a card, unless it is the policy's to choose
        if self._forced and self._share is None:
            cards = sum(node.gpus for node in nodes)
            self._share = 1 / math.ceil(self._jobs / cards) if cards else 0.0
        self._most_per_card = MOST_PER_CARD
        self.set_nodes(nodes)
        if not self.slots:
            listing = "".join(f"\n  {node}" for node in nodes)
            remedy = "Lower 'resources' in the study."
            if wanted.gpus and not any(node.gpus for node in nodes):
                remedy = "None has a GPU that PyTorch can use: take 'gpus' out of the study's 'resources'."
            raise UserError(f"No node fits a trial of {self._least()}. {remedy} The nodes have:{listing}")

    def set_nodes(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        whole_card = self._allocation(1, _CUDA_HOST_BYTES)
        self._gpu_nodes = [node for node in nodes if node.gpu_memory and whole_card.slots(node)]
        self._shares = cache(self._shares_for)  # a long queue has few sizes of trial

    @property
    def slots(self) -> int:
        """The most trials that can run at a time."""
        return int(min(sum(map(self._least().slots, self.nodes)), self._jobs))

    @property
    def usable_nodes(self) -> list[Node]:
        return list(filter(self._least().slots, self.nodes))

    def choose(
        self, queue: Sequence[Demand], running: Sequence[Booking], undrawn: Undrawn, idle: Allocation | None = None
    ) -> Choice | None:
        """The trial to start now, if any. `idle` is the allocation of a worker that has just become free.

        While nothing runs there is always one, which may have to wait for a node.
        """
        if len(running) >= max(self.slots, 1):
            return None
        capacity = Capacity(self.nodes, [(each.allocation, each.place) for each in running])
        if not any(each.allocation.gpus for each in running):
            self._spread(queue, undrawn)
        fits = cache(capacity.fits)
        waiting: dict[int, Demand] = {}  # for a card, by position
        for position, demand in enumerate(queue):
            if options := self._on_cards(demand):
                # A share that is a little too large beats starting a process for the right one.
                reused = [idle] if idle and any(_is_close_enough(idle, option) for option in options) else []
                if found := next(filter(fits, reused + options), None):
                    return Choice(position, found)
                if not running:
                    return Choice(position, options[0])
                if not waiting:
                    capacity.reserve(options)
                waiting[position] = demand
        if not fits(on_cores := self._allocation(0)) and running:
            return None
        chosen = next((position for position in range(len(queue)) if position not in waiting), None)
        if chosen is None:
            chosen = self._for_an_idle_core(waiting, running, undrawn)
        return None if chosen is None else Choice(chosen, on_cores)

    def more_to_give(self, allocation: Allocation, place: Place | None) -> bool:
        """Whether a trial that lacked memory on this card could have more: a larger share, or a larger card."""
        largest = [node.name for node in _largest(self._gpu_nodes) if self._share is None]
        return allocation.gpus < 1 or bool(largest and place and place.node not in largest)

    def describe(self, demands: Sequence[Demand], undrawn: Undrawn, where: str) -> str:
        """The one line that says how these trials will run."""
        self._spread(demands, undrawn)
        options = [option for demand in demands for option in self._on_cards(demand)]
        has_cards = self._share or (self._share is None and self._gpu_nodes)
        without = sorted({each.system for each in demands if has_cards and not self._on_cards(each)})
        note = f" No GPU for {', '.join(without)}, which can't use one." * bool(without)
        if self._share is not None or not options:
            return f"Running {self.slots} at a time on {where}, each with {(options or [self._least()])[0]}.{note}"
        sharing = sorted(option.per_card for option in options)
        each = " to ".join(dict.fromkeys(map(str, (sharing[0], sharing[-1]))))
        cards = counted(int(sum(node.gpus for node in self._gpu_nodes)), "GPU")
        cores = "more on idle cores unless the study would end later"
        reason = "none on idle cores, since the study compares their speed" if self._timed else cores
        return f"Running up to {self.slots} at a time on {where}: {each} to a GPU on {cards}, and {reason}.{note}"

    def _least(self) -> Allocation:
        return self._allocation(self._wanted.gpus or 0)

    def _allocation(self, gpus: float, extra_memory: float = 0) -> Allocation:
        """Host memory is the same for all of a study's trials, since Ray reuses a process only for an equal request."""
        bare = Allocation(self._wanted.cpus, math.floor(gpus * 1e4 + 1e-6) / 1e4, 0)  # Ray counts in ten-thousandths
        if self._wanted.memory_gb or self._forced:
            return replace(bare, memory=int((self._wanted.memory_gb or 0) * GB))
        # A mere estimate never keeps a trial from starting.
        roomiest = max((node.memory for node in self.nodes if bare.slots(node)), default=math.inf)
        estimate = _BASE_BYTES + extra_memory + _COPIES_OF_WEIGHTS * self._weight_bytes
        return replace(bare, memory=int(min(estimate, roomiest)))

    def _spread(self, queue: Sequence[Demand], undrawn: Undrawn) -> None:
        """Ray fills one card before it takes the next, so a few trials get shares that cover all the cards."""
        if self._share is None and (cards := sum(node.gpus for node in self._gpu_nodes)):
            trials = min(sum(each.uses_gpu for each in queue) + undrawn.trials, self._jobs, MOST_PER_CARD * cards)
            self._most_per_card = 1 if self._timed else max(1, math.ceil(trials / cards))

    def _on_cards(self, demand: Demand) -> list[Allocation]:
        """The allocations with which a trial may run on a GPU: one for each size of share that the nodes call for."""
        if self._share is not None:
            if not self._share or not (self._wanted.gpus or demand.uses_gpu):
                return []
            return [self._allocation(max(self._share, 1 / (demand.most_per_card or math.inf)))]
        if not (self._gpu_nodes and demand.uses_gpu):
            return []
        return self._shares(
            demand.gpu_bytes, min(self._most_per_card, demand.most_per_card or MOST_PER_CARD), demand.ran_out
        )

    def _shares_for(self, gpu_bytes: int | None, most_per_card: int, largest_only: bool) -> list[Allocation]:
        needed = math.inf if gpu_bytes is None else _CONTEXT_BYTES + _SAFETY * gpu_bytes
        roomy = [node for node in self._gpu_nodes if gpu_bytes is None or node.gpu_memory >= needed]
        process, by_sharing = replace(self._allocation(1, _CUDA_HOST_BYTES), gpus=0), defaultdict(list)
        for node in roomy if roomy and not largest_only else _largest(self._gpu_nodes):
            limits = [node.gpu_memory // needed, math.ceil(process.slots(node) / node.gpus), most_per_card]
            by_sharing[max(1, int(min(limits)))].append(node)
        return [self._shared(per_card, alike) for per_card, alike in by_sharing.items()]

    def _shared(self, per_card: int, nodes: Sequence[Node]) -> Allocation:
        share = min(node.gpu_memory for node in nodes) / per_card
        return replace(
            self._allocation(1 / per_card, _CUDA_HOST_BYTES),
            gpu_bytes=int(share - _CONTEXT_BYTES) if per_card > 1 else None,
            avoided=frozenset(node.id for node in self.nodes if node.gpus and node not in nodes),
        )

    def _for_an_idle_core(
        self, waiting: Mapping[int, Demand], running: Sequence[Booking], undrawn: Undrawn
    ) -> int | None:
        """The shortest trial that waits for a card, if a core would finish it before the study can end anyway."""
        able = [position for position, each in waiting.items() if not each.ran_out]
        if not able or self._share is not None or self._timed:
            return None
        shortest = waiting[position := min(able, key=lambda each: waiting[each].seconds(on_gpu=False))]
        on_cards = [each for each in running if each.allocation.gpus]
        slots = cache(lambda option: sum(map(option.slots, self._gpu_nodes)))

        def at_once(demand: Demand) -> int:
            return max(1, sum(map(slots, self._on_cards(demand))))

        queued = [each.seconds(on_gpu=True) / at_once(each) for each in waiting.values()]
        work = sum(queued) + sum(each.rest() / at_once(each.demand) for each in on_cards)
        ends = [
            work + min(undrawn.trials * fmean(queued), undrawn.seconds),
            min((each.rest() for each in on_cards), default=0) + shortest.seconds(on_gpu=True),
            *(each.rest() for each in running),
        ]
        return position if _SAFETY * shortest.seconds(on_gpu=False) <= max(ends) else None


def _largest(nodes: Sequence[Node]) -> list[Node]:
    most = max((node.gpu_memory for node in nodes), default=0)
    return [node for node in nodes if node.gpu_memory >= _SAME_SIZE * most]


def _is_close_enough(idle: Allocation, wanted: Allocation) -> bool:
    return wanted.gpus <= idle.gpus < 2 * wanted.gpus and idle.avoided == wanted.avoided
