"""Ray's worker process. All that its trials need arrives through Ray, and all that they make leaves that way."""

import logging
import queue
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from logging.handlers import QueueHandler
from pathlib import Path
from typing import Any

import ray
from ray import tune

from mpsim.pipeline.core.environment import collect_garbage_seldom
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.gpus import claim_gpu, release_gpu
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.systems.registry import SystemSpec

from ..placement import Allocation
from ..run_job import Cancelled, Completed, JobRequest, Progressed, Raised, Ready, run_job
from .session import node_name

ASSIGNMENT_KEY = "_mpsim"  # where a trial's config in Tune holds its Assignment, as JSON
_HEARTBEAT_SECONDS = 1.0


class Assignment(Strict):
    """A job for a worker, and the resources that Ray reserves for it."""

    request: JobRequest
    allocation: Allocation


@dataclass(frozen=True)
class Started:
    """The event that a trial has started on a node, and on which of its GPUs."""

    node: str
    gpu: str | None

    def __str__(self) -> str:
        return self.node if self.gpu is None else f"{self.node} GPU {self.gpu}"


@dataclass(frozen=True)
class Warned:
    """The event that a trial has logged a warning, as of a damaged checkpoint."""

    message: str


Event = Started | Ready | Warned | Progressed | Completed | Raised


def resource_request(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    """A trial's allocation in Ray's terms. Ray never gives out more than a node has, and keeps a share on one GPU."""
    given = Assignment.model_validate_json(config[ASSIGNMENT_KEY]).allocation
    return tune.PlacementGroupFactory([{"CPU": given.cpus, "GPU": given.gpus, "memory": given.memory}])


class Worker(tune.Trainable):
    """Runs trials one after another in a thread, and returns one of their events at each of Tune's steps.

    It is a class because Tune's function trainables insist on storage that every node shares.
    """

    def setup(self, config: dict[str, Any], tasks: dict[str, Task], systems: dict[str, SystemSpec]) -> None:  # type: ignore[override]
        """`tasks` are by name, and `systems` by the digest of their code."""
        collect_garbage_seldom()
        sys.breakpointhook = _refuse_breakpoint  # Ray's own would wait for a remote debugger, without a word
        self._tasks, self._systems = tasks, systems
        self._thread = ThreadPoolExecutor(1)
        self._gpu_failed = False
        self._start(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._events.cancelled.set()
        self._start(new_config)
        return True

    def step(self) -> dict[str, Any]:
        return {"event": self._events.next()}

    def cleanup(self) -> None:
        self._events.cancelled.set()

    def _start(self, config: dict[str, Any]) -> None:
        # A trial without a GPU may see them all: only Ray's assignment counts.
        gpu = next(map(str, ray.get_gpu_ids()), None)
        place = Started(node_name(socket.gethostname(), ray.get_runtime_context().get_node_id()), gpu)
        self._events = _Events()
        self._thread.submit(self._run, Assignment.model_validate_json(config[ASSIGNMENT_KEY]), place, self._events)

    def _run(self, assignment: Assignment, place: Started, events: "_Events") -> None:
        if self._gpu_failed:
            events.queue.put(None)
            return
        request, device = assignment.request, "cpu"

        def claim_device() -> str:
            nonlocal device
            if place.gpu is not None:
                device = claim_gpu(assignment.allocation.gpus)
            return device

        events.queue.put(place)
        warnings = _WarningHandler(events.queue)
        warnings.setLevel(logging.WARNING)
        logging.getLogger("mpsim").addHandler(warnings)
        spec, task = self._systems[request.trial.code], self._tasks[request.trial.task]
        with suppress(Cancelled):
            # The working directory is Ray's own, and goes with the session.
            events.queue.put(run_job(request, spec, task, events.report, claim_device=claim_device, scratch=Path.cwd()))
        logging.getLogger("mpsim").removeHandler(warnings)
        # After a device-side error, CUDA fails for as long as the process lives.
        self._gpu_failed = device != "cpu" and not release_gpu()


def _refuse_breakpoint(*_: object, **_options: object) -> None:
    raise UserError("it called breakpoint(), and a Ray worker has no terminal. To debug it, add --in-process")


class _Events:
    """One trial's events, on their way from its thread to Tune. None among them retires the worker."""

    def __init__(self) -> None:
        self.queue: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self.cancelled = threading.Event()
        self._heartbeat = Progressed(0.0, 0.0)

    def report(self, event: Ready | Progressed) -> None:
        if self.cancelled.is_set():
            raise Cancelled
        if isinstance(event, Progressed):
            self._heartbeat = Progressed(event.fraction, event.seconds)
        if isinstance(event, Ready) or event.epoch:  # a trial has far too many steps to send each
            self.queue.put(event)

    def next(self) -> Event:
        try:
            event = self.queue.get(timeout=_HEARTBEAT_SECONDS)
        except queue.Empty:
            return self._heartbeat
        if event is None:  # Tune then ends this process, and the runner gives the trial to another
            raise RuntimeError("This worker's GPU has failed.")
        return event


class _WarningHandler(QueueHandler):
    """Puts the log's warnings among a trial's events, since nobody reads a worker's own output."""

    def prepare(self, record: logging.LogRecord) -> Warned:
        return Warned(record.getMessage())
