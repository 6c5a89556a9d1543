"""How a command in dvc.yaml learns which download, task or study it is for, and whether anything uses its stage.

DVC pastes `${item}` into the shell as it is, and no quotes around it would hold every name. So these commands have no
argument, and read the stage's own name, such as `sweep@my study`, from the environment.
"""

import os
import sys
from pathlib import Path

import typer

from mpsim.pipeline.core.text import printable
from mpsim.pipeline.workspace.paths import Workspace

app = typer.Typer()


@app.command()
def needs() -> None:
    """Note which stages the tasks and studies use (a stage of dvc repro)."""
    from mpsim.pipeline.sweep.needs import write_needs

    write_needs(Workspace.find())


def skip_if_unused() -> bool:
    """Whether the running stage is one that nothing uses. It then gets an empty output, in place of its command."""
    group, at, item = os.environ.get("DVC_STAGE", "").rpartition("@")
    if not at:
        return False
    from mpsim.pipeline.workspace.unused_stages import leave_empty, why_unused

    workspace, group = Workspace(Path.cwd()), group.rpartition(":")[2]  # from another folder: ../dvc.yaml:sweep@tables
    if reason := why_unused(workspace, group, item):
        print(printable(f"Nothing to do: {reason}."), file=sys.stderr)
        leave_empty(workspace, group, item)
    return bool(reason)


def stage_item() -> str:
    """What follows the @ in the name of the running stage."""
    _, at, item = os.environ.get("DVC_STAGE", "").rpartition("@")
    if not at:
        raise typer.BadParameter("it is missing. Only a `foreach` stage of dvc.yaml may leave it out.")
    return item


def stage_study() -> str:
    return f"sweeps/{stage_item()}.yaml"
