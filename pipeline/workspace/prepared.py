"""Load a prepared task and its embeddings from a workspace."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.data.task import Embedding, Tables, Task, load_splits, prepared_tasks
from mpsim.pipeline.embeddings.build import FullEmbedding, build_encoder, load_in_full
from mpsim.pipeline.embeddings.settings import ENCODERS, EmbeddingSettings, stage_of
from mpsim.pipeline.embeddings.table import load_table

from .params import Params, load_params
from .paths import Workspace

# All tasks get the same object, so an encoder is sent to a worker once.
_shared_encoder = lru_cache(maxsize=len(ENCODERS))(build_encoder)


class LazyTables(Mapping[str, Embedding]):
    """Embeddings that are read on first use. Pickled, it is a plain dict of those that were read."""

    def __init__(self, names: Sequence[str], read: Callable[[str], Embedding]) -> None:
        self._names, self._read = names, read
        self._kept: dict[str, Embedding] = {}

    def __getitem__(self, name: str) -> Embedding:
        if name not in self:
            raise KeyError(name)
        if name not in self._kept:
            self._kept[name] = self._read(name)
        return self._kept[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __reduce__(self) -> tuple[type, tuple[Tables]]:
        return dict, (self._kept,)


def load_task(workspace: Workspace, name: str) -> Task:
    """Load a prepared task. Each of its embeddings is read on first use, and cut down to the task's words or tags."""
    ready = prepared_tasks(workspace.prepared)
    if name not in ready:
        other = f" Or was another task meant? {suggestion(name, ready)}" if ready else ""
        raise UserError(
            f"Task '{name}' is not prepared. Declare it in params.yaml, and run `dvc repro preprocess`.{other}"
        )
    task, params = load_splits(workspace.prepared / name), _params(workspace)
    settings = params.embeddings

    def whole(table: str) -> Embedding:
        return _in_full(workspace, name, table, settings).table

    def cut_down(table: str) -> Embedding:
        if table in ENCODERS:
            return whole(table)
        return load_table(_table_folder(workspace, name, table, settings)).restricted_to(task.sentences())

    tables, whole_tables = LazyTables(settings.names, cut_down), LazyTables(settings.names, whole)
    return replace(task, tables=tables, whole_tables=whole_tables, adapts=params.adapts(name))


def load_vectors(workspace: Workspace, task: str, table: str) -> FullEmbedding:
    """Load one of a task's embeddings in full, as a saved model needs it for words that the task lacks."""
    return _in_full(workspace, task, table, _params(workspace).embeddings)


def check_table(workspace: Workspace, task: str, table: str, settings: EmbeddingSettings) -> None:
    """Refuse embeddings that params.yaml does not give this task."""
    settings.check_name(table)
    if table not in (*settings.stored_tables(task), *ENCODERS):
        raise UserError(
            f"Task '{task}' has no {table} vectors. Add it to embeddings.fasttext.tasks in {workspace.params}."
        )


def _params(workspace: Workspace) -> Params:
    return load_params(workspace.params) if workspace.params.exists() else Params()


def _in_full(workspace: Workspace, task: str, table: str, settings: EmbeddingSettings) -> FullEmbedding:
    if table in ENCODERS:
        return _shared_encoder(settings.encoders[table], workspace.root)
    return load_in_full(_table_folder(workspace, task, table, settings), workspace.root)


def _table_folder(workspace: Workspace, task: str, table: str, settings: EmbeddingSettings) -> Path:
    check_table(workspace, task, table, settings)
    folder = workspace.table_folder(task, table)
    if not folder.is_dir():
        raise UserError(f"Task '{task}' has no {table} vectors yet ({folder}). Run `mpsim embed {stage_of(table)}`.")
    return folder
