"""The embeddings stage: one table for every prepared task, under data/embeddings/TABLE/TASK."""

from pathlib import Path

from ..console import say
from ..data.settings import Source
from ..data.task_store import load_splits, prepared_tasks
from ..errors import UserError
from ..stored import read_stored, write_stored
from ..workspace import Workspace
from .build import Vectors, vector_builder
from .pretrained import VectorSource, open_source
from .settings import EmbeddingSettings
from .store import load_table, save_table

_SOURCE = "source.json"


def embed(workspace: Workspace, name: str, settings: EmbeddingSettings, source: Source) -> None:
    """Of pretrained vectors only the task's own words are stored, beside the name of their source."""
    if not (tasks := prepared_tasks(workspace.prepared)):
        raise UserError(f"{workspace.prepared} holds no tasks. Run `dvc repro preprocess` first.")
    build = vector_builder(name, settings, source, workspace.root)
    for task in (load_splits(workspace.prepared / task) for task in tasks):
        folder = workspace.embeddings / name / task.name
        vectors = build(task.train)
        table = vectors.table
        keys = task.keys(table)
        if vectors.source:
            save_table(table.subset(keys), folder)
            write_stored(vectors.source, folder / _SOURCE)
        else:
            save_table(table, folder)
            (folder / _SOURCE).unlink(missing_ok=True)
        known = sum(table.row(key) is not None for key in keys)
        say(f"{name} for {task.name}: {known:,} of {len(keys):,} {table.keyed_by}s, {table.dim}-d. {table.source}")


def reopen(folder: Path, root: Path) -> Vectors:
    """The whole table behind one of the stage's folders, in the workspace at `root`."""
    if not (folder / _SOURCE).exists():
        return Vectors(load_table(folder))
    source = read_stored(VectorSource, folder / _SOURCE)
    return Vectors(open_source(source, root), source)
