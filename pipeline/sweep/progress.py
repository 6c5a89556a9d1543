"""Progress and time left: a line for each trial, with bars on a terminal and a regular line in a log."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.core.text import duration

from .plan import Job
from .run_job import Progressed
from .schedule import Schedule
from .summary import outcome

logger = logging.getLogger(__name__)

_REDRAW_SECONDS = 0.5
_LOG_SECONDS = 30.0
_RELIABLE_FRACTION = 0.05  # until a trial is this far, its start-up says more than its pace
_EPOCH_FORMATS = {"epoch": "epoch {:.0f}", "train_loss": "loss {:.4g}"}


@dataclass
class _Running:
    """How far a running trial is, the seconds that it took to get there, and its last epoch in words."""

    fraction: float = 0.0
    seconds: float = 0.0
    epoch: str = ""


class Progress:
    """Logs the trials as they start and end, and estimates the time left from their pace.

    Bars are drawn inside its `with` block. `set_status` is told the headline, for `mpsim status`.
    """

    def __init__(self, schedule: Schedule, set_status: Callable[[str], None], *, show_nodes: bool = False) -> None:
        self._schedule, self._set_status, self._show_nodes = schedule, set_status, show_nodes
        self._running: dict[Job, _Running] = {}
        self._bars: Bars | None = None
        self._slots = 1
        self._drawn_at = self._logged_at = time.monotonic()

    def __enter__(self) -> Self:
        self._bars = Bars().__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.__exit__()

    def started(self, job: Job, place: str = "") -> None:
        self._running[job] = _Running()
        if self._show_nodes:
            logger.info(f"Started {job.id} on {place}: {job.label}")

    def progressed(self, job: Job, event: Progressed) -> None:
        if job not in self._running:  # its worker is still busy with a pruned trial
            return
        trial = self._running[job]
        trial.fraction, trial.seconds = event.fraction, event.seconds
        if event.epoch:  # a user's system may report no loss
            words = [text.format(event.epoch[key]) for key, text in _EPOCH_FORMATS.items() if key in event.epoch]
            trial.epoch = ", ".join(words)

    def requeued(self, job: Job) -> None:
        self._running.pop(job, None)

    def ended(self, job: Job) -> None:
        self._running.pop(job, None)
        record = self._schedule.records.get(job.id)
        took = f" in {duration(record.result.seconds)}" if record else ""
        logger.info(f"[{self._headline()}] {job.id} {job.label}: {outcome(self._schedule, job)}{took}")
        self._logged_at = time.monotonic()

    def refresh(self, slots: int) -> None:
        """Redraw if it is time to. `slots` is the number of trials that run at a time."""
        self._slots = max(slots, 1)
        now = time.monotonic()
        if now < self._drawn_at + _REDRAW_SECONDS:
            return
        self._drawn_at = now
        headline, running = self._headline(), self._running.items()
        self._set_status(headline)
        if self._bars and self._bars.visible:
            # The epoch comes first, since a narrow terminal cuts the end off.
            width = max((len(trial.epoch) for _, trial in running), default=0)
            self._bars.show(
                [(f"{trial.epoch:{width}}  {job.label}", trial.fraction) for job, trial in running], headline
            )
        elif now > self._logged_at + _LOG_SECONDS:
            self._logged_at = now
            listing = "; ".join(f"{job.label} {trial.fraction:.0%} {trial.epoch}".strip() for job, trial in running)
            logger.info(f"[{headline}] " + (f"running: {listing}" if listing else "waiting for a free worker"))

    def _headline(self) -> str:
        schedule = self._schedule
        done = len(schedule.records) + len(schedule.failures)
        total = done + len(schedule.running) + len(schedule.queue) + schedule.unplanned
        count = f"{done}/{total:.0f}" if math.isfinite(total) else f"{done} done"
        left = self._seconds_left() if done < total else None
        return count if left is None else f"{count}, about {duration(left)} left"

    def _seconds_left(self) -> float | None:
        schedule = self._schedule
        typical = self._typical_seconds()
        if schedule.time_limit is not None or not typical:
            return schedule.time_limit
        planned = []
        for job in [*schedule.running.values(), *schedule.queue]:
            trial = self._running.get(job)
            if trial and trial.fraction >= _RELIABLE_FRACTION:
                planned.append((1 - trial.fraction) * trial.seconds / trial.fraction)
            else:
                planned.append(typical[job.trial.task])
        seconds = max([sum(planned) / self._slots, *planned])
        if schedule.unplanned:  # the rest of a search, and then its winner's runs
            one, seeds = typical[schedule.plan.task.name], len(schedule.plan.study.seeds)
            seconds += min((schedule.unplanned - seeds) * one / self._slots, schedule.sampling_seconds)
            seconds += math.ceil(seeds / self._slots) * one
        return seconds

    def _typical_seconds(self) -> dict[str, float]:
        """A trial's time on each task, once any is known. Where none has run yet, the others' pace stands in."""
        seen: dict[str, list[float]] = defaultdict(list)
        for record in self._schedule.records.values():
            seen[record.trial.task].append(record.result.seconds)
        for job, trial in self._running.items():
            if trial.fraction >= _RELIABLE_FRACTION:
                seen[job.trial.task].append(trial.seconds / trial.fraction)
        if not seen:
            return {}
        words = self._schedule.plan.words
        per_word = fmean(fmean(times) / max(words[task], 1) for task, times in seen.items())
        return {task: fmean(seen[task]) if task in seen else per_word * count for task, count in words.items()}
