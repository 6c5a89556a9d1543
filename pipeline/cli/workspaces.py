"""`mpsim demo` and `mpsim init`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

logger = logging.getLogger(__name__)

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the demo's workspace goes.")] = Path("demo"),
) -> None:
    """Run the whole pipeline on a bundled sample."""
    from mpsim.pipeline.workspace.scaffold import run_demo

    run_demo(folder)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or a workspace to update.")],
) -> None:
    """Make a workspace for `dvc repro`. Run it again after upgrading mpsim."""
    from mpsim.pipeline.workspace.scaffold import create_workspace

    create_workspace(folder)
    logger.info(f"The workspace is ready. Its settings are in {folder / 'params.yaml'}. Next, run `dvc repro` there.")
