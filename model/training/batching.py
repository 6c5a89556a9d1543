"""Sentence pairs as arrays, and the batches that networks read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

PADDING = 0  # the row of every table that holds the zero vector; it is never trained
SCORING_TOKENS = 1 << 15  # bounds a scoring batch, padding included

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class EncodedPairs:
    """Pairs of sentences. The distinct sentences lie end to end, as rows of embedding tables."""

    tokens: Indices  # [tables, tokens]
    offsets: Indices  # [sentences + 1]
    pairs: Indices  # [pairs, 2], numbers of sentences

    def __len__(self) -> int:
        return len(self.pairs)

    def sentences(self, numbers: Indices, shortest: int = 0) -> tuple[Indices, Indices]:
        """The tokens and offsets of these sentences alone, each extended with PADDING to `shortest` tokens."""
        starts = self.offsets[numbers]
        lengths = self.offsets[numbers + 1] - starts
        extended = np.maximum(lengths, shortest)
        positions = np.arange(extended.max())
        real, kept = positions < lengths[:, None], positions < extended[:, None]
        tokens = np.full((len(self.tokens), extended.sum()), PADDING)
        tokens[:, real[kept]] = self.tokens[:, (starts[:, None] + positions)[real]]
        return tokens, np.concatenate([[0], np.cumsum(extended)])


def upload(indices: Indices, device: torch.device) -> Tensor:
    """Send indices to a device without waiting for it."""
    return torch.tensor(indices).to(device, non_blocking=True)


@dataclass(frozen=True)
class Batch:
    """The pairs of one step, as a network's `forward` gets them. A sentence that occurs in several is here once.

    Shapes are in B pairs, S distinct sentences, T tokens of the longest, and D dimensions of a token's vector.
    Most networks need just `words()`, `lengths`, `first` and `second`, which are on the network's device.

    Args:
        tables: The vectors of the words and then, if `pos` is an input, of the tags. Each is [rows, its share of D],
            and its row 0 is the zero vector of padding. With an encoder, each token has a row of its own.
        encoded: The same pairs on the host and without padding, as MP-CNN's kernels want them.
    """

    tables: Sequence[Tensor]
    encoded: EncodedPairs

    @cached_property
    def tokens(self) -> Tensor:
        """[tables, S, T]: each token's row in each of the `tables`, and 0 after a sentence's end."""
        lengths = np.diff(self.encoded.offsets)
        padded = np.full((len(self.encoded.tokens), len(lengths), lengths.max()), PADDING)
        padded[:, np.arange(lengths.max()) < lengths[:, None]] = self.encoded.tokens
        return upload(padded, self.tables[0].device)

    @cached_property
    def lengths(self) -> Tensor:
        """[S]: each sentence's number of tokens, which is at least the network's `shortest`."""
        return upload(np.diff(self.encoded.offsets), self.tables[0].device)

    @cached_property
    def first(self) -> Tensor:
        """[B]: which of the S sentences is each pair's first."""
        return upload(self.encoded.pairs[:, 0], self.tables[0].device)

    @cached_property
    def second(self) -> Tensor:
        """[B]: which of the S sentences is each pair's second."""
        return upload(self.encoded.pairs[:, 1], self.tables[0].device)

    def words(self) -> Tensor:
        """[S, T, D]: each token's vectors of all the tables, side by side, and zeros after a sentence's end."""
        looked_up = zip(self.tokens, self.tables, strict=True)
        return torch.cat([functional.embedding(rows, table, padding_idx=PADDING) for rows, table in looked_up], dim=2)


class Batches(Protocol):
    """Pairs as the training loop takes them. A batch is whatever the network reads."""

    tables: Sequence[Tensor]
    device: torch.device

    def __len__(self) -> int: ...

    def batch(self, chosen: Indices, swapped: NDArray[np.bool_] | None = None) -> Any: ...

    def by_length(self, most: int) -> Iterator[Indices]: ...


class Batcher:
    """Cuts pairs into batches, without waiting for the device of their tables.

    A sentence of fewer than `shortest` tokens is extended with zero vectors.
    """

    def __init__(self, data: EncodedPairs, tables: Sequence[Tensor], shortest: int) -> None:
        self.tables = tables
        self.device = tables[0].device
        self._data, self._pairs, self._shortest = data, data.pairs, shortest
        self._lengths = np.maximum(np.diff(data.offsets), shortest)

    def __len__(self) -> int:
        return len(self._pairs)

    def batch(self, chosen: Indices, swapped: NDArray[np.bool_] | None = None) -> Batch:
        pairs = self._pairs[chosen]
        if swapped is not None:
            pairs = np.where(swapped[:, None], pairs[:, ::-1], pairs)
        distinct, places = np.unique(pairs.ravel(), return_inverse=True)
        return Batch(self.tables, EncodedPairs(*self._data.sentences(distinct, self._shortest), places.reshape(-1, 2)))

    def by_length(self, most: int) -> Iterator[Indices]:
        """All pairs in groups of at most `most`, so that long sentences don't pad short ones."""
        longest = self._lengths[self._pairs].max(axis=1)
        order = np.lexsort((self._pairs.min(axis=1), longest))
        start = 0
        while start < len(order):
            lengths = longest[order[start : start + most]]
            padded_tokens = 2 * lengths * np.arange(1, len(lengths) + 1)
            fits = (padded_tokens <= SCORING_TOKENS) & (lengths <= 2 * lengths[0] + 8)
            count = max(1, int(fits.sum()))
            yield order[start : start + count]
            start += count
