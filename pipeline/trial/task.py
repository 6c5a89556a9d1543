"""A task's prepared pairs and vectors: all that a worker needs to run its trials."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from ...model.target import Target
from ..data.pairs import Pairs, Sentence
from ..embeddings.encoder import Encoder, Tables
from ..embeddings.table import Table
from ..files import value_digest
from ..validation import Strict


class Fold(Strict):
    """Part `index` (from 0) of `count` parts of the training pairs, held out to score a trial."""

    index: int
    count: int


@dataclass(frozen=True, eq=False)
class Task:
    """`source` says for a reader which corpus this is, and ends up in reports."""

    name: str
    source: str
    target: Target
    train: Pairs[Sentence]
    dev: Pairs[Sentence] | None
    test: Pairs[Sentence] | None
    tables: Tables
    tracks: Mapping[str, int] = field(default_factory=dict)  # the sizes of the parts of `test` that are scored apart
    _digests: dict[tuple[str, bool], str] = field(default_factory=dict, init=False, repr=False)

    @property
    def splits(self) -> dict[str, Pairs[Sentence]]:
        splits = {"train": self.train, "dev": self.dev, "test": self.test}
        return {name: pairs for name, pairs in splits.items() if pairs is not None}

    @property
    def track_rows(self) -> dict[str, slice]:
        ends = accumulate(self.tracks.values())
        return {name: slice(end - size, end) for (name, size), end in zip(self.tracks.items(), ends, strict=True)}

    def keys(self, table: Table) -> set[str]:
        """The words, or the tags, that the task looks up in `table`."""
        return _keys(self.splits.values(), table)

    def with_tables(self, tables: Tables) -> "Task":
        """The task with these tables, each cut down to what it looks up."""
        return replace(self, tables={name: self.cut(table) for name, table in tables.items()})

    def cut(self, table: Table | Encoder, *, with_test: bool = True) -> Table | Encoder:
        """The part of `table` that the task's sentences read. An encoder has no such part."""
        return table.subset(_keys(self._read(with_test).values(), table)) if isinstance(table, Table) else table

    def digests(self, tables: Iterable[str], *, parse: bool, with_test: bool) -> dict[str, str]:
        """A digest of each split, of the part of each named table that those splits read, and of their parse."""
        splits = self._read(with_test)
        names = [*splits, *tables, *["parse"] * parse, *["tracks"] * bool(with_test and self.tracks)]
        for name in names:
            if (name, with_test) not in self._digests:
                self._digests[name, with_test] = self._digest(name, with_test)
        return {name: self._digests[name, with_test] for name in names}

    def split(self, fold: Fold | None) -> tuple[Pairs[Sentence], Pairs[Sentence] | None]:
        """The pairs to learn from and the held-out pairs. Folds are stratified, and the same for every trial."""
        if fold is None:
            return self.train, self.dev
        # RandomState's stream is frozen, so the folds outlive numpy's upgrades.
        by_label = np.lexsort((np.random.RandomState(0).permutation(len(self.train)), self.train.gold))
        held_out = np.zeros(len(self.train), bool)
        held_out[by_label[fold.index :: fold.count]] = True
        return self.train.take(np.flatnonzero(~held_out)), self.train.take(np.flatnonzero(held_out))

    def _read(self, with_test: bool) -> dict[str, Pairs[Sentence]]:
        return {name: pairs for name, pairs in self.splits.items() if with_test or name != "test"}

    def _digest(self, name: str, with_test: bool) -> str:
        splits = self._read(with_test)
        if name in splits:
            tagged = [(each.text, each.words, each.tags) for each in _sentences([splits[name]])]
            return value_digest([tagged, splits[name].gold.tolist()])
        if name == "parse":
            return value_digest([(each.heads, each.relations) for each in _sentences(splits.values())])
        if name == "tracks":
            return value_digest(list(self.tracks.items()))
        return self.cut(self.tables[name], with_test=with_test).digest


def _sentences(splits: Iterable[Pairs[Sentence]]) -> Iterator[Sentence]:
    return (sentence for pairs in splits for sentence in (*pairs.a, *pairs.b))


def _keys(splits: Iterable[Pairs[Sentence]], table: Table) -> set[str]:
    return {key for each in _sentences(splits) for key in (each.tags if table.keyed_by == "tag" else each.words)}
