"""Commands that run studies and look after them."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from mpsim.pipeline.core.display import size, table
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.workspace.paths import Workspace

from .dvc_stage import stage_study

logger = logging.getLogger(__name__)

app = typer.Typer()


@app.command()
def sweep(
    study: Annotated[
        str,
        typer.Argument(
            default_factory=stage_study, show_default=False, help="A study file, or the name of one in sweeps/."
        ),
    ],
    jobs: Annotated[
        int | None, typer.Option(min=1, envvar="MPSIM_JOBS", help="Trials at a time. By default, as many as fit.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would run, what is done, and the disk that it needs.")
    ] = False,
) -> None:
    """Run the trials that a study still lacks. The same command resumes."""
    from mpsim.pipeline.sweep import disk, summary
    from mpsim.pipeline.sweep.driver import RESUME, run_sweep
    from mpsim.pipeline.sweep.plan import Plan
    from mpsim.pipeline.sweep.reasons import rerun_reasons
    from mpsim.pipeline.sweep.schedule import Schedule
    from mpsim.pipeline.sweep.signals import Interrupted
    from mpsim.pipeline.sweep.study import find_study

    workspace = Workspace.find()
    path = find_study(workspace, study)
    if dry_run:
        schedule = Schedule(Plan(workspace, path))
        for warning in schedule.plan.warnings:
            logger.warning(warning)
        _print(summary.listing(schedule, schedule.jobs), summary.state(schedule), *rerun_reasons(schedule))
        print(disk.estimate(schedule, jobs))
        return
    try:
        print(summary.results(run_sweep(workspace, path, jobs)))
    except Interrupted as interrupt:
        logger.info(f"Interrupted. {RESUME}")
        raise SystemExit(128 + interrupt.number) from None


@app.command()
def status(study: Annotated[str | None, typer.Argument(help="One study, shown with its results.")] = None) -> None:
    """Show how far the studies are."""
    from mpsim.pipeline.sweep import summary
    from mpsim.pipeline.sweep.status import read_status

    found = read_status(Workspace.find(), study)
    for name, schedule in found.studies.items():
        if isinstance(schedule, UserError):
            print(f"{name}: {schedule}")
        else:
            _print(summary.state(schedule), summary.results(schedule) if study else "")
    if found.driver:
        print(f"Running now: {found.driver}")
    if found.waiting:
        print(f"{found.waiting} record(s) wait on disk for MLflow. Any sweep passes them on.")
    if not (found.studies or found.driver or found.waiting):
        print("No study has run here. Start one: mpsim sweep STUDY.yaml")


@app.command()
def rerun(trial_id: Annotated[str, typer.Argument(help="A recorded trial's id, or the start of it.")]) -> None:
    """Train a recorded trial again, without Ray, and compare the results."""
    from mpsim.pipeline.core.validation import flatten
    from mpsim.pipeline.sweep.rerun import rerun

    old, new = rerun(Workspace.find(), trial_id)
    before = flatten(old.metrics)
    rows = [
        [name, f"{before[name]:.6f}" if name in before else old.outcome, f"{value:.6f}"]
        for name, value in flatten(new.metrics).items()
    ]
    print(table([["metric", "recorded", "now"], *rows]))
    if old.predictions:
        print("Every prediction is the same." if old.predictions == new.predictions else "Predictions differ.")


@app.command()
def clean(
    weights: Annotated[bool, typer.Option("--weights", help="Also the weights of trials without a record.")] = False,
    outdated: Annotated[
        bool, typer.Option("--outdated", help="Also those, and the weights of trials that their studies have dropped.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would be deleted, and delete nothing.")] = False,
) -> None:
    """List and delete checkpoints, and what killed sweeps left behind. Records stay."""
    from mpsim.pipeline.sweep.clean import clean

    def announce(folder: Path, count: int) -> None:
        print(f"{'Would delete' if dry_run else 'Deleting'} {folder} ({size(count)})", flush=True)

    freed = clean(Workspace.find(), announce, weights=weights, outdated=outdated, dry_run=dry_run)
    print(f"{'Would free' if dry_run else 'Freed'} {size(freed)}.")


def _print(*blocks: str) -> None:
    print("\n".join(filter(None, blocks)))
