"""A trial inside a Ray worker. All that it needs arrives through Ray, and all that it makes leaves that way."""

import gc
import queue
import socket
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray import tune

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.systems.interface import Model, Runtime
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.trial.identity import system_code
from mpsim.pipeline.trial.provenance import provenance
from mpsim.pipeline.trial.record import Provenance
from mpsim.pipeline.trial.result import Result
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.trial import Trial

from .cluster import node_name
from .warm_up import warm_up

_HEARTBEAT_SECONDS = 1.0


class Order(Strict):
    """What the driver asks of a worker. `checkpoints` is a folder that the worker may not be able to reach."""

    trial: Trial
    threads: int
    gpu_share: float
    checkpoints: Path
    send_weights: bool


@dataclass(frozen=True)
class Started:
    node: str
    gpus: list[str]
    provenance: Provenance
    warning: str | None


@dataclass(frozen=True)
class Advanced:
    """`epoch` is there when one has just ended."""

    share: float
    seconds: float
    epoch: dict[str, float] | None = None


@dataclass(frozen=True)
class Ended:
    result: Result
    weights: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Failed:
    """An exception is news like any other: raising it would use up the retries that are meant for lost nodes."""

    reason: str
    trace: str = ""
    errno: int | None = None


News = Started | Advanced | Ended | Failed


class _Cancelled(BaseException):
    """Unwinds a trial that was pruned."""


class Worker(tune.Trainable):
    """Trains in a thread, and hands over a piece of news at each step.

    It is a class because Tune's function trainables insist on storage that every node shares.
    """

    def setup(self, config: dict[str, Any], tasks: dict[str, Task], systems: dict[str, SystemSpec]) -> None:  # type: ignore[override]
        """`tasks` are by name, and `systems` by the digest of their code."""
        self._tasks, self._systems = tasks, systems
        self._thread = ThreadPoolExecutor(1)
        self._run = _Run(config["order"], tasks, systems)
        self._thread.submit(self._run)

    def step(self) -> dict[str, Any]:
        return {"news": self._run.next_news()}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._run.cancel()
        self._run = _Run(new_config["order"], self._tasks, self._systems)
        self._thread.submit(self._run)
        return True

    def cleanup(self) -> None:
        self._run.cancel()


class _Run:
    def __init__(self, order: str, tasks: dict[str, Task], systems: dict[str, SystemSpec]) -> None:
        self._order, self._tasks, self._systems = order, tasks, systems
        self._gpus = [str(gpu) for gpu in ray.get_gpu_ids()]
        self._node = node_name(socket.gethostname(), ray.get_runtime_context().get_node_id())
        self._news: queue.SimpleQueue[News] = queue.SimpleQueue()
        self._cancelled = threading.Event()
        self._share, self._started = 0.0, time.monotonic()

    def __call__(self) -> None:
        try:
            self._news.put(self._train(Order.model_validate_json(self._order)))
        except _Cancelled:
            pass
        except UserError as error:
            self._news.put(Failed(str(error)))
        except Exception as error:
            reason = f"{type(error).__name__} on {self._node}: {error}"
            self._news.put(Failed(reason, traceback.format_exc(), getattr(error, "errno", None)))

    def next_news(self) -> News:
        try:
            return self._news.get(timeout=_HEARTBEAT_SECONDS)
        except queue.Empty:
            return self._advanced()

    def cancel(self) -> None:
        self._cancelled.set()

    def _train(self, order: Order) -> Ended:
        trial, task = order.trial, self._tasks[order.trial.task]
        if (code := system_code(spec := self._systems[trial.code])).digest != trial.code:
            raise UserError(f"the code on {self._node} is not what the sweep started with")
        system = spec.build(trial.settings)
        device, warning = self._claim_device(order.gpu_share)
        runtime = Runtime(
            device=device,
            threads=order.threads,
            checkpoint=order.checkpoints / trial.id if order.checkpoints.is_dir() else None,
            on_progress=self._on_progress,
            on_epoch=lambda epoch: self._news.put(self._advanced(epoch)),
        )
        self._news.put(Started(self._node, self._gpus, provenance(system, task, runtime), warning))
        warm_up(system, code.files, task, runtime)
        self._started = time.monotonic()
        result, fitted = run_trial(system, trial, task, runtime)
        return Ended(result, _files_of(fitted.model) if fitted and order.send_weights else {})

    def _claim_device(self, share: float) -> tuple[str, str | None]:
        """A trial that Ray gave no GPU may still see them all, so only Ray's assignment counts."""
        if not self._gpus:
            return "cpu", None
        import torch

        if not torch.cuda.is_available():
            return "cpu", f"Ray lists a GPU on {self._node} that torch can't use, so trials there train on the CPU."
        gc.collect()
        torch.cuda.empty_cache()
        # Ray's fractions cap nothing. With a cap, a greedy trial runs out of memory and its neighbours don't.
        torch.cuda.set_per_process_memory_fraction(float(share))
        return "cuda", None

    def _on_progress(self, share: float) -> None:
        if self._cancelled.is_set():
            raise _Cancelled
        self._share = share

    def _advanced(self, epoch: dict[str, float] | None = None) -> Advanced:
        return Advanced(self._share, time.monotonic() - self._started, epoch)


def _files_of(model: Model) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as name:  # Ray's own folder, which goes with the session
        model.save(folder := Path(name))
        return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
