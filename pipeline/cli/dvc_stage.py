"""How a command in dvc.yaml learns which download, task or study it is for.

DVC pastes `${item}` into the shell as it is, and no quotes around it would hold every name. So these commands have no
argument, and read the stage's own name, such as `sweep@my study`, from the environment.
"""

import os

import typer


def stage_item() -> str:
    """What follows the @ in the name of the running stage."""
    _, at, item = os.environ.get("DVC_STAGE", "").rpartition("@")
    if not at:
        raise typer.BadParameter("it is missing. Only a `foreach` stage of dvc.yaml may leave it out.")
    return item


def stage_study() -> str:
    return f"sweeps/{stage_item()}.yaml"
