"""Sentence pairs in memory, as text or as tokens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .normalisation import plain_text


class Sentence(NamedTuple):
    """A tokenised sentence. The other tuples have an item for each word, or none when no tagger or parser ran."""

    text: str
    words: tuple[str, ...]
    tags: tuple[str, ...] = ()  # Penn's
    heads: tuple[int, ...] = ()  # the position of the word that each depends on; a root's own
    relations: tuple[str, ...] = ()  # to that word, as spaCy names them

    @classmethod
    def whole(cls, text: str) -> "Sentence":
        """A sentence without words, for an encoder, which cuts text into tokens of its own."""
        return cls(plain_text(text), ())


Side = TypeVar("Side", str, Sentence)


@dataclass(frozen=True, eq=False)
class Pairs(Generic[Side]):
    """Sentence pairs, `a[i]` with `b[i]`. Pairs that are only to be scored have no labels.

    Binary labels are 0 and 1, and a class's label is its number. For ranking, `groups` names each pair's group.
    """

    a: Sequence[Side]
    b: Sequence[Side]
    labels: NDArray[np.float64] | None = None
    groups: Sequence[str] | None = None

    def __len__(self) -> int:
        return len(self.a)

    @property
    def unit_count(self) -> int:
        """The number of pairs or, in a ranking, of groups."""
        return len(set(self.groups)) if self.groups else len(self)

    @property
    def sentences(self) -> list[Side]:
        """All first sentences, then all second ones."""
        return list(self.a) + list(self.b)

    @property
    def questions(self) -> Sequence[Side]:
        """In a ranking, the side that stays the same within groups: `a`, unless `b` varies less."""
        return min(self.a, self.b, key=lambda side: len(set(zip(self.groups or (), side, strict=True))))

    @property
    def gold(self) -> NDArray[np.float64]:
        if self.labels is None:
            raise ValueError("these pairs have no labels")
        return self.labels

    def take(self, rows: Iterable[int]) -> "Pairs[Side]":
        chosen = list(rows)
        labels = None if self.labels is None else self.labels[chosen]
        groups = None if self.groups is None else [self.groups[row] for row in chosen]
        return Pairs([self.a[row] for row in chosen], [self.b[row] for row in chosen], labels, groups)

    def sample(self, most: int | None, seed: int) -> "Pairs[Side]":
        """At most so many pairs, drawn by the seed and in their order. With None, all."""
        if most is None:
            return self
        return self.take(np.sort(np.random.default_rng(seed % 2**64).permutation(len(self))[:most]))

    def as_text(self) -> "Pairs[str]":
        a, b = ([each if isinstance(each, str) else each.text for each in side] for side in (self.a, self.b))
        return Pairs(a, b, self.labels, self.groups)

    def unlabelled(self) -> "Pairs[Side]":
        return replace(self, labels=None)

    def text_order(self) -> list[int]:
        """The rows by group and then by text. Unlike a file's order, it owes nothing to the labels."""
        groups = [""] * len(self) if self.groups is None else self.groups
        return sorted(range(len(self)), key=lambda row: (groups[row], self.a[row], self.b[row]))
