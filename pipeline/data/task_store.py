"""A task's tokenised splits on disk."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import ConfigDict, Field

from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Strict, Versioned

from .pairs import Pairs, Sentence
from .task import StoredTarget, Task

_FILE = "task.json"


class _Pairs(Strict):
    """One split's pairs, as stored."""

    a: list[Sentence]
    b: list[Sentence]
    labels: list[float]
    groups: Sequence[str] | None = Field(default=None, exclude_if=lambda groups: groups is None)


class _Task(Versioned):
    """A task without its vectors, as stored."""

    source: str
    target: StoredTarget
    splits: dict[str, _Pairs]
    tracks: dict[str, int] = {}
    sides: tuple[str, str] | None = Field(default=None, exclude_if=lambda sides: sides is None)
    label_column: str | None = Field(default=None, exclude_if=lambda name: name is None)
    group_column: str | None = Field(default=None, exclude_if=lambda name: name is None)


class _Source(Versioned):
    """The part of a stored task that describes its corpus."""

    model_config = ConfigDict(extra="ignore")

    source: str


def task_file(folder: Path) -> Path:
    return folder / _FILE


def save_splits(task: Task, folder: Path) -> None:
    splits = {
        name: _Pairs(a=list(pairs.a), b=list(pairs.b), labels=pairs.gold.tolist(), groups=pairs.groups)
        for name, pairs in task.splits.items()
    }
    stored = _Task(
        source=task.source,
        target=task.target,
        splits=splits,
        tracks=dict(task.tracks),
        sides=task.sides,
        label_column=task.label_column,
        group_column=task.group_column,
    )
    write_stored(stored, task_file(folder))


def load_splits(folder: Path) -> Task:
    """The task that is named after the folder, without its tables."""
    stored = read_stored(_Task, task_file(folder))
    splits = {
        name: Pairs(pairs.a, pairs.b, np.array(pairs.labels), pairs.groups) for name, pairs in stored.splits.items()
    }
    train, dev, test = splits["train"], splits.get("dev"), splits.get("test")
    columns = stored.sides, stored.label_column, stored.group_column
    return Task(folder.name, stored.source, stored.target, train, dev, test, {}, stored.tracks, *columns)


def stored_source(folder: Path) -> str:
    """The task's `source`, without the time that making its pairs takes."""
    return read_stored(_Source, task_file(folder)).source


def prepared_tasks(prepared: Path) -> list[str]:
    return sorted(file.parent.name for file in prepared.glob(f"*/{_FILE}"))
