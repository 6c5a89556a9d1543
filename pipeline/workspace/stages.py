"""The preprocess and embeddings stages, which fill data/prepared/TASK and data/embeddings/STAGE/TASK."""

import importlib
import logging
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mpsim.model.files import replacing
from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.files import file_digest
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.data.corpora.download import corpus_info, downloaded_model
from mpsim.pipeline.data.corpora.spacy_model import model_folder
from mpsim.pipeline.data.settings import PLAIN_NAME, DownloadSource, TaskSettings
from mpsim.pipeline.data.task import Task, load_splits, prepared_tasks, save_splits, task_file
from mpsim.pipeline.data.task_files import prepare_task
from mpsim.pipeline.embeddings.build import FullEmbedding, embedding_builder
from mpsim.pipeline.embeddings.pretrained import VectorSource, open_source
from mpsim.pipeline.embeddings.settings import FASTTEXT, STAGES, EmbeddingSettings
from mpsim.pipeline.embeddings.table import EmbeddingTable, load_table, save_table

from .inputs import table_inputs, task_inputs
from .paths import Workspace

if TYPE_CHECKING:  # it imports the systems, whose edits must not rerun these stages
    from .params import Params

logger = logging.getLogger(__name__)

_SOURCE = "source.json"


def preprocess(workspace: Workspace, name: str, tasks: Mapping[str, TaskSettings]) -> None:
    if name not in tasks:
        raise UserError(f"{workspace.params} declares no task '{name}'. {suggestion(name, tasks)}")
    if not PLAIN_NAME.fullmatch(name):
        raise UserError(f"{workspace.params}: rename the task '{name}', using only letters, digits, - and _.")
    folder, tagger = workspace.resolve(tasks[name].folder), downloaded_model(workspace.raw)
    corpus = corpus_info(folder) if folder.parent == workspace.raw and folder.name in CORPORA else None
    downloads = ({folder.name: corpus.source} if corpus else {}) | {"spacy": tagger.source}
    record = task_inputs(workspace, name, tasks[name]).record(downloads)
    task = prepare_task(name, tasks[name], folder, model_folder(tagger))
    with replacing(out := workspace.prepared / name) as scratch:
        save_splits(task, scratch)
        record.write(scratch)
        # Said here too, since tables that an earlier release made can't tell.
        if task_file(out).exists() and file_digest(task_file(out)) != file_digest(task_file(scratch)):
            logger.warning(
                f"{name} has changed, so its vectors are out of date. Run `mpsim embed TABLE` for each, or `dvc repro`."
            )
    sizes = ", ".join(f"{len(pairs):,} {split}" for split, pairs in task.splits.items())
    tracks = f", in the tracks {', '.join(task.tracks)}" if task.tracks else ""
    logger.info(f"{name}: {sizes} pairs{tracks}; {kind_of(task.target)}. From {task.source}.")


def embed(workspace: Workspace, stage: str, params: "Params") -> None:
    """Make the stage's tables for the prepared tasks. An optional task only has those renewed that a study gave it."""
    settings, source = params.embeddings, params.download.source
    if stage not in STAGES:
        raise UserError(f"There is no stage for vectors named '{stage}'. {suggestion(stage, STAGES)}")
    if not (names := prepared_tasks(workspace.prepared)):
        raise UserError(f"{workspace.prepared} holds no tasks. Run `dvc repro preprocess` first.")
    optional = params.known_tasks.keys() - params.tasks.keys()
    names = [name for name in names if name not in optional or (workspace.embeddings / stage / name).exists()]
    tables = [stage]
    if stage == FASTTEXT:
        for name in sorted(set(settings.fasttext.tasks or ()) - set(names)):
            logger.info(f"embeddings.fasttext.tasks names '{name}', which is not prepared, and so gets no vectors.")
        names = list(filter(settings.fasttext.serves, names))
        tables = list(settings.fasttext.tables) if names else []
    (workspace.embeddings / stage).mkdir(parents=True, exist_ok=True)  # DVC wants its output, even with no table in it
    for table in tables:
        embed_table(workspace, table, names, settings, source)


def embed_table(
    workspace: Workspace, table: str, tasks: Sequence[str], settings: EmbeddingSettings, source: DownloadSource
) -> None:
    """Make one table for these prepared tasks."""
    records = {name: table_inputs(workspace, stage_of(table), name, settings, source).record() for name in tasks}
    build = embedding_builder(table, settings, source, workspace.root)
    for name in tasks:
        task = load_splits(workspace.prepared / name)
        with replacing(staged_folder(workspace, table, name)) as scratch:
            _store(table, build(task.train), task, scratch)
            records[name].write(scratch)


def keep_torch_from_spacy() -> None:
    """spaCy's thinc imports torch if it can, which triples its start-up time. These stages have no use for it."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("thinc")
        finally:
            del sys.modules["torch"]


def stage_of(table: str) -> str:
    return table.partition("-")[0]


def staged_folder(workspace: Workspace, table: str, task: str) -> Path:
    """A table such as fasttext-50 is one of several that its stage makes, and has a folder named 50 among theirs."""
    stage, _, size = table.partition("-")
    return workspace.embeddings / stage / task / size


def reopen(folder: Path, root: Path) -> FullEmbedding:
    """The whole table behind one of the stage's folders, in the workspace at `root`."""
    if not (folder / _SOURCE).exists():
        return FullEmbedding(load_table(folder))
    source = read_stored(VectorSource, folder / _SOURCE, "Make the table again with `mpsim embed TABLE`.")
    return FullEmbedding(open_source(source, root), source)


def _store(name: str, vectors: FullEmbedding, task: Task, folder: Path) -> None:
    """Of pretrained vectors only the task's own words are stored, beside the name of their source."""
    table = vectors.table
    assert isinstance(table, EmbeddingTable)  # an encoder has no stage
    keys = table.keys_of(task.sentences())
    if vectors.source:
        save_table(table.subset(keys), folder)
        write_stored(vectors.source, folder / _SOURCE)
    else:
        save_table(table, folder)
    known = table.count_known(keys)
    logger.info(f"{name} for {task.name}: {known:,} of {len(keys):,} {table.keyed_by}s, {table.dim}-d. {table.source}")
