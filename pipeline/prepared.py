"""Read what the download, preprocess and embeddings stages left in a workspace."""

from pathlib import Path

from .data.download import downloaded_model
from .data.spacy_model import SpacyModel
from .data.task_store import load_splits, prepared_tasks
from .embeddings.build import Vectors
from .embeddings.settings import TABLES
from .embeddings.stage import reopen
from .embeddings.store import load_table
from .errors import UserError, suggestion
from .trial.task import Task
from .workspace import Workspace


def load_task(workspace: Workspace, name: str) -> Task:
    """The task with all its tables, each cut down to the task's own words or tags."""
    if name not in (ready := prepared_tasks(workspace.prepared)):
        other = f" Or was another task meant? {suggestion(name, ready)}" if ready else ""
        raise UserError(f"Task '{name}' is not prepared. Declare it in params.yaml, and run `dvc repro`.{other}")
    task = load_splits(workspace.prepared / name)
    return task.with_tables({table: load_table(_table_folder(workspace, name, table)) for table in TABLES})


def load_vectors(workspace: Workspace, task: str, table: str) -> Vectors:
    """One of a task's tables in full, as a saved model needs it for words that the task lacks."""
    return reopen(_table_folder(workspace, task, table), workspace.root)


def load_tagger(workspace: Workspace) -> SpacyModel:
    """The model that tagged the workspace's tasks."""
    return downloaded_model(workspace.raw)


def _table_folder(workspace: Workspace, task: str, table: str) -> Path:
    folder = workspace.embeddings / table / task
    if not folder.is_dir():
        raise UserError(f"Task '{task}' has no {table} vectors yet ({folder}). Run `dvc repro` to make them.")
    return folder
