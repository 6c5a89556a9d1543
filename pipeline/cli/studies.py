"""Commands that run studies and look after them."""

from typing import Annotated

import typer

from mpsim.pipeline.workspace.paths import Workspace

app = typer.Typer()


@app.command()
def sweep(
    study: Annotated[str, typer.Argument(help="A study file, or the name of one in sweeps/.")],
    jobs: Annotated[
        int | None, typer.Option(min=1, envvar="MPSIM_JOBS", help="Trials at a time. By default, as many as fit.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would run, what is done, and the disk that it needs.")
    ] = False,
) -> None:
    """Run the trials that a study still lacks. The same command resumes."""
    from mpsim.pipeline.sweep.driver import preview_study, run_study
    from mpsim.pipeline.sweep.status import study_file

    workspace = Workspace.find()
    print((preview_study if dry_run else run_study)(workspace, study_file(workspace, study), jobs))


@app.command()
def status(study: Annotated[str | None, typer.Argument(help="One study, shown with its results.")] = None) -> None:
    """Show how far the studies are."""
    from mpsim.pipeline.sweep.status import status

    print(status(Workspace.find(), study))


@app.command()
def rerun(trial_id: Annotated[str, typer.Argument(help="A recorded trial's id, or the start of it.")]) -> None:
    """Train a recorded trial again, without Ray, and compare the results."""
    from mpsim.pipeline.sweep.rerun import rerun

    print(rerun(Workspace.find(), trial_id))


@app.command()
def clean(
    weights: Annotated[bool, typer.Option("--weights", help="Also the weights that no manifest lists.")] = False,
) -> None:
    """Delete checkpoints and what killed sweeps left behind. Records stay."""
    from mpsim.pipeline.core.display import size
    from mpsim.pipeline.sweep.scratch import clean

    print(f"Freed {size(clean(Workspace.find(), weights=weights))}.")
