"""What a trial is given, what the nodes have, and what is left of it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

GB = 1e9
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Node:
    """A machine of the Ray cluster. `gpu_memory` is what is free on its smallest card, or 0 if torch can use none."""

    id: str
    name: str
    cpus: float
    gpus: float
    memory: float
    gpu_memory: float = 0

    def __str__(self) -> str:
        return f"{self.name}: {_amounts(self.cpus, self.gpus, self.memory)}"


@dataclass(frozen=True)
class Allocation:
    """The resources that one trial is given, on any node whose id is not `avoided`.

    Its tensors may fill `gpu_bytes` or, if that is not given, the fraction `gpus` of its card.
    """

    cpus: int
    gpus: float
    memory: int
    gpu_bytes: int | None = None
    avoided: frozenset[str] = frozenset()

    @property
    def per_card(self) -> int:
        """How many such trials share a GPU."""
        return math.floor(1 / self.gpus + _ROUNDING)

    def slots(self, node: Node) -> int:
        """How many such trials the node holds."""
        limits = [0 if node.id in self.avoided else node.cpus // self.cpus]
        if self.gpus:
            limits.append(node.gpus * self.per_card)  # a fraction never spans two GPUs
        if self.memory:
            limits.append(node.memory // self.memory)
        return int(min(limits))

    def __str__(self) -> str:
        return _amounts(self.cpus, self.gpus, self.memory)


class Place(NamedTuple):
    """Where a trial has started: its node's name, and the id of its GPU if it has one."""

    node: str
    gpu: str | None = None

    def __str__(self) -> str:
        return self.node if self.gpu is None else f"{self.node} GPU {self.gpu}"


class Capacity:
    """What the nodes have left. Ray picks a trial's place, so one that has not started is counted where it fits."""

    def __init__(self, nodes: Sequence[Node], booked: Sequence[tuple[Allocation, Place | None]]) -> None:
        self._free = [
            _Free(node, [(each, place.gpu) for each, place in booked if place and place.node == node.name])
            for node in nodes
        ]
        for allocation in (each for each, place in booked if place is None):
            if free := next((free for free in self._free if free.fits(allocation)), None):
                free.take(allocation)

    def fits(self, allocation: Allocation) -> bool:
        return any(free.fits(allocation) for free in self._free)

    def reserve(self, allocations: Iterable[Allocation]) -> None:
        """Keep the emptiest card for a trial that waits with these choices, or smaller ones would always refill it."""
        if suitable := [free for each in allocations for free in self._free if each.slots(free.node)]:
            cards = max((free.cards for free in suitable), key=max)
            cards[cards.index(max(cards))] = 0


class _Free:
    """The cores, memory and fractions of cards that one node has left."""

    def __init__(self, node: Node, started: Sequence[tuple[Allocation, str | None]]) -> None:
        self.node = node
        self.cpus = node.cpus - sum(each.cpus for each, _ in started)
        self.memory = node.memory - sum(each.memory for each, _ in started)
        in_use = {gpu for _, gpu in started if gpu is not None}
        self.cards = [1 - sum(each.gpus for each, its in started if its == gpu) for gpu in in_use]
        self.cards += [1.0] * (int(node.gpus) - len(in_use))

    def fits(self, allocation: Allocation) -> bool:
        if self.node.id in allocation.avoided or allocation.cpus > self.cpus or allocation.memory > self.memory:
            return False
        return not allocation.gpus or bool(self._cards_for(allocation))

    def take(self, allocation: Allocation) -> None:
        self.cpus -= allocation.cpus
        self.memory -= allocation.memory
        if allocation.gpus:  # from the fullest card that has room, as Ray does
            self.cards[self.cards.index(min(self._cards_for(allocation)))] -= allocation.gpus

    def _cards_for(self, allocation: Allocation) -> list[float]:
        return [free for free in self.cards if free + _ROUNDING >= allocation.gpus]


def _amounts(cpus: float, gpus: float, memory: float) -> str:
    return ", ".join([f"{cpus:g} CPU", *[f"{gpus:g} GPU"] * bool(gpus), *[f"{memory / GB:.1f} GB"] * bool(memory)])
