"""`mpsim init`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

logger = logging.getLogger(__name__)

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or a workspace to update.")],
) -> None:
    """Make a workspace for `dvc repro`. Run it again after upgrading mpsim."""
    from mpsim.pipeline.workspace.scaffold import init_workspace

    init_workspace(folder)
    logger.info(f"The workspace is ready. Its settings are in {folder / 'params.yaml'}. Next, run `dvc repro` there.")
