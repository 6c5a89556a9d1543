"""Commands that run studies and look after them."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import printable, size, table

from .stages import stage_study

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
    tasks: Annotated[
        list[str] | None, typer.Option("--task", metavar="NAME", help="Only this task. May be repeated.")
    ] = None,
    variants: Annotated[
        list[str] | None, typer.Option("--variant", metavar="NAME", help="Only this variant. May be repeated.")
    ] = None,
    seeds: Annotated[str | None, typer.Option(metavar="1,2", help="These seeds, in place of the study's.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting for every trial. Its results are kept apart."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, envvar="MPSIM_JOBS", help="Trials at a time. By default, as many as fit.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would be prepared and run, and estimate the time.")
    ] = False,
    in_process: Annotated[
        bool,
        typer.Option(
            "--in-process", envvar="MPSIM_IN_PROCESS", help="Run the trials here, without Ray, so a debugger works."
        ),
    ] = False,
) -> None:
    """Prepare and run the trials that a study, or part of it, still lacks. The same command resumes."""
    from mpsim.pipeline.api.studies import Sweep, results_text
    from mpsim.pipeline.sweep.driver import RESUME
    from mpsim.pipeline.sweep.signals import Interrupted
    from mpsim.pipeline.workspace.params import parse_assignments

    sweep = Sweep(
        study,
        tasks=tasks or None,
        variants=variants or None,
        seeds=None if seeds is None else _parse_seeds(seeds),
        set=parse_assignments(assignments or ()),
        jobs=jobs,
        in_process=in_process,
    )
    try:
        print(printable(sweep.dry_run() if dry_run else results_text(sweep.run())))
    except Interrupted as interrupt:
        logger.info(f"Interrupted. {RESUME}")
        raise SystemExit(128 + interrupt.number) from None


def _parse_seeds(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise UserError(f"--seeds {text:.80}: expected whole numbers between commas, such as 1,2.") from None


@app.command()
def status(study: Annotated[str | None, typer.Argument(help="One study, shown with its results.")] = None) -> None:
    """Show how far the studies are."""
    from mpsim.pipeline.sweep.status import status
    from mpsim.pipeline.sweep.study import find_study
    from mpsim.pipeline.upgrade.workspaces import open_workspace

    workspace = open_workspace()
    print(status(workspace, find_study(workspace, study) if study else None))


@app.command()
def rerun(trial_id: Annotated[str, typer.Argument(help="A recorded trial's id, or the start of it.")]) -> None:
    """Train a recorded trial again, without Ray, and compare the results."""
    from mpsim.pipeline.core.validation import flatten
    from mpsim.pipeline.sweep.rerun import rerun
    from mpsim.pipeline.upgrade.workspaces import open_workspace

    old, new = rerun(open_workspace(), trial_id)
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
    from mpsim.pipeline.upgrade.workspaces import open_workspace

    def announce(folder: Path, count: int) -> None:
        print(f"{'Would delete' if dry_run else 'Deleting'} {folder} ({size(count)})", flush=True)

    freed = clean(open_workspace(), announce, weights=weights, outdated=outdated, dry_run=dry_run)
    print(f"{'Would free' if dry_run else 'Freed'} {size(freed)}.")
