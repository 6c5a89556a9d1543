"""A built-in task without a workspace: the first three stages in one call."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.data.corpora.download import download
from mpsim.pipeline.data.corpora.spacy_model import model_folder, obtain_model
from mpsim.pipeline.data.settings import DownloadSource
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.data.task_files import prepare_task
from mpsim.pipeline.embeddings.build import TAGGED, build_embedding
from mpsim.pipeline.embeddings.settings import EmbeddingSettings

from .params import load_params
from .paths import Workspace


def builtin_task(name: str, tables: Sequence[str] = ("glove",), source: DownloadSource = "public") -> Task:
    declared = load_params(Workspace(PACKAGE_ROOT).params).known_tasks
    tasks = {task: settings for task, settings in declared.items() if Path(settings.folder).name in CORPORA}
    if name not in tasks:
        raise UserError(f"There is no built-in task '{name}'. {suggestion(name, tasks)}")
    corpus = Path(tasks[name].folder).name
    with tempfile.TemporaryDirectory() as raw:
        download(corpus, source, Path(raw))
        tagger = model_folder(obtain_model(source)) if TAGGED.intersection(tables) else None
        task = prepare_task(name, tasks[name], Path(raw) / corpus, tagger)
    settings = EmbeddingSettings()
    return task.with_tables({table: build_embedding(table, task.train, settings, source).table for table in tables})
