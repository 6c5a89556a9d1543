"""A trial inside a Ray worker. All that it needs arrives through Ray, and all that it makes leaves that way."""

import gc
import logging
import queue
import socket
import tempfile
import threading
import time
import traceback
from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from logging.handlers import QueueHandler
from pathlib import Path
from typing import Any

import ray
from ray import tune

from mpsim.pipeline.core.environment import collect_garbage_seldom
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.paths import PACKAGE_ROOT, package_files
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.embeddings.encoder import Encoder
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.interface import Model, Runtime, System
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.systems.user_file import user_traceback
from mpsim.pipeline.trial.identity import system_code
from mpsim.pipeline.trial.provenance import provenance
from mpsim.pipeline.trial.record import Provenance
from mpsim.pipeline.trial.result import TrialResult
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.trial import Trial

from .cluster import node_name

logger = logging.getLogger(__name__)

REQUEST_KEY = "_mpsim"  # where Tune's config holds the TrialConfig
_HEARTBEAT_SECONDS = 1.0


class TrialConfig(Strict):
    """What the driver asks of a worker. `checkpoints` is a folder that the worker may not be able to reach."""

    trial: Trial
    threads: int
    gpu_fraction: float
    checkpoints: Path
    send_weights: bool


@dataclass(frozen=True)
class Started:
    """The event that a trial has started, and where."""

    node: str
    gpus: list[str]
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


Event = Started | Warned | Progressed | Completed | Raised


class _Cancelled(BaseException):
    """Unwinds a trial that was pruned."""


class _Warnings(QueueHandler):
    """Puts the log's warnings among a trial's events, since nobody reads a worker's own output."""

    def prepare(self, record: logging.LogRecord) -> Warned:
        return Warned(record.getMessage())


class Worker(tune.Trainable):
    """Trains a trial in a thread, and returns one event at each of Tune's steps.

    It is a class because Tune's function trainables insist on storage that every node shares.
    """

    def setup(self, config: dict[str, Any], tasks: dict[str, Task], systems: dict[str, SystemSpec]) -> None:  # type: ignore[override]
        """`tasks` are by name, and `systems` by the digest of their code."""
        collect_garbage_seldom()
        self._tasks, self._systems = tasks, systems
        self._thread = ThreadPoolExecutor(1)
        self._run = _Run(config[REQUEST_KEY], tasks, systems)
        self._thread.submit(self._run)

    def step(self) -> dict[str, Any]:
        return {"event": self._run.next_event()}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._run.cancel()
        self._run = _Run(new_config[REQUEST_KEY], self._tasks, self._systems)
        self._thread.submit(self._run)
        return True

    def cleanup(self) -> None:
        self._run.cancel()


class _Run:
    """One trial on this worker, and the queue of its events."""

    def __init__(self, config: str, tasks: dict[str, Task], systems: dict[str, SystemSpec]) -> None:
        self._config, self._tasks, self._systems = config, tasks, systems
        self._gpus = [str(gpu) for gpu in ray.get_gpu_ids()]
        self._node = node_name(socket.gethostname(), ray.get_runtime_context().get_node_id())
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._cancelled = threading.Event()
        self._fraction, self._started = 0.0, time.monotonic()

    def __call__(self) -> None:
        (warnings := _Warnings(self._events)).setLevel(logging.WARNING)
        logging.getLogger("mpsim").addHandler(warnings)
        try:
            self._events.put(self._train(TrialConfig.model_validate_json(self._config)))
        except _Cancelled:
            pass
        except UserError as error:
            self._events.put(Raised(str(error)))
        except Exception as error:
            reason = f"{type(error).__name__} on {self._node}: {error}"
            self._events.put(
                Raised(reason, user_traceback(error) or traceback.format_exc(), getattr(error, "errno", None))
            )
        finally:
            logging.getLogger("mpsim").removeHandler(warnings)

    def next_event(self) -> Event:
        try:
            return self._events.get(timeout=_HEARTBEAT_SECONDS)
        except queue.Empty:
            return self._progressed()

    def cancel(self) -> None:
        self._cancelled.set()

    def _train(self, config: TrialConfig) -> Completed:
        trial, task = config.trial, self._tasks[config.trial.task]
        if (code := system_code(spec := self._systems[trial.code])).digest != trial.code:
            raise UserError(f"the code on {self._node} is not what the sweep started with")
        system = spec.build(trial.settings)
        runtime = Runtime(
            device=self._claim_device(config.gpu_fraction),
            threads=config.threads,
            checkpoint=config.checkpoints / trial.id if config.checkpoints.is_dir() else None,
            on_progress=self._on_progress,
            on_epoch=lambda epoch: self._events.put(self._progressed(epoch)),
        )
        self._events.put(Started(self._node, self._gpus, provenance(system, task, runtime)))
        _warm_up(system, code.files if spec.name in BUILT_IN else set(), task, runtime)
        self._started = time.monotonic()
        result, calibrated = run_trial(system, trial, task, runtime)
        return Completed(result, _files_of(calibrated.model) if calibrated and config.send_weights else {})

    def _claim_device(self, fraction: float) -> str:
        """A trial without a GPU may see them all: only Ray's assignment counts."""
        if not self._gpus:
            return "cpu"
        import torch

        if not torch.cuda.is_available():
            logger.warning(f"Ray lists a GPU on {self._node} that torch can't use, so trials there train on the CPU.")
            return "cpu"
        gc.collect()
        torch.cuda.empty_cache()
        # Ray's fractions cap nothing. With a cap, a greedy trial runs out of memory and its neighbours don't.
        torch.cuda.set_per_process_memory_fraction(float(fraction))
        return "cuda"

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


def _warm_up(system: System, files: Set[Path], task: Task, runtime: Runtime) -> None:
    """Load what a trial needs before its clock starts, so that a worker's first trial costs no more than its next."""
    for file in sorted(files & set(package_files())):
        module = ".".join(["mpsim", *file.relative_to(PACKAGE_ROOT).with_suffix("").parts])
        with suppress(Exception):  # the trial says what is wrong, or does without, as MP-CNN does without numba
            import_module(module.removesuffix(".__init__"))
    for name in system.needs().tables:
        if isinstance(encoder := task.tables[name], Encoder):
            encoder.token_vectors([""], runtime.device, runtime.threads)
