"""Progress and time left: a line for each trial, with bars on a terminal and a regular line in a log."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import Self

from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.core.text import duration

from .plan import Job
from .schedule import Schedule
from .summary import outcome

logger = logging.getLogger(__name__)

_REDRAW_SECONDS = 0.5
_LOG_SECONDS = 30.0
_RELIABLE_FRACTION = 0.05  # until a trial is this far, its start-up says more than its pace


def _describe(epoch: dict[str, float]) -> str:
    """A user's system may report neither number."""
    formats = {"epoch": "epoch {:.0f}", "train_loss": "loss {:.4g}"}
    return ", ".join(text.format(epoch[key]) for key, text in formats.items() if key in epoch)


class Progress:
    """Logs the trials as they start and end, and estimates the time left from their pace."""

    def __init__(
        self, schedule: Schedule, set_status: Callable[[str], None], *, show_nodes: bool = False, bars: bool = True
    ) -> None:
        self._schedule, self._set_status, self._show_nodes = schedule, set_status, show_nodes
        self._running: dict[Job, tuple[float, float]] = {}  # the fraction done, and the seconds that it took
        self._epochs: dict[Job, str] = {}  # the last one, in words
        self._bars = Bars()
        self._bars.visible &= bars
        self._slots = 1
        self._drawn_at = self._logged_at = time.monotonic()

    def __enter__(self) -> Self:
        self._bars.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.__exit__()

    def started(self, job: Job, place: str = "") -> None:
        self._running[job], self._epochs[job] = (0.0, 0.0), ""
        if self._show_nodes:
            logger.info(f"Started {job.id} on {place}: {job.label}")

    def progressed(self, job: Job, fraction: float, seconds: float, epoch: dict[str, float] | None = None) -> None:
        if job in self._running:
            self._running[job] = (fraction, seconds)
            if epoch:
                self._epochs[job] = _describe(epoch)

    def seconds_left_of(self, job: Job) -> float | None:
        """By the trial's own pace, once that tells."""
        fraction, seconds = self._running.get(job, (0.0, 0.0))
        return (1 - fraction) * seconds / fraction if fraction >= _RELIABLE_FRACTION else None

    def ran_out(self, job: Job, share: float) -> None:
        self._running.pop(job, None)
        logger.info(f"{job.id} ({job.label}) ran out of memory with {share:.2g} of a GPU. Trying again with more.")

    def lost(self, job: Job, *, excused: bool) -> None:
        self._running.pop(job, None)
        if excused:
            logger.info(f"A worker was lost before {job.id} ({job.label}) began. Taking another.")
        else:
            logger.warning(f"Lost the worker of {job.id} ({job.label}). Trying again.")

    def ended(self, job: Job) -> None:
        self._running.pop(job, None)
        record = self._schedule.records.get(job.id)
        took = f" in {duration(record.result.seconds)}" if record else ""
        logger.info(f"[{self._headline()}] {job.id} {job.label}: {outcome(self._schedule, job)}{took}")
        self._logged_at = time.monotonic()

    def refresh(self, slots: int) -> None:
        self._slots = max(slots, 1)
        if (now := time.monotonic()) < self._drawn_at + _REDRAW_SECONDS:
            return
        self._drawn_at = now
        self._set_status(headline := self._headline())
        fractions = {job: fraction for job, (fraction, _) in self._running.items()}
        if self._bars.visible:
            # The epoch comes first, since a narrow terminal cuts the end off.
            width = max((len(self._epochs[job]) for job in fractions), default=0)
            bars = [(f"{self._epochs[job]:{width}}  {job.label}", fraction) for job, fraction in fractions.items()]
            self._bars.show(bars, headline)
        elif now > self._logged_at + _LOG_SECONDS:
            self._logged_at = now
            running = "; ".join(
                f"{job.label} {done:.0%} {self._epochs[job]}".strip() for job, done in fractions.items()
            )
            logger.info(f"[{headline}] " + (f"running: {running}" if running else "waiting for a free worker"))

    def _headline(self) -> str:
        schedule = self._schedule
        done = len(schedule.records) + len(schedule.failures)
        total = done + len(schedule.running) + len(schedule.queue) + schedule.unplanned
        count = f"{done}/{total:.0f}" if math.isfinite(total) else f"{done} done"
        left = self._seconds_left() if done < total else None
        return count if left is None else f"{count}, about {duration(left)} left"

    def _seconds_left(self) -> float | None:
        schedule = self._schedule
        if schedule.time_limit is not None or (typical := self._typical_seconds()) is None:
            return schedule.time_limit
        under_way = [self._rest_of(job, typical) for job in schedule.running.values()]
        planned = under_way + [typical[job.trial.task] for job in schedule.queue]
        seconds = max([sum(planned) / self._slots, *planned])
        if schedule.unplanned:
            one, seeds = typical[schedule.plan.task.name], len(schedule.plan.study.seeds)
            seconds += min((schedule.unplanned - seeds) * one / self._slots, schedule.sampling_seconds)
            seconds += math.ceil(seeds / self._slots) * one
        return seconds

    def _rest_of(self, job: Job, typical: dict[str, float]) -> float:
        return typical[job.trial.task] if (left := self.seconds_left_of(job)) is None else left

    def _typical_seconds(self) -> dict[str, float] | None:
        """A trial's time on each task. Where none has run yet, the others' pace per word stands in."""
        seen: dict[str, list[float]] = defaultdict(list)
        for record in self._schedule.records.values():
            seen[record.trial.task].append(record.result.seconds)
        for job, (fraction, seconds) in self._running.items():
            if fraction >= _RELIABLE_FRACTION:
                seen[job.trial.task].append(seconds / fraction)
        if not seen:
            return None
        words = self._schedule.plan.words
        pace = fmean(fmean(times) / max(words[task], 1) for task, times in seen.items())
        return {task: fmean(seen[task]) if task in seen else pace * count for task, count in words.items()}
