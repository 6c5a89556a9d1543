"""`mpsim demo` and `mpsim init`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the demo's workspace goes.")] = Path("demo"),
) -> None:
    """Run the whole pipeline on a bundled sample."""
    from ..scaffold import run_demo

    run_demo(folder)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, or a workspace to update.")],
) -> None:
    """Make a workspace for `dvc repro`. Run it again after upgrading mpsim."""
    from ..console import say
    from ..scaffold import create_workspace

    create_workspace(folder)
    say(f"The workspace is ready. Its settings are in {folder / 'params.yaml'}. Next, run `dvc repro` there.")
