"""What each prepared task and table was made from, and whether it still fits params.yaml and the files that it names.

Every folder that mpsim prepares holds this record as inputs.json. A folder without one was filled by other means, and
is taken as it is.
"""

import json
import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT, checksum, file_digest, has_checksum, value_digest, visible_files
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.text import command
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.task import task_file
from mpsim.pipeline.data.task_files import source_files
from mpsim.pipeline.embeddings.settings import stage_of
from mpsim.pipeline.upgrade import Upgradable
from mpsim.pipeline.upgrade.inputs import STEPS

from .params import Params, load_params
from .paths import Workspace

logger = logging.getLogger(__name__)

Reads = Mapping[str, Collection[str]]  # some tasks, each with the embeddings that its trials read

RECORD_FILE = "inputs.json"
_SOURCE = "download.source"
_MOST_CHANGES_SHOWN = 10


class _File(Strict):
    """A file's content. Its size shows most edits without reading it."""

    size: int
    checksum: str


class InputRecord(Upgradable):
    """The content of inputs.json. It holds no time and no path of the machine, so a workspace can move."""

    steps = STEPS

    settings: dict[str, Any] = {}
    files: dict[str, _File] = {}
    output: str = ""  # a digest of what was made
    code: str = ""  # a digest of the code that made it
    assumed: bool = False  # the inputs were not recorded when it was made, and may have been others
    defect: str | None = None  # a known fault, for which it must be made again whatever its inputs

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        path = folder / RECORD_FILE
        return read_stored(cls, path, "Delete it.") if path.exists() else None

    def write(self, folder: Path) -> None:
        """Store the record in a folder that already holds what was made."""
        write_stored(self.model_copy(update={"output": content_digest(folder)}), folder / RECORD_FILE)


@dataclass(frozen=True)
class Inputs:
    """What something is made from: settings by dotted key, and files by names that outlast a move of the workspace."""

    settings: dict[str, Any]
    files: dict[str, Path]

    def record(self) -> InputRecord:
        """The inputs as they are now. Call this before reading the files, so that an edit meanwhile is a change."""
        present = {name: path for name, path in self.files.items() if path.is_file()}
        files = {name: _File(size=path.stat().st_size, checksum=checksum(path)) for name, path in present.items()}
        return InputRecord(settings=self.settings, files=files, code=_code_digest())

    def changes(self, folder: Path) -> list[str]:
        """Describe each way in which these inputs differ from those that the folder was made from."""
        record = InputRecord.read(folder)
        if record is None:
            return []
        if record.defect:
            return [record.defect]
        return [*self._changed_settings(record.settings), *self._changed_files(record.files)]

    def would_remake(self, folder: Path) -> bool:
        """Whether the folder is missing, edited, or made from other inputs or by other code, as DVC would judge it."""
        record = InputRecord.read(folder)
        if record is None or record.code != _code_digest():
            return True
        return bool(self.changes(folder)) or record.output != content_digest(folder)

    def _changed_settings(self, recorded: Mapping[str, Any]) -> Iterator[str]:
        keys = recorded.keys() | self.settings.keys()
        if not (_SOURCE in recorded and _SOURCE in self.settings):
            keys -= {_SOURCE}  # it counts only while a table comes from a download
        for key in sorted(keys):
            # Compared as text, since the order of a task's tracks counts.
            old, new = _shown(recorded, key), _shown(self.settings, key)
            if old != new:
                yield f"{key} has changed from {old} to {new}"

    def _changed_files(self, recorded: Mapping[str, _File]) -> Iterator[str]:
        """A file that this machine lacks is no change: `dvc pull` may have brought the prepared data alone."""
        present = {name: path for name, path in self.files.items() if path.is_file()}
        for name, path in present.items():
            if name not in recorded:
                yield f"{path} is new among its files"
            elif path.stat().st_size != recorded[name].size or not has_checksum(path, recorded[name].checksum):
                yield f"{path} has changed"
        if len(present) == len(self.files):
            yield from (f"{name} is no longer among its files" for name in recorded if name not in present)


def download_inputs(params: Params) -> Inputs:
    return Inputs({_SOURCE: params.download.source}, {})


def task_inputs(workspace: Workspace, params: Params, task: str) -> Inputs:
    declared = params.known_tasks[task]
    settings = _without_defaults(f"tasks.{task}", declared) | {_SOURCE: params.download.source}
    return Inputs(settings, source_files(declared, workspace.resolve(declared.folder)))


def table_inputs(workspace: Workspace, params: Params, task: str, table: str) -> Inputs:
    """A table is cut down to its task's words, or learnt from them, so the prepared task is among its files."""
    settings: dict[str, Any] = {}
    files: dict[str, Path] = {}
    for stage in params.embeddings.sections_of(table):
        section = getattr(params.embeddings, stage)
        # `dims` and `tasks` say which tables there are, and not how they are made.
        ignored = {"dims", "tasks"} if section.own_file else {"dims", "tasks", "path"}
        settings |= _without_defaults(f"embeddings.{stage}", section, exclude=ignored)
        files |= {path: workspace.resolve(path) for path in section.own_files}
    if params.embeddings.reads_a_download(table):
        settings[_SOURCE] = params.download.source
    return Inputs(settings, files | {"the task": task_file(workspace.prepared / task)})


def refuse_stale(workspace: Workspace, params: Params, reads: Reads) -> None:
    """Raise UserError if any of the prepared data is out of date. What is missing is not."""
    message = _staleness(workspace, params, reads)
    if message:
        raise UserError(message)


def warn_of_stale(workspace: Workspace, reads: Reads) -> None:
    """Warn of data that is out of date, in a command that needs it as a recorded trial had it."""
    message = _staleness(workspace, load_params(workspace.params), reads)
    if message:
        logger.warning(f"{message}\nThis command reads it as it stands.")


def content_digest(folder: Path) -> str:
    """A digest of the files that were made in a folder."""
    return value_digest({name: checksum(file) for name, file in visible_files(folder).items() if name != RECORD_FILE})


def _staleness(workspace: Workspace, params: Params, reads: Reads) -> str | None:
    """A message on what has changed, with the commands that prepare it again."""
    affected: dict[str, list[str]] = {}  # the tasks and tables, by the change that outdates them
    tasks: list[str] = []
    stages: list[str] = []
    for task, tables in reads.items():
        if task in params.known_tasks:
            for change in task_inputs(workspace, params, task).changes(workspace.prepared / task):
                affected.setdefault(change, []).append(task)
                tasks.append(task)
        for table in params.embeddings.stored_tables(task, among=tables):
            changes = table_inputs(workspace, params, task, table).changes(workspace.table_folder(task, table))
            for change in changes:
                affected.setdefault(change, []).append(f"{table} for {task}")
            if changes or task in tasks:
                stages.append(stage_of(table))
    if not affected:
        return None

    lines = [f"  {', '.join(names)}: {change}" for change, names in affected.items()]
    if len(lines) > _MOST_CHANGES_SHOWN:
        lines[_MOST_CHANGES_SHOWN:] = [f"  and {len(lines) - _MOST_CHANGES_SHOWN:,} more"]
    remedy = "To prepare it again, run `dvc repro`, or just:"
    if any(change.startswith(str(workspace.raw)) for change in affected):
        remedy = (
            "`dvc repro` would undo your edit, since data/raw holds downloads: copy the files to a folder of your own, "
            "and name that in params.yaml. To prepare them as they stand:"
        )
    commands = [command("mpsim", "preprocess", task) for task in dict.fromkeys(tasks)]
    commands += [command("mpsim", "embed", stage) for stage in dict.fromkeys(stages)]
    return "\n".join(["The prepared data is out of date:", *lines, remedy, f"  {' && '.join(commands)}"])


def _without_defaults(name: str, section: BaseModel, exclude: set[str] | None = None) -> dict[str, Any]:
    """A section's settings by dotted key. Leaving out the defaults lets a release add one and outdate nothing."""
    values = section.model_dump(mode="json", exclude_defaults=True, exclude=exclude)
    return {f"{name}.{key}": value for key, value in values.items()}


def _shown(settings: Mapping[str, Any], key: str) -> str:
    return json.dumps(settings[key], ensure_ascii=False) if key in settings else "its default"


@cache
def _code_digest() -> str:
    folders = [PACKAGE_ROOT / "pipeline" / name for name in ("core", "data", "embeddings", "sample")]
    files = sorted(file for folder in folders for file in folder.rglob("*") if file.suffix in (".py", ".txt", ".npz"))
    return value_digest([file_digest(file) for file in files])
