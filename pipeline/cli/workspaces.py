"""`mpsim demo`, `mpsim init` and `mpsim repro`."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from mpsim.pipeline.core.text import command
from mpsim.pipeline.workspace.paths import Workspace

logger = logging.getLogger(__name__)

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the demo's workspace goes.")] = Path("demo"),
) -> None:
    """Run the whole pipeline on a bundled sample."""
    from mpsim.pipeline.workspace.repro import reproduce

    workspace = _init(folder, demo=True)
    reproduce(workspace, "sweep", stdout=sys.stderr)
    reproduce(workspace, "--force", "--single-item", "report")  # forced, so that a second demo shows the tables too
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
    params = folder / "params.yaml"
    is_new = not params.exists()
    _init(folder)
    logger.info(f"The workspace is ready. Its settings are in {params}.")
    if is_new:
        logger.info(
            "Next, run there:\n"
            "  one score, in minutes   mpsim sweep tables --task msrvid --variant full --seeds 1\n"
            "  every listed study      dvc repro"
        )


@app.command(context_settings={"ignore_unknown_options": True})
def repro(
    arguments: Annotated[list[str] | None, typer.Argument(help="The targets and flags of `dvc repro`.")] = None,
) -> None:
    """Run `dvc repro` in the workspace's root, after clearing the lock of a DVC that was killed."""
    from mpsim.pipeline.upgrade.workspaces import open_workspace
    from mpsim.pipeline.workspace.repro import reproduce

    reproduce(open_workspace(), *arguments or ())


def _init(folder: Path, *, demo: bool = False) -> Workspace:
    from mpsim.pipeline.upgrade.workspaces import upgrade_workspace
    from mpsim.pipeline.workspace.scaffold import init_workspace

    upgrade_workspace(Workspace(folder.resolve()), trust_stamp=False)  # files may have been put back by hand
    return init_workspace(folder, demo=demo)
