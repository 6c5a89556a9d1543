"""Progress and time left: a line for each trial, with bars on a terminal and a regular line in a log."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.core.text import duration
from mpsim.pipeline.trial.record import Provenance
from mpsim.pipeline.trial.result import Outcome, TrialResult

from .estimate import CostModel
from .plan import Job
from .schedule import Schedule
from .summary import outcome, seconds_left

logger = logging.getLogger(__name__)

_REDRAW_SECONDS = 0.5
_LOG_SECONDS = 30.0
_RELIABLE_FRACTION = 0.05  # until a trial is this far, its start-up says more than its pace
_EPOCH_FORMATS = {"epoch": "epoch {:.0f}", "train_loss": "loss {:.4g}"}


@dataclass
class Attempt:
    """One attempt at a job: the `fraction` of it that is done, the `seconds` that took, and its epochs so far."""

    job: Job
    provenance: Provenance
    has_begun: bool = False
    fraction: float = 0.0
    seconds: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)

    @property
    def last_epoch(self) -> str:
        epoch = self.curve[-1] if self.curve else {}  # a user's system may report no loss
        return ", ".join(text.format(epoch[key]) for key, text in _EPOCH_FORMATS.items() if key in epoch)

    def stopped(self, outcome: Outcome, problem: str | None = None) -> TrialResult:
        """The result of a trial that the sweep stops where it is."""
        return TrialResult(outcome=outcome, curve=self.curve, seconds=self.seconds, problem=problem)


class Progress:
    """Shows the trials that run and that end, and estimates the time left from their pace.

    `set_status` is told the headline, for `mpsim status`.
    """

    def __init__(self, schedule: Schedule, set_status: Callable[[str], None]) -> None:
        self._schedule, self._set_status = schedule, set_status
        self._attempts: Sequence[Attempt] = ()
        # Unlike the schedule's own model, this one also learns from the pace of running trials.
        self._costs = CostModel(schedule.plan.sizes, schedule.records.values())
        self._bars: Bars | None = None
        self._drawn_at = self._logged_at = time.monotonic()

    @contextmanager
    def bars(self) -> Iterator[None]:
        """Draw bars during the block, if there is a terminal."""
        with Bars() as self._bars:
            yield

    def log_end(self, job: Job) -> None:
        record = self._schedule.records.get(job.id)
        if record:
            self._costs.add_record(record)
        took = f" in {duration(record.result.seconds)}" if record else ""
        logger.info(f"[{self._headline()}] {job.id} {job.label}: {outcome(self._schedule, job)}{took}")
        self._logged_at = time.monotonic()

    def refresh(self, attempts: Sequence[Attempt]) -> None:
        """Redraw if it is time to. `attempts` are those that hold a worker, or wait for one."""
        self._attempts = attempts
        now = time.monotonic()
        if now < self._drawn_at + _REDRAW_SECONDS:
            return
        self._drawn_at = now
        headline, running = self._headline(), self._running
        self._set_status(headline)
        if self._bars and self._bars.visible:
            # The epoch comes first, since a narrow terminal cuts the end off.
            width = max((len(each.last_epoch) for each in running), default=0)
            bars = [(f"{each.last_epoch:{width}}  {each.job.label}", each.fraction) for each in running]
            self._bars.show(bars, headline)
        elif now > self._logged_at + _LOG_SECONDS:
            self._logged_at = now
            listing = "; ".join(f"{each.job.label} {each.fraction:.0%} {each.last_epoch}".strip() for each in running)
            logger.info(f"[{headline}] " + (f"running: {listing}" if listing else "waiting for a free worker"))

    @property
    def _running(self) -> list[Attempt]:
        return [each for each in self._attempts if each.has_begun and each.job.id in self._schedule.running]

    def _headline(self) -> str:
        schedule = self._schedule
        done = len(schedule.records) + len(schedule.failures)
        total = done + len(schedule.running) + len(schedule.queue) + schedule.unplanned
        count = f"{done}/{total:.0f}" if math.isfinite(total) else f"{done} done"
        left = self._seconds_left() if done < total else None
        return count if left is None else f"{count}, about {duration(left)} left"

    def _seconds_left(self) -> float | None:
        """None until some trial has shown this machine's pace."""
        schedule = self._schedule
        reliable = [each for each in self._running if each.fraction >= _RELIABLE_FRACTION]
        if schedule.time_limit is not None or not (schedule.records or reliable):
            return schedule.time_limit
        for each in reliable:
            self._costs.add(each.job.trial, each.seconds / each.fraction)
        done = {each.job: each.fraction for each in reliable}
        return seconds_left(schedule, self._costs, max(len(self._attempts), 1), done)
