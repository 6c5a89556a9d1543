"""The commands behind the first three stages of dvc.yaml."""

import importlib
import sys
from typing import Annotated

import typer

from .dvc_stage import stage_item

app = typer.Typer()


@app.command()
def download(
    name: Annotated[
        str,
        typer.Argument(
            default_factory=stage_item, show_default=False, help="sick, msrvid, msrp, sts, stsb, ppdb or spacy."
        ),
    ],
) -> None:
    """Fetch a corpus or the spaCy model (a stage of dvc repro)."""
    from mpsim.pipeline.data.corpora.download import download
    from mpsim.pipeline.workspace.params import load_params
    from mpsim.pipeline.workspace.paths import Workspace

    if name == "spacy":
        _keep_torch_from_spacy()
    workspace = Workspace.find()
    download(name, load_params(workspace.params).download.source, workspace.raw)


@app.command()
def preprocess(
    task: Annotated[str, typer.Argument(default_factory=stage_item, show_default=False, help="A task of params.yaml.")],
) -> None:
    """Read, tokenise, tag and parse a task's pairs (a stage of dvc repro)."""
    from mpsim.pipeline.workspace.params import load_params
    from mpsim.pipeline.workspace.paths import Workspace
    from mpsim.pipeline.workspace.stages import preprocess

    _keep_torch_from_spacy()
    workspace = Workspace.find()
    preprocess(workspace, task, load_params(workspace.params).tasks)


@app.command()
def embed(table: Annotated[str, typer.Argument(help="glove, paragram, pos, learned or fasttext.")]) -> None:
    """Make one kind of vectors for the prepared tasks (a stage of dvc repro)."""
    from mpsim.pipeline.workspace.params import load_params
    from mpsim.pipeline.workspace.paths import Workspace
    from mpsim.pipeline.workspace.stages import embed

    _keep_torch_from_spacy()
    workspace = Workspace.find()
    params = load_params(workspace.params)
    embed(workspace, table, params.embeddings, params.download.source)


def _keep_torch_from_spacy() -> None:
    """spaCy's thinc imports torch if it can, which triples its start-up time. These stages have no use for it."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("thinc")
        finally:
            del sys.modules["torch"]
