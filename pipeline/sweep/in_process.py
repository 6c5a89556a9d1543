"""Run a schedule's trials one by one in this process, without Ray, so that a debugger can stop in them."""

import logging
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.gpus import choose_device

from . import disk
from .progress import Progress
from .recorder import Attempt, Recorder, uses_gpu
from .run_job import Cancelled, Progressed, Ready, run_job
from .schedule import Schedule
from .signals import Interrupts

logger = logging.getLogger(__name__)


def run_in_process(schedule: Schedule, set_status: Callable[[str], None], interrupts: Interrupts) -> None:
    """Run trials until the schedule has no more. No thread is started, and no progress bar drawn."""
    plan = schedule.plan
    gpus = plan.study.resources.gpus
    if gpus and choose_device("auto") == "cpu":
        raise UserError("This machine has no GPU that PyTorch can use. Take 'gpus' out of the study's 'resources'.")
    progress = Progress(schedule, set_status)
    recorder = Recorder(schedule, progress)

    def run(attempt: Attempt) -> None:
        job = attempt.job

        def claim_device() -> str:
            wants_gpu = uses_gpu(job) if gpus is None else gpus > 0
            return choose_device("auto" if wants_gpu else "cpu")

        def report(event: Ready | Progressed) -> None:
            interrupts.check()
            if schedule.check_time() or recorder.note(attempt, event):
                raise Cancelled
            progress.refresh(slots=1)

        task, scratch = plan.tasks[job.trial.task], attempt.request.checkpoints
        progress.started(job)
        try:
            with chdir(Path.cwd()):  # which undoes a system's own `os.chdir`
                ending = run_job(attempt.request, job.system, task, report, claim_device=claim_device, scratch=scratch)
        except Cancelled:
            if schedule.check_time():
                return
            ending = attempt.stopped("pruned")
        interrupts.check()  # a system that caught the interrupt has returned a model that is half trained
        recorder.end(attempt, ending)

    logger.info("Running one trial at a time in this process.")
    schedule.record_time()
    while schedule.has_next():
        disk.check_free_space(plan.workspace)
        run(recorder.start(schedule.queue[0]))
    schedule.record_time()
