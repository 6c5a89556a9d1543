"""The commands behind the first three stages of dvc.yaml, and how a `foreach` stage learns which item it is for.

DVC pastes `${item}` into the shell as it is, and no quotes around it would hold every name. So the commands of such
stages have no argument, and read the stage's own name, such as `sweep@my study`, from the environment.
"""

import logging
import os
from typing import Annotated

import typer

logger = logging.getLogger(__name__)

app = typer.Typer()


def stage_item() -> str:
    """What follows the @ in the name of the running stage."""
    item = _item()
    if item is None:
        raise typer.BadParameter("it is missing. Only a `foreach` stage of dvc.yaml may leave it out.")
    return item


def _item() -> str | None:
    _, at, item = os.environ.get("DVC_STAGE", "").rpartition("@")
    return item if at else None


def stage_study() -> str:
    """The file of the running stage's study. If params.yaml has none of its tasks, the stage ends here."""
    study = stage_item()
    from mpsim.pipeline.sweep.stages import lacks_its_tasks, write_manifest_without_trials
    from mpsim.pipeline.upgrade.workspaces import open_workspace
    from mpsim.pipeline.workspace.params import load_params

    workspace = open_workspace()
    if lacks_its_tasks(workspace, load_params(workspace.params), study):
        write_manifest_without_trials(workspace, study)
        logger.info(f"Nothing to do: params.yaml has none of the tasks of {study}. You can take it out of `studies`.")
        raise typer.Exit
    return os.path.relpath(workspace.study_file(study))


@app.command()
def download(
    name: Annotated[
        str | None, typer.Argument(help="A corpus, such as sick, or spacy. By default, all that params.yaml uses.")
    ] = None,
) -> None:
    """Fetch corpora and the spaCy model (a stage of dvc repro)."""
    from mpsim.pipeline.sweep.stages import download_used
    from mpsim.pipeline.upgrade.workspaces import continue_old_stage, open_workspace
    from mpsim.pipeline.workspace.params import load_params
    from mpsim.pipeline.workspace.preparation import fetch

    workspace = open_workspace()
    params = load_params(workspace.params)
    name = name or _item()
    if continue_old_stage(workspace) or name is None:
        download_used(workspace, params)
    else:
        fetch(workspace, name, params)


@app.command()
def preprocess(
    task: Annotated[str, typer.Argument(default_factory=stage_item, show_default=False, help="A task of params.yaml.")],
) -> None:
    """Read, tokenise, tag and parse a task's pairs (a stage of dvc repro)."""
    from mpsim.pipeline.upgrade.workspaces import open_workspace
    from mpsim.pipeline.workspace.params import load_params
    from mpsim.pipeline.workspace.preparation import preprocess

    workspace = open_workspace()
    preprocess(workspace, task, load_params(workspace.params))


@app.command()
def embed(
    table: Annotated[
        str | None,
        typer.Argument(help="glove, paragram, pos, learned or fasttext. By default, what the listed studies lack."),
    ] = None,
) -> None:
    """Make embeddings for the prepared tasks (a stage of dvc repro)."""
    from mpsim.pipeline.sweep.stages import embed_used
    from mpsim.pipeline.upgrade.workspaces import continue_old_stage, open_workspace
    from mpsim.pipeline.workspace.params import load_params
    from mpsim.pipeline.workspace.preparation import embed

    workspace = open_workspace()
    params = load_params(workspace.params)
    if continue_old_stage(workspace) or table is None:
        embed_used(workspace, params)
    else:
        embed(workspace, table, params)


@app.command(hidden=True)
def needs() -> None:
    """The first stage of an earlier release's dvc.yaml, which DVC has read before the workspace is upgraded."""
    from mpsim.pipeline.upgrade.workspaces import continue_old_stage, open_workspace

    continue_old_stage(open_workspace())
