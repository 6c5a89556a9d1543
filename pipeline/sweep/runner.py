"""Take trials from a schedule and record what becomes of them, and the runner that needs no Ray."""

import logging
from contextlib import chdir
from functools import partial
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.gpus import choose_device
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.runtime import UNKNOWN_DEVICE, commit, provenance

from . import disk
from .plan import Job
from .progress import Attempt, Progress
from .run_job import Cancelled, Completed, JobRequest, Progressed, Raised, Ready, run_job
from .schedule import Failure, Schedule
from .signals import Interrupts

logger = logging.getLogger(__name__)


def uses_gpu(job: Job) -> bool:
    return job.system.build(job.trial.settings).uses_gpu()


class Runner:
    """Turns the events of running trials into records, weights and lines of progress. A subclass runs the trials."""

    def __init__(self, schedule: Schedule, progress: Progress, interrupts: Interrupts) -> None:
        self.schedule, self.progress, self.interrupts = schedule, progress, interrupts
        self.plan, self.workspace = schedule.plan, schedule.plan.workspace
        self._warned: set[str] = set()
        disk.checkpoints(self.workspace).mkdir(parents=True, exist_ok=True)

    def start(self, job: Job) -> Attempt:
        """Take a job out of the schedule's queue."""
        self.schedule.start_next(job)
        system, task = job.system.build(job.trial.settings), self.plan.tasks[job.trial.task]
        return Attempt(job, provenance(system, task, Runtime(UNKNOWN_DEVICE, self.plan.study.resources.cpus)))

    def request(self, job: Job) -> JobRequest:
        threads, checkpoints = self.plan.study.resources.cpus, disk.checkpoints(self.workspace)
        return JobRequest(trial=job.trial, threads=threads, checkpoints=checkpoints, keeps_weights=job.keeps_weights)

    def note(self, attempt: Attempt, event: Ready | Progressed) -> bool:
        """Note an event of a running trial, and return whether the trial is to be pruned there."""
        if isinstance(event, Ready):
            # Another node has the same code, but perhaps no checkout to name its commit.
            attempt.provenance = event.provenance.model_copy(update={"commit": commit()})
            return False
        attempt.fraction, attempt.seconds = event.fraction, event.seconds
        if not event.epoch:
            return False
        attempt.curve.append(event.epoch)
        return self.schedule.should_prune(attempt.job, event.epoch) and event.fraction < 1

    def end(self, attempt: Attempt, ending: Completed | Raised) -> None:
        """Record a trial's result, or note its failure. Raises OSError if the trial failed for a full disk."""
        if isinstance(ending, Completed):
            self._record(attempt, ending)
        elif ending.errno in disk.FULL:
            raise OSError(ending.errno, ending.reason)
        else:
            self.warn_once(ending.traceback)
            self.schedule.fail(attempt.job, Failure(ending.reason, ending.traceback))
        self.progress.log_end(attempt.job)

    def warn_once(self, message: str) -> None:
        if message and message not in self._warned:
            self._warned.add(message)
            logger.warning(message)

    def _record(self, attempt: Attempt, ending: Completed) -> None:
        job = attempt.job
        try:
            if ending.weights:
                disk.store_weights(self.workspace, job.id, ending.weights)
        finally:  # a disk too full for the weights may still hold the result
            self.schedule.complete(job, Record(trial=job.trial, result=ending.result, provenance=attempt.provenance))
        disk.drop_checkpoints(self.workspace, [job.id])


class InProcessRunner(Runner):
    """Runs the trials one by one in the caller's thread, so that a debugger can stop in them."""

    def run(self) -> None:
        """Return once the schedule has no more trials."""
        if self.plan.study.resources.gpus and choose_device("auto") == "cpu":
            raise UserError("This machine has no GPU that PyTorch can use. Take 'gpus' out of the study's 'resources'.")
        self.schedule.record_time()
        while self.schedule.has_next():
            disk.check_free_space(self.workspace)
            self._run_trial(self.schedule.queue[0])
        self.schedule.record_time()

    def _run_trial(self, job: Job) -> None:
        attempt, request, task = self.start(job), self.request(job), self.plan.tasks[job.trial.task]
        attempt.has_begun = True
        report, device = partial(self._report, attempt), partial(self._device, job)
        try:
            with chdir(Path.cwd()):  # which undoes a system's own `os.chdir`
                ending = run_job(request, job.system, task, report, claim_device=device, scratch=request.checkpoints)
        except Cancelled:
            if self.schedule.check_time():
                return
            ending = Completed(attempt.stopped("pruned"))
        self.interrupts.check()  # a system that caught the interrupt has returned a model that is half trained
        self.end(attempt, ending)

    def _device(self, job: Job) -> str:
        gpus = self.plan.study.resources.gpus
        wants_gpu = uses_gpu(job) if gpus is None else gpus > 0
        return choose_device("auto" if wants_gpu else "cpu")

    def _report(self, attempt: Attempt, event: Ready | Progressed) -> None:
        self.interrupts.check()
        if self.schedule.check_time() or self.note(attempt, event):
            raise Cancelled
        self.progress.refresh([attempt])
