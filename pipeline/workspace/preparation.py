"""Download corpora, preprocess tasks and make their embeddings. DVC's stages and sweeps share these three steps."""

import importlib
import logging
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from mpsim.model.files import replacing
from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.data.corpora.download import corpus_info, corpus_title, download, downloaded_model
from mpsim.pipeline.data.corpora.spacy_model import model_folder
from mpsim.pipeline.data.settings import PLAIN_NAME
from mpsim.pipeline.data.task import load_splits, prepared_tasks, save_splits, task_file
from mpsim.pipeline.data.task_files import prepare_task, read_task, source_files
from mpsim.pipeline.embeddings.build import embedding_builder, save_for_task
from mpsim.pipeline.embeddings.settings import FASTTEXT, STAGES, stage_of

from .inputs import Reads, download_inputs, refuse_stale, table_inputs, task_inputs
from .params import Params
from .paths import Workspace

logger = logging.getLogger(__name__)

TAGGER = "spacy"  # the download that every task needs


class Preparation:
    """The downloads, tasks and tables that some trials read and the workspace lacks. Making one writes nothing.

    Stale data is refused and never replaced, since exporting or repeating a recorded trial takes the data as it was.
    """

    def __init__(self, workspace: Workspace, params: Params, reads: Reads) -> None:
        refuse_stale(workspace, params, reads)
        self._workspace, self._params = workspace, params
        self.tasks = [task for task in reads if not task_file(workspace.prepared / task).exists()]
        self.downloads = _missing_downloads(workspace, params, self.tasks)
        self.tables: dict[str, list[str]] = {}  # each with the tasks that lack it
        for task, tables in reads.items():
            for table in params.embeddings.stored_tables(task, among=tables):
                if task in self.tasks or not workspace.table_folder(task, table).is_dir():
                    self.tables.setdefault(table, []).append(task)

    def __bool__(self) -> bool:
        return bool(self.tasks or self.tables)

    def __str__(self) -> str:
        steps = [("download", self.downloads), ("preprocess", self.tasks)]
        steps += [(f"embed {table} for", tasks) for table, tasks in self.tables.items()]
        return "; ".join(f"{step} {', '.join(names)}" for step, names in steps if names)

    def lacks(self, task: str, tables: Iterable[str]) -> bool:
        """Whether the task, or any of these tables of it, is still to be prepared."""
        return task in self.tasks or any(task in self.tables.get(table, ()) for table in tables)

    def check(self) -> None:
        """Refuse the user's own files if they are absent or unreadable, before any download."""
        workspace, params = self._workspace, self._params
        for task in self.tasks:
            corpus = _missing_corpus(workspace, params, task)
            if corpus:
                corpus_title(corpus, params.download.source)  # refuses one that the sample lacks
            elif self.downloads:  # otherwise, preprocessing reads them first anyway
                declared = params.known_tasks[task]
                read_task(task, declared, workspace.resolve(declared.folder))
        for table, tasks in self.tables.items():
            for file in table_inputs(workspace, params, tasks[0], table).files.values():
                if not (file.exists() or file.is_relative_to(workspace.prepared)):
                    raise UserError(
                        f"{file} is missing, and {table} is made from it. Correct `embeddings` in params.yaml."
                    )

    def run(self) -> None:
        if not self:
            return
        self.check()
        logger.info(f"Preparing first: {self}.")
        for name in self.downloads:  # all of them first, since this is what fails without a connection
            fetch(self._workspace, name, self._params)
        for task in self.tasks:
            preprocess(self._workspace, task, self._params)
        for table, tasks in self.tables.items():
            _make_table(self._workspace, table, tasks, self._params)


def fetch(workspace: Workspace, name: str, params: Params) -> None:
    """Fill data/raw/NAME with a corpus, or with the description of the spaCy model."""
    if name == TAGGER:
        _keep_torch_from_spacy()
    download(name, params.download.source, workspace.raw)
    download_inputs(params).record().write(workspace.raw / name)


def preprocess(workspace: Workspace, name: str, params: Params) -> None:
    """Fill data/prepared/NAME with a task's tokenised, tagged and parsed pairs. It first downloads what they need."""
    if name not in params.known_tasks:
        raise UserError(f"{workspace.params} declares no task '{name}'. {suggestion(name, params.known_tasks)}")
    if not PLAIN_NAME.fullmatch(name):
        raise UserError(f"{workspace.params}: rename the task '{name}', using only letters, digits, - and _.")
    _keep_torch_from_spacy()
    for missing in _missing_downloads(workspace, params, [name]):
        fetch(workspace, missing, params)

    declared, record = params.known_tasks[name], task_inputs(workspace, params, name).record()
    tagger = model_folder(downloaded_model(workspace.raw))
    task = prepare_task(name, declared, workspace.resolve(declared.folder), tagger)
    with replacing(workspace.prepared / name) as scratch:
        save_splits(task, scratch)
        record.write(scratch)

    sizes = ", ".join(f"{len(pairs):,} {split}" for split, pairs in task.splits.items())
    tracks = f", in the tracks {', '.join(task.tracks)}" if task.tracks else ""
    logger.info(f"{name}: {sizes} pairs{tracks}; {kind_of(task.target)}. From {task.source}.")


def embed(workspace: Workspace, stage: str, params: Params, *, keep_current: bool = False) -> None:
    """Fill data/embeddings/STAGE for the prepared tasks. With `keep_current`, tables that need no remaking stay.

    An optional task gets only the tables that a study has given it before.
    """
    if stage not in STAGES:
        raise UserError(f"There are no embeddings named '{stage}'. {suggestion(stage, STAGES)}")
    tasks = prepared_tasks(workspace.prepared)
    if not tasks:
        raise UserError(f"{workspace.prepared} holds no tasks. Run `dvc repro preprocess` first.")
    optional = params.known_tasks.keys() - params.tasks.keys()
    tasks = [task for task in tasks if task not in optional or (workspace.embeddings / stage / task).exists()]
    if stage == FASTTEXT:
        for task in sorted(set(params.embeddings.fasttext.tasks or ()) - set(tasks)):
            logger.info(f"embeddings.fasttext.tasks names '{task}', which is not prepared, and so gets no vectors.")

    to_make: dict[str, list[str]] = {}
    for task in tasks:
        for table in params.embeddings.stored_tables(task):
            if stage_of(table) != stage:
                continue
            inputs = table_inputs(workspace, params, task, table)
            if not keep_current or inputs.would_remake(workspace.table_folder(task, table)):
                to_make.setdefault(table, []).append(task)
    for table, its_tasks in to_make.items():
        _make_table(workspace, table, its_tasks, params)


def corpus_at(workspace: Workspace, path: str) -> str | None:
    """The corpus in whose folder under data/raw a path of params.yaml lies, if any."""
    place = workspace.resolve(path)
    return next((name for name in CORPORA if place.is_relative_to(workspace.raw / name)), None)


def _make_table(workspace: Workspace, table: str, tasks: Sequence[str], params: Params) -> None:
    _keep_torch_from_spacy()
    records = {task: table_inputs(workspace, params, task, table).record() for task in tasks}
    build = embedding_builder(table, params.embeddings, params.download.source, workspace.root)
    for name, record in records.items():
        task = load_splits(workspace.prepared / name)
        with replacing(workspace.table_folder(name, table)) as scratch:
            save_for_task(table, build(task.train), task, scratch)
            record.write(scratch)


def _missing_downloads(workspace: Workspace, params: Params, tasks: Sequence[str]) -> list[str]:
    corpora = dict.fromkeys(_missing_corpus(workspace, params, task) for task in tasks)
    missing = [name for name in corpora if name]
    if tasks and not _has_tagger(workspace.raw, params):
        missing.append(TAGGER)
    return missing


def _missing_corpus(workspace: Workspace, params: Params, task: str) -> str | None:
    declared = params.known_tasks[task]
    corpus = corpus_at(workspace, declared.folder)
    if corpus is None:
        return None
    info = corpus_info(workspace.raw / corpus)
    if info:
        return corpus if info.source != params.download.source else None
    # Files that the user has put in its place stay.
    files = source_files(declared, workspace.resolve(declared.folder)).values()
    return None if all(file.exists() for file in files) else corpus


def _has_tagger(raw: Path, params: Params) -> bool:
    try:
        return downloaded_model(raw).source == params.download.source
    except UserError:
        return False


def _keep_torch_from_spacy() -> None:
    """Import spaCy's thinc without torch, which it would import if it could. That triples its start-up time."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("thinc")
        finally:
            del sys.modules["torch"]
