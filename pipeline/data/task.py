"""A task's prepared pairs and vectors, which are all that its trials read, and the file that stores the pairs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import WrapSerializer

from mpsim.model.tasks.metrics import group_rows
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Strict, Versioned

from .pairs import Pairs, Sentence
from .split import draw_share, fold_numbers

# Only a task of classes stores their names, so the other kinds' files and digests are the same in every release.
StoredTarget = Annotated[
    Target,
    WrapSerializer(
        lambda target, dump: {key: value for key, value in dump(target).items() if key != "classes" or value}
    ),
]
_FILE = "task.json"


class Embedding(Protocol):
    """A source of vectors for a task's sentences: an embedding table, or a pretrained encoder."""

    @property
    def source(self) -> str: ...

    @property
    def dim(self) -> int: ...

    @property
    def digest(self) -> str: ...

    def restricted_to(self, sentences: Iterable[Sentence]) -> "Embedding":
        """The part that these sentences read."""


Tables = Mapping[str, Embedding]


class Fold(Strict):
    """Part `index` (from 0) of `count` parts of the training pairs, held out to score a trial."""

    index: int
    count: int


@dataclass(frozen=True, eq=False)
class Task:
    """The tokenised splits of a data set, with their vectors. `source` describes the corpus in reports.

    `tables` are cut down to its own words. `whole_tables` are not, for a system that looks up other keys.
    """

    name: str
    source: str
    target: Target
    train: Pairs[Sentence]
    dev: Pairs[Sentence] | None
    test: Pairs[Sentence] | None
    tables: Tables
    tracks: Mapping[str, int] = field(default_factory=dict)  # the sizes of the parts of `test` that are scored apart
    sides: tuple[str, str] | None = None  # the names of the sentences' columns
    label_column: str | None = None
    group_column: str | None = None
    whole_tables: Tables = field(default_factory=dict)
    adapts: bool = False  # see `Params.adapts`; a binary task's final trials are then calibrated on folds too
    _digests: dict[tuple[str, bool], str] = field(default_factory=dict, init=False, repr=False)
    _whole_digests: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _folds: dict[int, NDArray[np.int64]] = field(default_factory=dict, init=False, repr=False)

    @property
    def splits(self) -> dict[str, Pairs[Sentence]]:
        splits = {"train": self.train, "dev": self.dev, "test": self.test}
        return {name: pairs for name, pairs in splits.items() if pairs is not None}

    @property
    def track_rows(self) -> dict[str, slice]:
        """The rows of each track among the test pairs."""
        ends = accumulate(self.tracks.values())
        return {name: slice(end - size, end) for (name, size), end in zip(self.tracks.items(), ends, strict=True)}

    def with_tables(self, tables: Tables) -> "Task":
        """The task with these whole tables, and with the parts of them that its sentences read."""
        cut = {name: table.restricted_to(self.sentences()) for name, table in tables.items()}
        return replace(self, tables=cut, whole_tables=tables)

    def with_share(self, share: float, seed: int) -> "Task":
        """The task as if it had only this share of its training pairs, which the seed draws."""
        if share == 1:
            return self
        return replace(self, train=draw_share(self.train, share, seed, graded=self.target.kind == "graded"))

    def sentences(self, *, with_test: bool = True) -> list[Sentence]:
        return [sentence for pairs in self._splits_read(with_test).values() for sentence in pairs.sentences]

    def digests(self, tables: Iterable[str], *, parse: bool, with_test: bool) -> dict[str, str]:
        """A digest of each split, of the part of each named table that those splits read, and of their parse."""
        splits = self._splits_read(with_test)
        names = [*splits, *tables]
        if parse:
            names.append("parse")
        if with_test and self.tracks:
            names.append("tracks")
        for name in names:
            if (name, with_test) not in self._digests:
                self._digests[name, with_test] = self._digest(name, with_test)
        return {name: self._digests[name, with_test] for name in names}

    def whole_digest(self, table: str) -> str:
        if table not in self._whole_digests:
            self._whole_digests[table] = self.whole_tables[table].digest
        return self._whole_digests[table]

    def split(self, fold: Fold | None) -> tuple[Pairs[Sentence], Pairs[Sentence] | None]:
        """The pairs to learn from and the held-out pairs."""
        if fold is None:
            return self.train, self.dev
        held_out = self.held_out(fold)
        return self.train.take(np.flatnonzero(~held_out)), self.train.take(np.flatnonzero(held_out))

    def held_out(self, fold: Fold) -> NDArray[np.bool_]:
        """Which of the training pairs lie in the fold. Folds are the same for every trial."""
        if fold.count not in self._folds:
            self._folds[fold.count] = fold_numbers(self.train, fold.count)
        return np.asarray(self._folds[fold.count] == fold.index)

    def _splits_read(self, with_test: bool) -> dict[str, Pairs[Sentence]]:
        return {name: pairs for name, pairs in self.splits.items() if with_test or name != "test"}

    def _digest(self, name: str, with_test: bool) -> str:
        splits = self._splits_read(with_test)
        if name in splits:
            tagged = [(each.text, each.words, each.tags) for each in splits[name].sentences]
            groups = splits[name].groups or ()
            return value_digest([tagged, splits[name].gold.tolist(), *group_rows(groups)])
        if name == "parse":
            return value_digest([(each.heads, each.relations) for each in self.sentences(with_test=with_test)])
        if name == "tracks":
            return value_digest(list(self.tracks.items()))
        return self.tables[name].restricted_to(self.sentences(with_test=with_test)).digest


class _Pairs(Strict):
    """One split's pairs, as stored."""

    a: list[Sentence]
    b: list[Sentence]
    labels: list[float]
    groups: Sequence[str] | None = None


class _Task(Versioned):
    """A task without its vectors, as stored."""

    source: str
    target: StoredTarget
    splits: dict[str, _Pairs]
    tracks: dict[str, int] = {}
    sides: tuple[str, str] | None = None
    label_column: str | None = None
    group_column: str | None = None


def task_file(folder: Path) -> Path:
    return folder / _FILE


def save_splits(task: Task, folder: Path) -> None:
    """Write the task without its tables. Those that are made from it go stale if the file's bytes change."""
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
    write_stored(stored, task_file(folder), exclude_none=True)


def load_splits(folder: Path) -> Task:
    """The task that is named after the folder, without its tables."""
    stored = read_stored(_Task, task_file(folder))
    splits = {
        name: Pairs(pairs.a, pairs.b, np.array(pairs.labels), pairs.groups) for name, pairs in stored.splits.items()
    }
    train, dev, test = splits["train"], splits.get("dev"), splits.get("test")
    columns = stored.sides, stored.label_column, stored.group_column
    return Task(folder.name, stored.source, stored.target, train, dev, test, {}, stored.tracks, *columns)


def prepared_tasks(prepared: Path) -> list[str]:
    """The names of the tasks in this folder."""
    return sorted(file.parent.name for file in prepared.glob(f"*/{_FILE}"))
