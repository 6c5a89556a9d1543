"""Download, preprocess and embed just what some trials read and the workspace lacks, as `dvc repro` would."""

import logging
from collections import defaultdict

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.data.corpora.download import corpus_info, corpus_title, download, downloaded_model
from mpsim.pipeline.data.task_files import read_task, source_files
from mpsim.pipeline.embeddings.settings import EmbeddingSettings

from .inputs import table_inputs
from .params import Params
from .paths import Workspace
from .stages import embed_table, keep_torch_from_spacy, preprocess, stage_of
from .staleness import Reads, pending, refuse_stale

logger = logging.getLogger(__name__)

_TAGGER = "spacy"


class Preparation:
    """The missing `downloads`, `tasks` and `tables`, each table with its tasks. Making one writes nothing.

    Stale data is refused, and never replaced: exporting or repeating a recorded trial takes the data as it was.
    """

    def __init__(self, workspace: Workspace, params: Params, reads: Reads) -> None:
        self._workspace, self._params = workspace, params
        if missing := pending(workspace, params, reads):
            refuse_stale(workspace, params, reads)
        self.tasks = [each.task for each in missing if not each.table]
        self.tables: dict[str, list[str]] = defaultdict(list)
        for each in missing:
            if each.table:
                self.tables[each.table].append(each.task)
        corpora = dict.fromkeys(filter(None, map(self.corpus_to_download, self.tasks)))
        self.downloads = [*corpora, *([_TAGGER] if self.tasks and not self._has_tagger() else [])]

    def __bool__(self) -> bool:
        return bool(self.tasks or self.tables)

    def __str__(self) -> str:
        steps = [("download", self.downloads), ("preprocess", self.tasks)]
        steps += [(f"embed {table} for", tasks) for table, tasks in self.tables.items()]
        return "; ".join(f"{step} {', '.join(names)}" for step, names in steps if names)

    def lacks(self, task: str, tables: tuple[str, ...]) -> bool:
        return task in self.tasks or any(task in self.tables.get(table, ()) for table in tables)

    def check(self) -> None:
        """Refuse the user's own files if they are absent or unreadable, before any download."""
        workspace, params = self._workspace, self._params
        for task in self.tasks:
            if corpus := self.corpus_to_download(task):
                corpus_title(corpus, params.download.source)
            elif self.downloads:  # else preprocessing is the first to read them anyway
                read_task(task, params.known_tasks[task], workspace.resolve(params.known_tasks[task].folder))
        for table, (task, *_) in self.tables.items():
            inputs = table_inputs(workspace, stage_of(table), task, params.embeddings, params.download.source)
            for file in inputs.files.values():
                if not (file.exists() or file.is_relative_to(workspace.prepared)):
                    raise UserError(
                        f"{file} is missing, and {table} is made from it. Correct `embeddings` in params.yaml."
                    )

    def run(self) -> None:
        if not self:
            return
        self.check()
        logger.info(f"Preparing first: {self}.")
        keep_torch_from_spacy()
        workspace, params = self._workspace, self._params
        for name in self.downloads:
            download(name, params.download.source, workspace.raw)
        for task in self.tasks:
            preprocess(workspace, task, params.known_tasks)
        for table, tasks in self.tables.items():
            embed_table(workspace, table, tasks, params.embeddings, params.download.source)

    def corpus_to_download(self, task: str) -> str | None:
        """The corpus that holds a task's files, unless it is here. Files that the user put in its place stay."""
        settings, raw = self._params.known_tasks[task], self._workspace.raw
        folder = self._workspace.resolve(settings.folder)
        if not (name := next((name for name in CORPORA if folder.is_relative_to(raw / name)), None)):
            return None
        if info := corpus_info(raw / name):
            return name if info.source != self._params.download.source else None
        return None if all(file.exists() for file in source_files(settings, folder).values()) else name

    def _has_tagger(self) -> bool:
        try:
            return downloaded_model(self._workspace.raw).source == self._params.download.source
        except UserError:
            return False


def check_table(workspace: Workspace, task: str, table: str, settings: EmbeddingSettings) -> None:
    """Refuse vectors that params.yaml does not give this task."""
    settings.check_name(table)
    if table in settings.fasttext.tables and not settings.fasttext.serves(task):
        raise UserError(
            f"Task '{task}' has no {table} vectors. Add it to embeddings.fasttext.tasks in {workspace.params}."
        )
