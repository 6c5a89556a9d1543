"""Run a trial with its progress shown, and let Ctrl-C end its training early."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from mpsim.model.tasks.metrics import MAJORITY
from mpsim.model.training.recipe import StopTraining
from mpsim.pipeline.core.errors import UserError, explaining_memory
from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.core.text import duration
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.systems.interface import Runtime, System
from mpsim.pipeline.trial.calibrated import CalibratedModel
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.runtime import provenance
from mpsim.pipeline.trial.trial import Trial

logger = logging.getLogger(__name__)

_LOG_SECONDS = 30.0


class Stop:
    """A block in which Ctrl-C ends a training after its current step. Before the first, or a second time, it quits.

    Attributes:
        asked: Whether Ctrl-C came.
        share: The share of the training that was done, if it was cut short.
    """

    def __init__(self) -> None:
        self.asked = False
        self.share: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if signal.getsignal(signal.SIGINT) == self._ask:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def step(self, share: float) -> None:
        if self.asked:
            if self.share is None:
                self.share = share
                logger.warning("Stopping, to measure and save the model as it is. Ctrl-C again would lose it.")
            raise StopTraining
        is_main = threading.current_thread() is threading.main_thread()  # no other gets signals
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._ask)

    def _ask(self, *_: object) -> None:
        self.asked = True
        signal.signal(signal.SIGINT, signal.default_int_handler)


def fit_with_progress(system: System, trial: Trial, task: Task, runtime: Runtime) -> tuple[Record, CalibratedModel]:
    """Run a trial, and return its record and its model. Divergence and a lack of memory raise UserError."""
    facts = provenance(system, task, runtime)
    logger.info(f"Training {trial.system} on {facts.device} with {runtime.threads} thread(s).")
    remedy = "Try a lower train.batch_size, or a smaller model."
    with Bars() as bars, explaining_memory("The training", remedy), explaining_divergence():
        display = _ProgressDisplay(bars)

        def on_progress(share: float) -> None:
            runtime.on_progress(share)
            display.step(share)

        watched = replace(runtime, on_progress=on_progress, on_epoch=display.epoch)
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
