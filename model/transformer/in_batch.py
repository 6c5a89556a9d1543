"""The objective of retrieval: a query must pick its own document among all those of its batch."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..tasks.retrieval import Relevance
from ..training.batching import Indices

SCALE = 20.0  # of the cosines, as in sentence-transformers' MultipleNegativesRankingLoss
_NEIGHBOURS = 4  # pairs that go into a batch together because their words are alike
_MINED_AT_ONCE = 4096  # pairs among which neighbours are sought


class InBatch:
    """The loss of Henderson et al. (2017), in which no text of a query's own cluster counts as a negative.

    A batch has `batch_size` right pairs, and for each one of the negatives that were given for its query. Hard
    negatives are mined by TF-IDF over the `tokens` of each side. They are the documents of other right pairs, which go
    into the same batch, so no text is read twice.
    """

    def __init__(self, relevance: Relevance, tokens: Sequence[Sequence[Indices]], batch_size: int) -> None:
        self._relevance, self._batch_size, self._right = relevance, batch_size, np.flatnonzero(relevance.right)
        self._negatives: dict[int, list[int]] = defaultdict(list)
        for row in np.flatnonzero(~relevance.right).tolist():
            self._negatives[relevance.queries[row]].append(row)
        weights = _tf_idf([text for side in tokens for text in side])
        self._queries, self._documents = weights[: len(tokens[0])], weights[len(tokens[0]) :]
        self.steps = math.ceil(len(self._right) / batch_size)

    def batches(self, random: np.random.Generator) -> Sequence[Indices]:
        parts = np.array_split(random.permutation(self._right), math.ceil(len(self._right) / _MINED_AT_ONCE))
        sets = [rows for part in parts for rows in self._neighbours(part)]
        order = np.concatenate([sets[number] for number in random.permutation(len(sets))])
        batches = []
        for rows in np.split(order, self._batch_size * np.arange(1, self.steps)):
            given = filter(None, map(self._negatives.get, self._relevance.queries[rows]))
            batches.append(np.array([*rows, *(random.choice(some) for some in given)]))
        return batches

    def losses(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """`outputs` is [rows, rows]: the cosine of each row's query with each row's document."""
        chosen, places = rows.cpu().numpy(), torch.arange(len(rows), device=rows.device)
        rivals = self._relevance.wrong(chosen, chosen) | np.eye(len(chosen), dtype=bool)
        logits = (SCALE * outputs).masked_fill(~torch.tensor(rivals, device=rows.device), -math.inf)
        right = self._relevance.right[chosen]
        shares = torch.tensor(right / right.mean(), dtype=outputs.dtype, device=rows.device)
        return shares * functional.cross_entropy(logits, places, reduction="none")

    def _neighbours(self, rows: Indices) -> Iterator[Indices]:
        """Deal the rows into sets: each a pair, with the free ones whose documents most resemble its query."""
        likeness = (self._queries[rows] @ self._documents[rows].T).toarray() * self._relevance.wrong(rows, rows)
        free = np.ones(len(rows), bool)
        for first in range(len(rows)):
            if free[first]:
                free[first] = False
                others = np.flatnonzero(free)
                nearest = others[np.argsort(-likeness[first, others], kind="stable")[: _NEIGHBOURS - 1]]
                free[nearest] = False
                yield rows[[first, *nearest]]


def _tf_idf(texts: Sequence[Indices]) -> Any:
    """A sparse row of length 1 for each text, or of zeros if it has only tokens that all have."""
    from scipy.sparse import csr_array

    distinct = [np.unique(text) for text in texts]
    tokens, owners = np.concatenate(distinct), np.repeat(np.arange(len(texts)), list(map(len, distinct)))
    weights = np.log(len(texts) / np.bincount(tokens)[tokens])
    weights /= np.sqrt(np.bincount(owners, weights**2))[owners].clip(min=1e-12)
    kept = weights > 0
    shape = len(texts), tokens.max(initial=0) + 1
    return csr_array((weights[kept].astype(np.float32), (owners[kept], tokens[kept])), shape)
