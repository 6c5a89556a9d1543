"""Read what the download, preprocess and embeddings stages left in a workspace."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.data.corpora.download import downloaded_model
from mpsim.pipeline.data.corpora.spacy_model import SpacyModel
from mpsim.pipeline.data.task import Embedding, Task, load_splits, prepared_tasks
from mpsim.pipeline.embeddings.build import FullEmbedding, build_encoder
from mpsim.pipeline.embeddings.settings import ENCODERS, EmbeddingSettings
from mpsim.pipeline.embeddings.table import LazyTables, load_table

from .params import load_params
from .paths import Workspace
from .preparation import check_table
from .stages import reopen, stage_of, staged_folder

# All tasks get the same one, so it reaches a worker once.
_shared_encoder = lru_cache(maxsize=len(ENCODERS))(build_encoder)


def load_task(workspace: Workspace, name: str) -> Task:
    """The task with its tables. Each is read on first use, and cut down to the task's own words or tags."""
    if name not in (ready := prepared_tasks(workspace.prepared)):
        other = f" Or was another task meant? {suggestion(name, ready)}" if ready else ""
        raise UserError(
            f"Task '{name}' is not prepared. Declare it in params.yaml, and run `dvc repro preprocess`.{other}"
        )
    task, settings = load_splits(workspace.prepared / name), _settings(workspace)

    def read(table: str) -> Embedding:
        if table in ENCODERS:
            return _shared_encoder(settings.encoders[table], workspace.root).table
        return load_table(_table_folder(workspace, name, table, settings)).restricted_to(task.sentences())

    whole_tables = LazyTables(settings.names, lambda table: load_vectors(workspace, name, table).table)
    return replace(task, tables=LazyTables(settings.names, read), whole_tables=whole_tables)


def load_vectors(workspace: Workspace, task: str, table: str) -> FullEmbedding:
    """One of a task's tables in full, as a saved model needs it for words that the task lacks."""
    settings = _settings(workspace)
    if table in ENCODERS:
        return _shared_encoder(settings.encoders[table], workspace.root)
    return reopen(_table_folder(workspace, task, table, settings), workspace.root)


def load_tagger(workspace: Workspace) -> SpacyModel:
    """The model that tagged the workspace's tasks."""
    return downloaded_model(workspace.raw)


def _settings(workspace: Workspace) -> EmbeddingSettings:
    return load_params(workspace.params).embeddings if workspace.params.exists() else EmbeddingSettings()


def _table_folder(workspace: Workspace, task: str, table: str, settings: EmbeddingSettings) -> Path:
    check_table(workspace, task, table, settings)
    folder = staged_folder(workspace, table, task)
    if not folder.is_dir():
        raise UserError(f"Task '{task}' has no {table} vectors yet ({folder}). Run `mpsim embed {stage_of(table)}`.")
    return folder
