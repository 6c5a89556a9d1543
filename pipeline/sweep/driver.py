"""`mpsim sweep`: run the trials that a study lacks, then write its manifest."""

import errno
import shutil
import signal
from collections.abc import Callable
from pathlib import Path

from ..console import say, warn
from ..errors import UserError
from ..files import write_text
from ..workspace import Workspace
from . import scratch, summary
from .agenda import Agenda
from .cluster import check_installations, cluster_address, live_nodes, ray_session
from .lock import driver_lock
from .plan import Plan
from .progress import Progress
from .share import choose_share
from .signals import Interrupts

_RESUME = "Finished trials are kept, and the same command resumes."


def run_study(workspace: Workspace, path: Path, jobs: int | None = None) -> str:
    """Returns the results as text. Raises unless every trial has ended and MLflow has it."""
    with Interrupts() as interrupts:
        try:
            return _run(workspace, path, jobs, interrupts)
        except BaseException as error:
            # While Ray starts, its own handler turns SIGTERM into SystemExit.
            if number := interrupts.received or (isinstance(error, SystemExit) and signal.SIGTERM):
                say(f"Interrupted. {_RESUME}")
                raise SystemExit(128 + number) from None
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                cause = ": ".join(map(str, filter(None, [error.filename, error.strerror])))
                raise UserError(f"The disk is full ({cause}). Free space, as with `mpsim clean`. {_RESUME}") from None
            raise


def preview_study(workspace: Workspace, path: Path, jobs: int | None = None) -> str:
    agenda = Agenda(workspace, Plan(workspace, path))
    lines = [summary.listing(agenda, agenda.jobs), summary.state(agenda), summary.disk(workspace, agenda, jobs)]
    return "\n".join(filter(None, lines))


def _run(workspace: Workspace, path: Path, jobs: int | None, interrupts: Interrupts) -> str:
    with driver_lock(workspace, f"mpsim sweep {path}") as publish:
        agenda = Agenda(workspace, Plan(workspace, path))
        for warning in agenda.plan.warnings:
            warn(warning)
        say(summary.state(agenda))
        if agenda.has_next():
            scratch.check_free_space(workspace)
            if sum(summary.disk_needed(agenda, jobs)) > shutil.disk_usage(workspace.root).free:
                warn(f"The study may not fit. {summary.disk(workspace, agenda, jobs)}")
            _run_trials(workspace, agenda, jobs, publish, interrupts)
        scratch.drop_checkpoints(workspace, agenda.records)
        agenda.ledger.close(agenda.jobs, agenda.records)
        # Written even if trials failed, so that one bad variant keeps no others out of `mpsim report`.
        manifest = agenda.manifest().model_dump_json(indent=1)
        write_text(workspace.manifests / f"{agenda.plan.name}.json", f"{manifest}\n")
    if problems := agenda.problems():
        listing = "".join(f"\n  {problem}" for problem in problems)
        raise UserError(f"{path} is not complete:{listing}\n{_RESUME}")
    return summary.results(agenda)


def _run_trials(
    workspace: Workspace, agenda: Agenda, jobs: int | None, publish: Callable[[str], None], interrupts: Interrupts
) -> None:
    wanted, address = agenda.plan.study.resources, cluster_address()
    with scratch.ray_folder() as folder, ray_session(folder, (jobs or 0) * wanted.cpus, interrupts):
        from .tuner import Tuner  # only now: Ray reads its environment as it is imported

        nodes = live_nodes()
        share = choose_share(wanted, summary.largest_weights(agenda), nodes, None if address else jobs)
        usable = [node for node in nodes if share.slots(node)]
        if address:
            check_installations(usable)
        with Progress(agenda, publish, name_places=bool(address or share.gpus)) as progress:
            tuner = Tuner(workspace, agenda, share, jobs, progress, interrupts)
            where = f"{len(usable)} of {len(nodes)} node(s) at {address}" if address else "this machine"
            say(f"Running {tuner.slots} at a time on {where}, each with {share}.")
            tuner.run(folder)
    interrupts.check()
    # Tune returns as if all were well when it is told to stop.
    if agenda.running or agenda.has_next():
        raise UserError(f"Ray Tune stopped before the study's end. {_RESUME}")
