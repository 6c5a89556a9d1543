"""Sentence pairs as arrays, and the batches that networks read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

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


class Batch(NamedTuple):
    """The pairs of one step, as tensors. A sentence that occurs in several of them is here once."""

    tables: Sequence[Tensor]  # each [rows, its share of Dim]
    tokens: Tensor  # [tables, sentences, longest], filled up with PADDING
    lengths: Tensor  # [sentences]
    first: Tensor  # [pairs], numbers of sentences
    second: Tensor  # [pairs]

    def words(self) -> Tensor:
        """[sentences, longest, Dim]: each token's vectors of all the tables, side by side, and zeros as padding."""
        looked_up = zip(self.tokens, self.tables, strict=True)
        return torch.cat([functional.embedding(rows, table, padding_idx=PADDING) for rows, table in looked_up], dim=2)


class Batches(Protocol):
    """Pairs as the training loop takes them. A batch is whatever the network reads."""

    tables: Sequence[Tensor]
    device: torch.device

    def __len__(self) -> int: ...

    def upload(self, indices: Indices) -> Tensor: ...

    def batch(self, chosen: Indices, swapped: NDArray[np.bool_] | None = None) -> Any: ...

    def by_length(self, most: int) -> Iterator[Indices]: ...


class Batcher:
    """Keeps pairs on the device of their tables, and cuts batches without waiting for it.

    A sentence of fewer than `shortest` tokens is extended with zero vectors.
    """

    def __init__(self, data: EncodedPairs, tables: Sequence[Tensor], shortest: int) -> None:
        self.tables = tables
        self.device = tables[0].device
        self._pairs = data.pairs
        self._lengths = np.maximum(np.diff(data.offsets), shortest)
        self._shortest = shortest
        self._offsets = self.upload(data.offsets)
        self._tokens = self.upload(np.pad(data.tokens, [(0, 0), (0, 1)], constant_values=PADDING))

    def __len__(self) -> int:
        return len(self._pairs)

    def upload(self, indices: Indices) -> Tensor:
        return torch.tensor(indices).to(self.device, non_blocking=True)

    def batch(self, chosen: Indices, swapped: NDArray[np.bool_] | None = None) -> Batch:
        pairs = self._pairs[chosen]
        if swapped is not None:
            pairs = np.where(swapped[:, None], pairs[:, ::-1], pairs)
        distinct, places = np.unique(pairs.ravel(), return_inverse=True)
        first, second = self.upload(places.reshape(-1, 2).T.copy())
        sentences = self.upload(distinct)
        starts, ends = self._offsets[sentences], self._offsets[sentences + 1]
        longest = int(self._lengths[distinct].max())
        positions = starts[:, None] + torch.arange(longest, device=self.device)
        tokens = self._tokens[:, positions.masked_fill(positions >= ends[:, None], -1)]
        return Batch(self.tables, tokens, (ends - starts).clamp(min=self._shortest), first, second)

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
