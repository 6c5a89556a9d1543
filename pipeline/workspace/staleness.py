"""Which prepared tasks and tables are missing, or no longer fit params.yaml and the files that it names."""

import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import command
from mpsim.pipeline.data.task import task_file
from mpsim.pipeline.data.task_files import has_leaking_dev
from mpsim.pipeline.embeddings.settings import TABLES

from .inputs import InputRecord, StageInputs, table_inputs, task_inputs
from .params import Params, load_params
from .paths import Workspace
from .stages import stage_of, staged_folder

logger = logging.getLogger(__name__)

Reads = Mapping[str, Collection[str]]  # some tasks, and the tables that are read with each

_MOST_CHANGES = 10


@dataclass(frozen=True)
class Pending:
    """A task, or one `table` of it, that must be prepared before it is read.

    It is stale if there are `changes`. Otherwise it is missing, or its task must be prepared first.
    """

    task: str
    table: str | None = None
    changes: tuple[str, ...] = ()
    downloads: tuple[str, ...] = ()  # those that must be fetched again first


def pending(workspace: Workspace, params: Params, reads: Reads) -> list[Pending]:
    """What must be prepared before all of `reads` is there and up to date: the tasks, and then the tables."""
    tasks = {task: found for task in reads if (found := _pending_task(workspace, params, task))}
    return [*tasks.values(), *_pending_tables(workspace, params, reads, tasks)]


def refuse_stale(workspace: Workspace, params: Params, reads: Reads) -> None:
    if problem := _problem(workspace, pending(workspace, params, reads)):
        raise UserError(problem)


def warn_of_stale(workspace: Workspace, reads: Reads) -> None:
    """For going back to a recorded trial, which needs the data as it was."""
    if problem := _problem(workspace, pending(workspace, load_params(workspace.params), reads)):
        logger.warning(f"{problem}\nThis command reads it as it stands.")


def unrecorded_stages(workspace: Workspace, params: Params) -> set[str]:
    """The stages with a table that can't tell whether it is stale, since an earlier release made it."""
    found = set()
    for task in params.tasks:
        for table in _staged_tables(params, task):
            folder = staged_folder(workspace, table, task)
            if folder.is_dir() and not ((record := InputRecord.read(folder)) and record.describes(folder)):
                found.add(stage_of(table))
    return found


def _staged_tables(params: Params, task: str) -> list[str]:
    fasttext = params.embeddings.fasttext
    return [*TABLES, *(fasttext.tables if fasttext.serves(task) else ())]


def _pending_task(workspace: Workspace, params: Params, task: str) -> Pending | None:
    if not task_file(folder := workspace.prepared / task).exists():
        return Pending(task)
    if task in params.known_tasks and has_leaking_dev(params.known_tasks[task], folder):
        return Pending(task, None, ("some of its dev pairs are training pairs, which are now left out",))
    if task not in params.known_tasks or not (record := InputRecord.read(folder)):
        return None
    changes = list(task_inputs(workspace, task, params.known_tasks[task]).changes_since(record))
    downloads = [name for name, source in record.downloads.items() if source != params.download.source]
    if downloads:
        old, new = record.downloads[downloads[0]], params.download.source
        changes.append(f'download.source has changed from "{old}" to "{new}"')
    return Pending(task, None, tuple(changes), tuple(downloads)) if changes and record.describes(folder) else None


def _pending_tables(workspace: Workspace, params: Params, reads: Reads, waiting: Collection[str]) -> Iterator[Pending]:
    settings = params.embeddings
    for task, tables in reads.items():
        for table in filter(tables.__contains__, _staged_tables(params, task)):
            folder = staged_folder(workspace, table, task)
            changes = _changes(folder, table_inputs(workspace, stage_of(table), task, settings, params.download.source))
            if changes or task in waiting or not folder.is_dir():
                yield Pending(task, table, changes)


def _changes(folder: Path, inputs: StageInputs) -> tuple[str, ...]:
    record = InputRecord.read(folder)
    return changes if record and (changes := tuple(inputs.changes_since(record))) and record.describes(folder) else ()


def _problem(workspace: Workspace, found: list[Pending]) -> str:
    """What has changed, and the commands that mend it. Empty unless something is stale."""
    subjects: dict[str, list[str]] = {}
    for each in found:
        for change in each.changes:
            subjects.setdefault(change, []).append(f"{each.table} for {each.task}" if each.table else each.task)
    if not subjects:
        return ""
    lines = [f"{', '.join(names)}: {change}" for change, names in subjects.items()]
    if len(lines) > _MOST_CHANGES:
        lines[_MOST_CHANGES:] = [f"and {len(lines) - _MOST_CHANGES:,} more"]
    steps = [("download", name) for each in found for name in each.downloads]
    steps += [("embed", stage_of(each.table)) if each.table else ("preprocess", each.task) for each in found]
    commands = " && ".join(command("mpsim", *step) for step in dict.fromkeys(steps))
    listed = "".join(f"\n  {line}" for line in lines)
    remedy = "To prepare it again, run `dvc repro`, or just"
    if any(change.startswith(str(workspace.raw)) for change in subjects):
        remedy = (
            "`dvc repro` would undo your edit, since data/raw holds downloads: copy the files to a folder of your own, "
            "and name that in params.yaml. To prepare them as they stand"
        )
    return f"The prepared data is out of date:{listed}\n{remedy}:\n  {commands}"
