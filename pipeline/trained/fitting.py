"""Choose a device and threads for one model, and run its trial in this process, showing the progress."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mpsim.model.limits import MOST_THREADS
from mpsim.model.tasks.metrics import MAJORITY
from mpsim.pipeline.core.errors import UserError, explaining_memory
from mpsim.pipeline.core.gpus import choose_device
from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.core.resources import allowed_cores
from mpsim.pipeline.core.text import duration
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.systems.interface import Runtime, System
from mpsim.pipeline.trial.calibrated import CalibratedModel
from mpsim.pipeline.trial.provenance import provenance
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.trial import Trial

logger = logging.getLogger(__name__)

_USEFUL_THREADS = 16  # batches this small gain nothing from more
_LOG_SECONDS = 30.0


def choose_runtime(device: str, threads: int | None) -> Runtime:
    """The runtime that `--device` and `--threads` ask for. The device `auto` is a GPU if one works."""
    if threads is not None and not 1 <= threads <= MOST_THREADS:
        raise UserError(f"The number of threads must be at least 1 and at most {MOST_THREADS:,}, not {threads}.")
    return Runtime(choose_device(device), threads or min(allowed_cores(), _USEFUL_THREADS))


def fit_with_progress(system: System, trial: Trial, task: Task, runtime: Runtime) -> tuple[Record, CalibratedModel]:
    """Run a trial, and return its record and its model. Divergence and a lack of memory raise UserError."""
    facts = provenance(system, task, runtime)
    logger.info(f"Training {trial.system} on {facts.device} with {runtime.threads} thread(s).")
    with Bars() as bars, explaining_memory("The training", "Try a lower train.batch_size, or a smaller model."):
        display = _ProgressDisplay(bars)
        watched = replace(runtime, on_progress=display.step, on_epoch=display.epoch)
        with explaining_divergence():
            result, calibrated = run_trial(system, trial, task, watched, raising=True)
    assert calibrated is not None
    logger.info(f"Trained in {duration(result.seconds)}.")
    return Record(trial=trial, result=result, provenance=facts), calibrated


@contextmanager
def explaining_divergence() -> Iterator[None]:
    try:
        yield
    except FloatingPointError as error:
        raise UserError(f"The training diverged: {error}. Try a lower train.learning_rate.") from None


class _ProgressDisplay:
    """Shows a training's progress: a bar on a terminal, or else a log line for each epoch and half minute."""

    def __init__(self, bars: Bars) -> None:
        self._bars = bars
        self._first: tuple[float, float] | None = None  # the pace counts from the first step, which may compile
        self._logged_at = time.monotonic()
        self._left = ""

    def step(self, share: float) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first = share, now
        first_share, started = self._first
        if share > first_share:
            seconds = (1 - share) * (now - started) / (share - first_share)
            self._left = f"about {duration(seconds)} left" if share < 1 else ""
        self._bars.show([(self._left, share)])
        if not self._bars.visible and self._left and now > self._logged_at + _LOG_SECONDS:
            self._log(f"{share:.0%} done")

    def epoch(self, point: dict[str, float]) -> None:
        shown = {name: value for name, value in point.items() if name not in ("epoch", f"dev_{MAJORITY}")}
        values = ", ".join(f"{name.replace('_', ' ', 1)} {value:.4f}" for name, value in shown.items())
        self._log(f"Epoch {point['epoch']:.0f}: {values}")

    def _log(self, line: str) -> None:
        logger.info(f"{line}; {self._left}" if self._left else line)
        self._logged_at = time.monotonic()
