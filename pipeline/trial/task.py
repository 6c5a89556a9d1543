"""A task's prepared pairs and vectors: all that a worker needs to run its trials."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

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

    @cached_property
    def digests(self) -> dict[str, str]:
        splits = {"train": self.train, "dev": self.dev, "test": self.test}
        return {
            name: value_digest([list(pairs.a), list(pairs.b), pairs.gold.tolist()])
            for name, pairs in splits.items()
            if pairs is not None
        }

    def split(self, fold: Fold | None) -> tuple[Pairs[Sentence], Pairs[Sentence] | None]:
        """The pairs to learn from and the held-out pairs. Folds are stratified, and the same for every trial."""
        if fold is None:
            return self.train, self.dev
        # RandomState's stream is frozen, so the folds outlive numpy's upgrades.
        by_label = np.lexsort((np.random.RandomState(0).permutation(len(self.train)), self.train.gold))
        held_out = np.zeros(len(self.train), bool)
        held_out[by_label[fold.index :: fold.count]] = True
        return self.train.take(np.flatnonzero(~held_out)), self.train.take(np.flatnonzero(held_out))
