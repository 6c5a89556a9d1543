"""When to give Tune the worker of an ended trial back, so that processes are reused and not restarted.

While a trial waits for its new process, Tune ends any returned worker that has another allocation. One with the same
allocation goes to that trial, and the new process is ended instead. Either way the next trial needs a new process, and
with short trials that never stops. So an ended trial keeps its worker until the others have theirs.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from ..placement.allocation import Allocation

START_SECONDS = 30.0  # a trial that has no worker by then is waiting for resources, which others may hold for long


class _Request(NamedTuple):
    """A trial's wait for a worker."""

    allocation: Allocation
    reuses: bool
    deadline: float


class WorkerReuse:
    """Follows the trials by Tune's ids. `idle` is the allocation of the worker that Tune has just got back."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.idle: Allocation | None = None
        self.crowded = False  # whether trials may have to wait for resources
        self._clock = clock
        self._requests: dict[str, _Request] = {}
        self._held_until: dict[str, float] = {}

    @property
    def awaited(self) -> set[Allocation]:
        return {request.allocation for request in self._requests.values()}

    def requested(self, tune_id: str, allocation: Allocation) -> None:
        self._requests[tune_id] = _Request(allocation, allocation == self.idle, self._clock() + START_SECONDS)
        self.idle = None

    def settled(self, tune_id: str) -> None:
        """The trial has got a worker, or has lost it."""
        self._requests.pop(tune_id, None)

    def release(self, tune_id: str, allocation: Allocation) -> bool:
        """Whether Tune may have this ended trial's worker back now. If so, it counts as given back."""
        now, requests = self._clock(), self._requests.values()
        self.crowded |= any(now > request.deadline for request in requests)
        if self.crowded:  # a new process may never start, so this worker is the best that such a trial can get
            harmless = allocation in self.awaited
        else:
            harmless = all(request.reuses and request.allocation == allocation for request in requests)
        latest = max((request.deadline for request in requests), default=now)
        if not harmless and now < min(latest, self._held_until.setdefault(tune_id, latest)):
            return False
        self._held_until.pop(tune_id, None)
        self.idle = allocation
        return True
