"""Prepare and run the trials that a study lacks, then write its manifest. This takes over the process's signals."""

import logging
from collections.abc import Callable
from pathlib import Path

from mpsim.pipeline.core.environment import NO_TELEMETRY, environment
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.gpus import usable_gpus
from mpsim.pipeline.stats.ranking import TIMES
from mpsim.pipeline.systems.user_file import blaming_user_code
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.system_copies import keep_copy

from . import disk, summary
from .dvc_experiment import check_experiment
from .in_process import run_in_process
from .lock import driver_lock
from .manifests import write_manifest
from .names import claim_name
from .part import WHOLE, Part
from .placement.policy import Policy
from .plan import Plan
from .preflight import Preflight
from .progress import Progress
from .ray.cluster import Cluster, check_installations, live_nodes
from .ray.session import check_cluster, cluster_address, private_folder, ray_environment, ray_session
from .reasons import rerun_reasons
from .schedule import Schedule
from .search.optuna_live import shown_in_optuna
from .signals import Interrupts
from .steering import Steering
from .study import InlineStudy

logger = logging.getLogger(__name__)

RESUME = "Finished trials are kept, and the same command resumes."


class IncompleteStudy(UserError):
    """The error of a study with failed trials or no winner. The failures' `tracebacks` have been logged."""

    def __init__(self, schedule: Schedule) -> None:
        problems = "".join(f"\n  {problem}" for problem in schedule.problems())
        super().__init__(f"{schedule.plan.where} is not complete:{problems}\n{RESUME}")
        self.tracebacks = [failure.traceback for failure in schedule.failures.values() if failure.traceback]


def run_sweep(
    workspace: Workspace,
    source: Path | InlineStudy,
    max_concurrent: int | None = None,
    *,
    part: Part = WHOLE,
    in_process: bool = False,
    steering: Steering | None = None,
) -> Schedule:
    """Run a study to its end. Raises unless every trial has ended and MLflow has it."""
    try:
        with (
            Interrupts() as interrupts,
            blaming_user_code((SystemExit,)),  # or `Interrupts` would take a system's sys.exit for SIGTERM
            environment(NO_TELEMETRY) if in_process else ray_environment(),
            driver_lock(workspace, f"mpsim sweep {source}") as set_status,
        ):
            if steering is None:  # a steered search has a workspace of its own, which no experiment labels
                check_experiment(workspace, source)
            _prepare(Preflight(workspace, source, part), in_process)
            schedule = Schedule(Plan(workspace, source, part), steering=steering)
            for system in schedule.plan.systems.values():
                keep_copy(workspace, system)
            for warning in schedule.plan.warnings:
                logger.warning(warning)
            logger.info(summary.state(schedule))
            if part.set:
                logger.info(f"With these settings it is the study {schedule.plan.name}.")
            for reason in rerun_reasons(schedule):
                logger.info(reason)
            with shown_in_optuna(schedule):
                if schedule.has_next():
                    _check_disk(schedule, 1 if in_process else max_concurrent)
                    if in_process:
                        run_in_process(schedule, set_status, interrupts)
                    else:
                        _run_trials(schedule, max_concurrent, set_status, interrupts)
            _finish(schedule)
    except OSError as error:
        if error.errno not in disk.FULL:
            raise
        cause = ": ".join(map(str, filter(None, [error.filename, error.strerror])))
        raise UserError(f"The disk is full ({cause}). Free space, as with `mpsim clean`. {RESUME}") from None
    if schedule.problems():
        raise IncompleteStudy(schedule)
    return schedule


def _prepare(design: Preflight, in_process: bool) -> None:
    if design.preparation:  # else these come soon enough, and a study that is done needs no cluster
        Tracker(design.workspace).check()
        if not in_process:
            check_cluster()
    for line in design.skipped:
        logger.info(line)
    design.preparation.run()


def _check_disk(schedule: Schedule, max_concurrent: int | None) -> None:
    disk.check_free_space(schedule.plan.workspace)
    needed = disk.estimate(schedule, max_concurrent)
    if needed.kept + needed.checkpoints > needed.free:
        logger.warning(f"The study may not fit. {needed}")


def _run_trials(
    schedule: Schedule, max_concurrent: int | None, set_status: Callable[[str], None], interrupts: Interrupts
) -> None:
    wanted, address = schedule.plan.study.resources, cluster_address()
    gpus = [] if address or wanted.gpus == 0 else usable_gpus()
    with private_folder() as folder, ray_session(folder, (max_concurrent or 0) * wanted.cpus, gpus, interrupts):
        from .ray.tuner import TrialRunner  # late, since a study with nothing to run needs no Ray

        nodes = live_nodes()
        logger.debug(f"Ray's nodes: {'; '.join(map(str, nodes))}")
        timed = schedule.plan.study.second_objective in TIMES
        policy = Policy(wanted, schedule.largest_weights, nodes, max_concurrent, forced=not address, timed=timed)
        if address:
            check_installations(policy.usable_nodes)
        cluster = Cluster(None if address and wanted.gpus is None else gpus)
        policy.set_nodes(cluster.nodes(wait=True))
        where = f"{len(policy.usable_nodes)} of {len(nodes)} node(s) at {address}" if address else "this machine"
        with Progress(schedule, set_status, show_nodes=bool(address or gpus)) as progress:
            TrialRunner(schedule, policy, cluster, progress, interrupts).run(folder, where)
    interrupts.check()
    # Tune returns as if all were well when it is told to stop.
    if schedule.running or schedule.has_next():
        raise UserError(f"Ray Tune stopped before the study's end. {RESUME}")


def _finish(schedule: Schedule) -> None:
    workspace = schedule.plan.workspace
    disk.drop_checkpoints(workspace, schedule.records)
    schedule.storage.flush(schedule.jobs, schedule.records)
    claim_name(workspace, schedule.plan.name, schedule.plan.source)
    # Written even if trials failed, so that one bad variant keeps no others out of `mpsim report`.
    write_manifest(schedule)
