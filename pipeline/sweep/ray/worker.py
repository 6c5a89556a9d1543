"""A trial inside a Ray worker. All that it needs arrives through Ray, and all that it makes leaves that way."""

import logging
import queue
import re
import socket
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from logging.handlers import QueueHandler
from pathlib import Path
from typing import Any

import ray
from ray import tune

from mpsim.pipeline.core.environment import collect_garbage_seldom
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.interface import Model, Runtime
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.systems.user_file import user_traceback
from mpsim.pipeline.trial.identity import system_code
from mpsim.pipeline.trial.provenance import provenance
from mpsim.pipeline.trial.record import Provenance
from mpsim.pipeline.trial.result import TrialResult
from mpsim.pipeline.trial.run import failed_result, run_trial
from mpsim.pipeline.trial.trial import Trial

from ..placement.allocation import Allocation, Place
from ..placement.card import claim_card, release_card
from ..warm_up import warm_up
from .cluster import node_name

REQUEST_KEY = "_mpsim"  # where Tune's config holds the TrialConfig
_HEARTBEAT_SECONDS = 1.0
_DEVICE_ERROR = re.compile(r"CUDA (?:driver )?error|Triton Error|CUBLAS_STATUS|CUDNN_STATUS")


class TrialConfig(Strict):
    """What the driver asks of a worker. `checkpoints` is a folder that the worker may not be able to reach."""

    trial: Trial
    allocation: Allocation
    checkpoints: Path
    send_weights: bool


@dataclass(frozen=True)
class Started:
    """The event that a trial has started, and where."""

    place: Place


@dataclass(frozen=True)
class Ready:
    """The event that a trial knows its device and its kernels. On a GPU that means compiling them, which can crash."""

    provenance: Provenance


@dataclass(frozen=True)
class Warned:
    """The event that a trial has logged a warning, as of a damaged checkpoint."""

    message: str


@dataclass(frozen=True)
class Progressed:
    """The event that a fraction of the trial is done, with the scores of an `epoch` that has just ended."""

    fraction: float
    seconds: float
    epoch: dict[str, float] | None = None


@dataclass(frozen=True)
class Completed:
    """The event that a trial has ended, with its result and any files of weights to keep."""

    result: TrialResult
    weights: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Raised:
    """The event that a trial raised an exception. Letting it out would use up the retries meant for lost nodes."""

    reason: str
    traceback: str = ""
    errno: int | None = None


Event = Started | Ready | Warned | Progressed | Completed | Raised


class _Cancelled(BaseException):
    """Unwinds a trial that was pruned."""


class _Retired(Exception):
    """Makes Tune end a worker. The driver hands the trial that it was given to another."""


class _Warnings(QueueHandler):
    """Puts the log's warnings among a trial's events, since nobody reads a worker's own output."""

    def prepare(self, record: logging.LogRecord) -> Warned:
        return Warned(record.getMessage())


def resource_request(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    """A trial's allocation in Ray's terms. Ray never gives out more than a node has, and keeps a share on one card."""
    given = TrialConfig.model_validate_json(config[REQUEST_KEY]).allocation
    bundle = {"CPU": given.cpus, "GPU": given.gpus, "memory": given.memory}
    nodes = [{"ray.io/node-id": f"!in({','.join(sorted(given.avoided))})"}] if given.avoided else None
    return tune.PlacementGroupFactory([bundle], bundle_label_selector=nodes)


class Worker(tune.Trainable):
    """Trains a trial in a thread, and returns one event at each of Tune's steps.

    It is a class because Tune's function trainables insist on storage that every node shares.
    """

    def setup(self, config: dict[str, Any], tasks: dict[str, Task], systems: dict[str, SystemSpec]) -> None:  # type: ignore[override]
        """`tasks` are by name, and `systems` by the digest of their code."""
        collect_garbage_seldom()
        self._tasks, self._systems = tasks, systems
        self._thread, self._broken = ThreadPoolExecutor(1), threading.Event()
        self._run = _Run(config[REQUEST_KEY], tasks, systems, self._broken)
        self._thread.submit(self._run)

    def step(self) -> dict[str, Any]:
        return {"event": self._run.next_event()}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._run.cancel()
        self._run = _Run(new_config[REQUEST_KEY], self._tasks, self._systems, self._broken)
        self._thread.submit(self._run)
        return True

    def cleanup(self) -> None:
        self._run.cancel()


class _Run:
    """One trial on this worker, and the queue of its events.

    After a device-side error, CUDA fails for as long as the process lives. The worker is then `broken`.
    """

    def __init__(
        self, config: str, tasks: dict[str, Task], systems: dict[str, SystemSpec], broken: threading.Event
    ) -> None:
        self._config, self._tasks, self._systems, self._broken = config, tasks, systems, broken
        self._gpu, self._device = next(map(str, ray.get_gpu_ids()), None), "cpu"
        self._node = node_name(socket.gethostname(), ray.get_runtime_context().get_node_id())
        self._events: queue.SimpleQueue[Event | _Retired] = queue.SimpleQueue()
        self._cancelled = threading.Event()
        self._fraction, self._started = 0.0, time.monotonic()

    def __call__(self) -> None:
        if self._broken.is_set():
            self._events.put(_Retired())
            return
        (warnings := _Warnings(self._events)).setLevel(logging.WARNING)
        logging.getLogger("mpsim").addHandler(warnings)
        try:
            self._events.put(self._train(TrialConfig.model_validate_json(self._config)))
        except _Cancelled:
            pass
        except (Exception, SystemExit) as error:
            if _DEVICE_ERROR.search(str(error)):
                self._broken.set()
            self._events.put(self._event_of(error))
        finally:
            logging.getLogger("mpsim").removeHandler(warnings)
        # An error shows only at a later operation, so a trial that was pruned, or that caught it, may have left one.
        if self._device != "cpu" and release_card().problem:
            self._broken.set()

    def next_event(self) -> Event:
        try:
            event = self._events.get(timeout=_HEARTBEAT_SECONDS)
        except queue.Empty:
            return self._progressed()
        if isinstance(event, _Retired):
            raise event
        return event

    def cancel(self) -> None:
        self._cancelled.set()

    def _train(self, config: TrialConfig) -> Completed:
        trial, task = config.trial, self._tasks[config.trial.task]
        if (code := system_code(spec := self._systems[trial.code])).digest != trial.code:
            raise UserError(f"the code on {self._node} is not what the sweep started with")
        system = spec.build(trial.settings)
        self._events.put(Started(Place(self._node, self._gpu)))
        # A trial without a GPU may see them all: only Ray's assignment counts.
        self._device = "cpu" if self._gpu is None else claim_card(config.allocation)
        runtime = Runtime(
            device=self._device,
            threads=config.allocation.cpus,
            checkpoint=config.checkpoints / trial.id if config.checkpoints.is_dir() else None,
            on_progress=self._on_progress,
            on_epoch=lambda epoch: self._events.put(self._progressed(epoch)),
        )
        self._events.put(Ready(provenance(system, task, runtime)))
        warm_up(system, code.files if spec.name in BUILT_IN else set(), task, runtime)
        self._started = time.monotonic()
        result, calibrated = run_trial(system, trial, task, runtime)
        return Completed(result, _files_of(calibrated.model) if calibrated and config.send_weights else {})

    def _event_of(self, error: BaseException) -> Completed | Raised:
        if failed := failed_result(error):  # as when an encoder is moved to a card, before the trial's clock starts
            return Completed(failed)
        if isinstance(error, UserError):
            return Raised(str(error))
        reason = f"{type(error).__name__} on {self._node}: {error}"
        return Raised(reason, user_traceback(error) or traceback.format_exc(), getattr(error, "errno", None))

    def _on_progress(self, fraction: float) -> None:
        if self._cancelled.is_set():
            raise _Cancelled
        self._fraction = fraction

    def _progressed(self, epoch: dict[str, float] | None = None) -> Progressed:
        return Progressed(self._fraction, time.monotonic() - self._started, epoch)


def _files_of(model: Model) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as name:  # Ray's own folder, which goes with the session
        model.save(folder := Path(name))
        return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
