"""Run one job of a sweep, and report on it in events. Ray's workers and an in-process sweep both call `run_job`."""

import inspect
import tempfile
import time
import traceback
from bdb import BdbQuit
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT, package_files
from mpsim.pipeline.core.source_digest import imported_files
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.embeddings.encoder import Encoder
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.interface import Model, Runtime, System
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.systems.user_errors import user_traceback
from mpsim.pipeline.trial.identity import system_code
from mpsim.pipeline.trial.record import Provenance
from mpsim.pipeline.trial.result import TrialResult
from mpsim.pipeline.trial.run import failed_result, run_trial
from mpsim.pipeline.trial.runtime import provenance
from mpsim.pipeline.trial.trial import Trial


class JobRequest(Strict):
    """The part of a job that travels to a worker. `checkpoints` is a folder that the worker may not have."""

    trial: Trial
    threads: int
    checkpoints: Path
    keeps_weights: bool


@dataclass(frozen=True)
class Ready:
    """The event that a trial knows its device and its kernels. On a GPU that means compiling them, which can crash."""

    provenance: Provenance


@dataclass(frozen=True)
class Progressed:
    """The event that a fraction of a trial is done, with the metrics of an `epoch` if one has just ended."""

    fraction: float
    seconds: float
    epoch: dict[str, float] | None = None


@dataclass(frozen=True)
class Completed:
    """The event that a trial has a result, with the files of any weights to keep."""

    result: TrialResult
    weights: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Raised:
    """The event that a trial has raised an exception."""

    reason: str
    traceback: str = ""
    errno: int | None = None


class Cancelled(BaseException):
    """Unwinds a trial that was pruned or is out of time. It is no Exception, which a user's system might catch."""


def run_job(
    request: JobRequest,
    spec: SystemSpec,
    task: Task,
    report: Callable[[Ready | Progressed], None],
    *,
    claim_device: Callable[[], str],
    scratch: Path,
) -> Completed | Raised:
    """Train and score a trial, and return how it ended. `report` may stop it by raising Cancelled."""
    trial, fraction, started = request.trial, 0.0, time.monotonic()

    def on_progress(done: float) -> None:
        nonlocal fraction
        fraction = done
        report(Progressed(fraction, time.monotonic() - started))

    def on_epoch(epoch: dict[str, float]) -> None:
        report(Progressed(fraction, time.monotonic() - started, epoch))

    try:
        if system_code(spec).digest != trial.code:
            raise UserError("its code is not what the sweep started with")
        system = spec.build(trial.settings)
        checkpoint = request.checkpoints / trial.id if request.checkpoints.is_dir() else None
        runtime = Runtime(claim_device(), request.threads, checkpoint, on_progress, on_epoch)
        report(Ready(provenance(system, task, runtime)))
        warm_up(spec, system, task, runtime)
        started = time.monotonic()
        result, calibrated = run_trial(system, trial, task, runtime)
        if calibrated and request.keeps_weights:
            return Completed(result, _saved_files(calibrated.model, scratch))
        return Completed(result)
    except BdbQuit:
        raise
    except Exception as error:
        return _ending_of(error)


def warm_up(spec: SystemSpec, system: System, task: Task, runtime: Runtime) -> None:
    """Load a built-in system's modules and any encoder, so that a process's first trial is timed like its next."""
    if spec.name in BUILT_IN:
        _import_all(Path(inspect.getfile(spec.cls)), runtime.device)
    for name in system.needs().tables:
        encoder = task.tables[name]
        if isinstance(encoder, Encoder):
            encoder.token_vectors([""], runtime.device, runtime.threads)
            if system.pooling_digest(task.tables, task.target):
                encoder.sentence_vectors([""], None, runtime.device, runtime.threads)


@cache
def _import_all(start: Path, device: str) -> None:
    """Import all that a file imports, inside its functions too, but for the kernels of the other device."""
    other_kernels = PACKAGE_ROOT / "model" / "mpcnn" / ("gpu" if device == "cpu" else "cpu")
    for file in sorted(imported_files(start).intersection(package_files())):
        if not file.is_relative_to(other_kernels):
            module = ".".join(["mpsim", *file.relative_to(PACKAGE_ROOT).with_suffix("").parts])
            with suppress(Exception):  # the trial says what is wrong, or does without, as MP-CNN does without numba
                import_module(module.removesuffix(".__init__"))


def _ending_of(error: BaseException) -> Completed | Raised:
    result = failed_result(error)  # memory can also run out before training, as when an encoder moves to a GPU
    if result:
        return Completed(result)
    if isinstance(error, UserError):
        return Raised(str(error))
    trace = user_traceback(error) or traceback.format_exc()
    return Raised(f"{type(error).__name__}: {error}", trace, getattr(error, "errno", None))


def _saved_files(model: Model, scratch: Path) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        model.save(folder)
        return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
