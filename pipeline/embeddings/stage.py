"""The embeddings stage: tables for the prepared tasks, under data/embeddings/STAGE/TASK."""

from pathlib import Path

from ..console import say
from ..data.settings import Source
from ..data.task_store import load_splits, prepared_tasks
from ..errors import UserError, suggestion
from ..stored import read_stored, write_stored
from ..trial.task import Task
from ..workspace import Workspace
from .build import Vectors, vector_builder
from .pretrained import VectorSource, open_source
from .settings import FASTTEXT, STAGES, EmbeddingSettings
from .store import load_table, save_table

_SOURCE = "source.json"


def embed(workspace: Workspace, stage: str, settings: EmbeddingSettings, source: Source) -> None:
    if stage not in STAGES:
        raise UserError(f"There is no stage for vectors named '{stage}'. {suggestion(stage, STAGES)}")
    if not (names := prepared_tasks(workspace.prepared)):
        raise UserError(f"{workspace.prepared} holds no tasks. Run `dvc repro preprocess` first.")
    tables = [stage]
    if stage == FASTTEXT:
        for name in sorted(set(settings.fasttext.tasks or ()) - set(names)):
            say(f"embeddings.fasttext.tasks names '{name}', which is not prepared, and so gets no vectors.")
        names = list(filter(settings.fasttext.serves, names))
        tables = list(settings.fasttext.tables) if names else []
    (workspace.embeddings / stage).mkdir(parents=True, exist_ok=True)  # DVC wants its output, even with no table in it
    tasks = [load_splits(workspace.prepared / name) for name in names]
    for table in tables:
        build = vector_builder(table, settings, source, workspace.root)
        for task in tasks:
            _store(table, build(task.train), task, staged_folder(workspace, table, task.name))


def staged_folder(workspace: Workspace, table: str, task: str) -> Path:
    """A table such as fasttext-50 is one of several that its stage makes, and has a folder named 50 among theirs."""
    stage, _, size = table.partition("-")
    return workspace.embeddings / stage / task / size


def reopen(folder: Path, root: Path) -> Vectors:
    """The whole table behind one of the stage's folders, in the workspace at `root`."""
    if not (folder / _SOURCE).exists():
        return Vectors(load_table(folder))
    source = read_stored(VectorSource, folder / _SOURCE)
    return Vectors(open_source(source, root), source)


def _store(name: str, vectors: Vectors, task: Task, folder: Path) -> None:
    """Of pretrained vectors only the task's own words are stored, beside the name of their source."""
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
