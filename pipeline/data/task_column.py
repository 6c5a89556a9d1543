"""Line up a column of a task's files with its prepared pairs."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

from mpsim.pipeline.core.environment import logger_level
from mpsim.pipeline.core.errors import UserError

from .normalisation import plain_text
from .reading import ReadError, read_splits
from .reading.extra import read_column
from .reading.table import excerpt
from .reading.targets import match_labels
from .settings import TaskSettings
from .task import Task
from .task_files import files_by_split

logger = logging.getLogger(__name__)

_Key = tuple[str, str, float]  # a pair's sentences and its label


def task_column(task: Task, split: str, settings: TaskSettings, folder: Path, name: str) -> list[str]:
    """The column's cell for each pair of a split. It is empty for the pairs of a file that lacks the column.

    A pair is found by its sentences and its label, and copies of it in their order. So no row that was skipped or held
    out can shift the cells, and the column may have been added since the task was prepared.
    """
    files, pairs = files_by_split(settings, folder), task.splits[split]
    keys = [(a.text, b.text, label) for a, b, label in zip(pairs.a, pairs.b, pairs.gold.tolist(), strict=True)]
    # Dev pairs are held out of the training files if there is no dev file, or training has nearly all of it.
    sources = [files[each] for each in (["dev", "train"] if split == "dev" else [split]) if each in files]
    gone: list[_Key] = []
    for paths in sources:
        cells = _cells_by_pair(task, paths, settings, name)
        lacking = [key for key, copies in Counter(keys).items() if len(cells[key]) < copies]
        if not lacking:
            return [cells[key].popleft() for key in keys]
        gone = gone or lacking
    a, b, _ = (gone or keys)[0]
    raise UserError(
        f"The files of task '{task.name}' have changed since it was prepared: the {split} pair {excerpt(a)} and "
        f"{excerpt(b)} is gone, or has another label. Restore it, or leave out --column."
    )


def _cells_by_pair(
    task: Task, paths: Sequence[Path], settings: TaskSettings, name: str
) -> defaultdict[_Key, deque[str]]:
    with logger_level("mpsim.pipeline.data.reading", logging.ERROR):  # its warnings came when the task was prepared
        readings = read_splits({str(path): path for path in paths}, settings)
        readings = {path: match_labels(reading, task.target, "this task") for path, reading in readings.items()}
    cells: defaultdict[_Key, deque[str]] = defaultdict(deque)
    lacking = []
    for path in paths:
        try:
            column = read_column(path, settings, name)
        except ReadError as error:
            lacking.append(error)
            column = {}
        pairs, lines = readings[str(path)].pairs, readings[str(path)].lines
        for a, b, label, line in zip(pairs.a, pairs.b, pairs.gold.tolist(), lines, strict=True):
            cells[plain_text(a), plain_text(b), label].append(column.get(line, ""))
    if len(lacking) == len(paths):
        raise lacking[0]
    for problem in lacking:
        logger.warning(f"{problem} Its pairs get no value.")
    return cells
