"""`mpsim demo`, `mpsim init` and `mpsim repro`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from mpsim.pipeline.core.text import command

logger = logging.getLogger(__name__)

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the demo's workspace goes.")] = Path("demo"),
) -> None:
    """Run the whole pipeline on a bundled sample."""
    from mpsim.pipeline.workspace.scaffold import run_demo

    run_demo(folder)
    logger.info(
        f"\nThat was the whole pipeline, on a small sample. Next:\n"
        f"  the tables and figures   {folder / 'reports' / 'index.html'}\n"
        f"  every trial, in MLflow   {command('cd', folder)} && mpsim ui\n"
        f"  the real corpora         make reproduce   (outside the checkout: mpsim init DIR)\n"
        f"  your own pairs           mpsim train pairs.csv --out my-model"
    )


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or a workspace to update.")],
) -> None:
    """Make a workspace for `dvc repro`. Run it again after upgrading mpsim."""
    from mpsim.pipeline.workspace.scaffold import init_workspace

    init_workspace(folder)
    logger.info(
        f"The workspace is ready. Its settings are in {folder / 'params.yaml'}. Next, run there:\n"
        "  one score, in minutes   mpsim sweep tables --task msrvid --variant full --seeds 1\n"
        "  every listed study      dvc repro"
    )


@app.command(context_settings={"ignore_unknown_options": True})
def repro(
    arguments: Annotated[list[str] | None, typer.Argument(help="The targets and flags of `dvc repro`.")] = None,
) -> None:
    """Run `dvc repro` in the workspace's root, after clearing the lock of a DVC that was killed."""
    from mpsim.pipeline.workspace.paths import Workspace
    from mpsim.pipeline.workspace.scaffold import reproduce

    reproduce(Workspace.find(), *arguments or ())
