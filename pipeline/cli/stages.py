"""The commands behind the first three stages of dvc.yaml."""

from typing import Annotated

import typer

from .dvc_stage import stage_item

app = typer.Typer()


@app.command()
def download(
    name: Annotated[
        str,
        typer.Argument(default_factory=stage_item, show_default=False, help="A corpus, such as sick, or spacy."),
    ],
) -> None:
    """Fetch a corpus or the spaCy model (a stage of dvc repro)."""
    from mpsim.pipeline.data.corpora.download import download
    from mpsim.pipeline.workspace.params import load_params
    from mpsim.pipeline.workspace.paths import Workspace
    from mpsim.pipeline.workspace.stages import keep_torch_from_spacy

    if name == "spacy":
        keep_torch_from_spacy()
    workspace = Workspace.find()
    download(name, load_params(workspace.params).download.source, workspace.raw)


@app.command()
def preprocess(
    task: Annotated[str, typer.Argument(default_factory=stage_item, show_default=False, help="A task of params.yaml.")],
) -> None:
    """Read, tokenise, tag and parse a task's pairs (a stage of dvc repro)."""
    from mpsim.pipeline.workspace.params import load_params
    from mpsim.pipeline.workspace.paths import Workspace
    from mpsim.pipeline.workspace.stages import keep_torch_from_spacy, preprocess

    keep_torch_from_spacy()
    workspace = Workspace.find()
    preprocess(workspace, task, load_params(workspace.params).known_tasks)


@app.command()
def embed(table: Annotated[str, typer.Argument(help="glove, paragram, pos, learned or fasttext.")]) -> None:
    """Make one kind of vectors for the prepared tasks (a stage of dvc repro)."""
    from mpsim.pipeline.workspace.params import load_params
    from mpsim.pipeline.workspace.paths import Workspace
    from mpsim.pipeline.workspace.stages import embed, keep_torch_from_spacy

    keep_torch_from_spacy()
    workspace = Workspace.find()
    embed(workspace, table, load_params(workspace.params))
