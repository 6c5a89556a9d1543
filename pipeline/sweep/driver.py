"""`mpsim sweep`: run the trials that a study lacks, then write its manifest."""

import errno
import logging
import shutil
import signal
from collections.abc import Callable
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.workspace.paths import Workspace

from . import scratch, summary
from .lock import driver_lock
from .plan import Plan
from .progress import Progress
from .ray.allocation import choose_allocation
from .ray.cluster import check_installations, cluster_address, live_nodes, ray_session
from .schedule import Schedule
from .signals import Interrupts

logger = logging.getLogger(__name__)

_RESUME = "Finished trials are kept, and the same command resumes."


def run_study(workspace: Workspace, path: Path, jobs: int | None = None) -> str:
    """Returns the results as text. Raises unless every trial has ended and MLflow has it."""
    with Interrupts() as interrupts:
        try:
            return _run(workspace, path, jobs, interrupts)
        except BaseException as error:
            # While Ray starts, its own handler turns SIGTERM into SystemExit.
            if number := interrupts.received or (isinstance(error, SystemExit) and signal.SIGTERM):
                logger.info(f"Interrupted. {_RESUME}")
                raise SystemExit(128 + number) from None
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                cause = ": ".join(map(str, filter(None, [error.filename, error.strerror])))
                raise UserError(f"The disk is full ({cause}). Free space, as with `mpsim clean`. {_RESUME}") from None
            raise


def preview_study(workspace: Workspace, path: Path, jobs: int | None = None) -> str:
    schedule = Schedule(workspace, Plan(workspace, path))
    lines = [summary.listing(schedule, schedule.jobs), summary.state(schedule), summary.disk(workspace, schedule, jobs)]
    return "\n".join(filter(None, lines))


def _run(workspace: Workspace, path: Path, jobs: int | None, interrupts: Interrupts) -> str:
    with driver_lock(workspace, f"mpsim sweep {path}") as publish:
        schedule = Schedule(workspace, Plan(workspace, path))
        for warning in schedule.plan.warnings:
            logger.warning(warning)
        logger.info(summary.state(schedule))
        if schedule.has_next():
            scratch.check_free_space(workspace)
            if sum(summary.disk_needed(schedule, jobs)) > shutil.disk_usage(workspace.root).free:
                logger.warning(f"The study may not fit. {summary.disk(workspace, schedule, jobs)}")
            _run_trials(workspace, schedule, jobs, publish, interrupts)
        scratch.drop_checkpoints(workspace, schedule.records)
        schedule.storage.close(schedule.jobs, schedule.records)
        # Written even if trials failed, so that one bad variant keeps no others out of `mpsim report`.
        manifest = schedule.manifest().model_dump_json(indent=1)
        write_text(workspace.manifests / f"{schedule.plan.name}.json", f"{manifest}\n")
    if problems := schedule.problems():
        listing = "".join(f"\n  {problem}" for problem in problems)
        raise UserError(f"{path} is not complete:{listing}\n{_RESUME}")
    return summary.results(schedule)


def _run_trials(
    workspace: Workspace, schedule: Schedule, jobs: int | None, publish: Callable[[str], None], interrupts: Interrupts
) -> None:
    wanted, address = schedule.plan.study.resources, cluster_address()
    with scratch.ray_folder() as folder, ray_session(folder, (jobs or 0) * wanted.cpus, interrupts):
        from .ray.tuner import Tuner

        nodes = live_nodes()
        share = choose_allocation(wanted, summary.largest_weights(schedule), nodes, None if address else jobs)
        usable = [node for node in nodes if share.slots(node)]
        if address:
            check_installations(usable)
        with Progress(schedule, publish, name_places=bool(address or share.gpus)) as progress:
            tuner = Tuner(workspace, schedule, share, jobs, progress, interrupts)
            where = f"{len(usable)} of {len(nodes)} node(s) at {address}" if address else "this machine"
            logger.info(f"Running {tuner.slots} at a time on {where}, each with {share}.")
            tuner.run(folder)
    interrupts.check()
    # Tune returns as if all were well when it is told to stop.
    if schedule.running or schedule.has_next():
        raise UserError(f"Ray Tune stopped before the study's end. {_RESUME}")
