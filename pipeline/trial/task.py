"""A task's prepared pairs and vectors: all that a worker needs to run its trials."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ...model.target import Target
from ..data.pairs import Pairs, Sentence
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
    tables: Mapping[str, Table]
    _digests: dict[bool, dict[str, str]] = field(default_factory=dict, init=False, repr=False)

    @property
    def splits(self) -> dict[str, Pairs[Sentence]]:
        splits = {"train": self.train, "dev": self.dev, "test": self.test}
        return {name: pairs for name, pairs in splits.items() if pairs is not None}

    def keys(self, table: Table) -> set[str]:
        """The words, or the tags, that the task looks up in `table`."""
        return _keys(self.splits.values(), table)

    def with_tables(self, tables: Mapping[str, Table]) -> "Task":
        """The task with these tables, each cut down to what it looks up."""
        return replace(self, tables={name: table.subset(self.keys(table)) for name, table in tables.items()})

    def digests(self, *, with_test: bool) -> dict[str, str]:
        """A digest of each split, and of the part of each table that those splits read."""
        if with_test not in self._digests:
            splits = {name: pairs for name, pairs in self.splits.items() if with_test or name != "test"}
            self._digests[with_test] = {
                name: value_digest([list(pairs.a), list(pairs.b), pairs.gold.tolist()])
                for name, pairs in splits.items()
            } | {name: table.subset(_keys(splits.values(), table)).digest for name, table in self.tables.items()}
        return self._digests[with_test]

    def split(self, fold: Fold | None) -> tuple[Pairs[Sentence], Pairs[Sentence] | None]:
        """The pairs to learn from and the held-out pairs. Folds are stratified, and the same for every trial."""
        if fold is None:
            return self.train, self.dev
        # RandomState's stream is frozen, so the folds outlive numpy's upgrades.
        by_label = np.lexsort((np.random.RandomState(0).permutation(len(self.train)), self.train.gold))
        held_out = np.zeros(len(self.train), bool)
        held_out[by_label[fold.index :: fold.count]] = True
        return self.train.take(np.flatnonzero(~held_out)), self.train.take(np.flatnonzero(held_out))


def _keys(splits: Iterable[Pairs[Sentence]], table: Table) -> set[str]:
    sentences = (sentence for pairs in splits for sentence in (*pairs.a, *pairs.b))
    return {key for sentence in sentences for key in (sentence.tags if table.keyed_by == "tag" else sentence.words)}
