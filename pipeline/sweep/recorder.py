"""Turn the events of a sweep's running trials into records, weights and lines of progress, wherever the trials run."""

import logging
from dataclasses import dataclass, field

from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.trial.record import Provenance, Record
from mpsim.pipeline.trial.result import Outcome, TrialResult
from mpsim.pipeline.trial.runtime import UNKNOWN_DEVICE, commit, provenance

from . import disk
from .plan import Job
from .progress import Progress
from .run_job import Completed, JobRequest, Progressed, Raised, Ready
from .schedule import Failure, Schedule

logger = logging.getLogger(__name__)


@dataclass
class Attempt:
    """One attempt at a job, and what is known of it so far."""

    job: Job
    request: JobRequest
    provenance: Provenance
    curve: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0.0

    def stopped(self, outcome: Outcome, problem: str | None = None) -> Completed:
        """The ending of a trial that the sweep stops where it is."""
        return Completed(TrialResult(outcome=outcome, curve=self.curve, seconds=self.seconds, problem=problem))


def uses_gpu(job: Job) -> bool:
    return job.system.build(job.trial.settings).uses_gpu()


class Recorder:
    """Takes jobs from a schedule, and tells the schedule and the progress display what becomes of them."""

    def __init__(self, schedule: Schedule, progress: Progress) -> None:
        self._schedule, self._progress, self._workspace = schedule, progress, schedule.plan.workspace
        self._warned: set[str] = set()
        disk.checkpoints(self._workspace).mkdir(parents=True, exist_ok=True)

    def start(self, job: Job) -> Attempt:
        """Take a job out of the schedule's queue."""
        self._schedule.start_next(job)
        plan = self._schedule.plan
        threads = plan.study.resources.cpus
        request = JobRequest(
            trial=job.trial,
            threads=threads,
            checkpoints=disk.checkpoints(self._workspace),
            keeps_weights=job.keeps_weights,
        )
        system = job.system.build(job.trial.settings)
        return Attempt(job, request, provenance(system, plan.tasks[job.trial.task], Runtime(UNKNOWN_DEVICE, threads)))

    def note(self, attempt: Attempt, event: Ready | Progressed) -> bool:
        """Note an event of a running trial, and return whether the trial is to be pruned there."""
        if isinstance(event, Ready):
            # Another node has the same code, but perhaps no checkout to name its commit.
            attempt.provenance = event.provenance.model_copy(update={"commit": commit()})
            return False
        attempt.seconds = event.seconds
        self._progress.progressed(attempt.job, event)
        if not event.epoch:
            return False
        attempt.curve.append(event.epoch)
        return self._schedule.should_prune(attempt.job, event.epoch) and event.fraction < 1

    def end(self, attempt: Attempt, ending: Completed | Raised) -> None:
        """Record a trial's result, or note its failure. Raises OSError if the trial failed for a full disk."""
        if isinstance(ending, Completed):
            self._record(attempt, ending)
        elif ending.errno in disk.FULL:
            raise OSError(ending.errno, ending.reason)
        else:
            self.warn_once(ending.traceback)
            self._schedule.fail(attempt.job, Failure(ending.reason, ending.traceback))
        self._progress.ended(attempt.job)

    def requeue(self, attempt: Attempt) -> None:
        self._schedule.requeue(attempt.job)
        self._progress.requeued(attempt.job)

    def warn_once(self, message: str) -> None:
        if message and message not in self._warned:
            self._warned.add(message)
            logger.warning(message)

    def _record(self, attempt: Attempt, ending: Completed) -> None:
        job = attempt.job
        try:
            if ending.weights:
                disk.store_weights(self._workspace, job.id, ending.weights)
        finally:  # a disk too full for the weights may still hold the result
            self._schedule.complete(job, Record(trial=job.trial, result=ending.result, provenance=attempt.provenance))
        disk.drop_checkpoints(self._workspace, [job.id])
