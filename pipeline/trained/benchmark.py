"""Run the benchmark of `model.benchmark` on a built-in task."""

import json
import logging
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mpsim.model import benchmark
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.data.corpora.catalogue import CORPORA, DownloadSource
from mpsim.pipeline.data.corpora.download import download
from mpsim.pipeline.data.corpora.spacy_model import model_folder, obtain_model
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.data.task_files import prepare_task
from mpsim.pipeline.embeddings.build import TAGGED, build_embedding
from mpsim.pipeline.embeddings.settings import EmbeddingSettings
from mpsim.pipeline.systems.inputs import Inputs
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.systems.word_network import encode
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace

logger = logging.getLogger(__name__)


def builtin_task(name: str, tables: Sequence[str], source: DownloadSource = "public") -> Task:
    """A shipped task with these tables, downloaded and prepared without a workspace."""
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


def workload_of(name: str, source: DownloadSource) -> benchmark.Workload:
    """A task's pairs and the shipped MP-CNN. No workspace has a say, so that figures compare between machines."""
    spec = find_system("mpcnn")
    system = spec.build(load_params(Workspace(PACKAGE_ROOT).params).settings(spec, name))
    architecture = system.settings.mpcnn
    task = builtin_task(name, architecture.inputs, source)
    inputs = Inputs(architecture.inputs, architecture.lowercase)
    pairs, vocabularies = encode(task.train, task.tables, inputs, Runtime())
    return benchmark.Workload(
        pairs, [each.vectors for each in vocabularies], task.train.gold, task.target, architecture
    )


def bench(name: str, source: DownloadSource, options: Sequence[str]) -> dict[str, Any]:
    """Run `python -m mpsim.model.benchmark` with these options on a task, and return its figures.

    In a process of its own, its peak memory leaves out the tagger and the full vectors.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "workload.npz"
        workload_of(name, source).save(path)
        logger.info(f"Measuring {name} with {' '.join(options)}.")
        command = [sys.executable, "-P", "-m", "mpsim.model.benchmark", str(path), *options]
        done = subprocess.run(command, stdout=subprocess.PIPE)
    if done.returncode:
        raise UserError(f"The benchmark ended with status {done.returncode}. Check that it has enough memory.")
    return dict(json.loads(done.stdout))
