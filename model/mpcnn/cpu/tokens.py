"""A batch without padding: its tokens lie end to end, and each distinct word is listed once."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from ...training.batching import PADDING, Batch, Indices
from ...training.optimizer import Step
from .buffers import Buffers, round_up, values
from .jit import Floats, Floats2, Ints1, kernel
from .simd import LANES, add, load


class Words(NamedTuple):
    """The distinct rows that a batch uses of one table."""

    keys: Indices  # the rows of the table
    vectors: Floats
    columns: slice  # of Dim
    span: slice  # their numbers among the distinct words of all tables


class BatchTokens:
    """A batch's tokens end to end, with the distinct words among them."""

    def __init__(self, batch: Batch, buffers: Buffers) -> None:
        packed = batch.encoded.tokens
        self.tables = batch.tables
        self.learning = torch.is_grad_enabled()
        self.learning_embeddings = self.learning and any(table.requires_grad for table in batch.tables)
        self.offsets = batch.encoded.offsets  # [sentences + 1]
        self.numbers = np.empty(packed.T.shape, np.int64)  # [tokens, tables], of distinct words
        self.words: list[Words] = []
        dim = sum(table.shape[1] for table in batch.tables)
        shape = packed.shape[1], round_up(dim, LANES)
        self.embedded = buffers.zeros("embedded", *shape)  # [tokens, Dim], padded to whole lanes
        column = count = 0
        for index, table in enumerate(batch.tables):
            keys, numbers = np.unique(packed[index], return_inverse=True)
            columns, span = slice(column, column + table.shape[1]), slice(count, count + len(keys))
            words = Words(keys, values(table)[keys], columns, span)
            self.words.append(words)
            self.numbers[:, index] = count + numbers
            self.embedded[:, words.columns] = words.vectors[numbers]
            column, count = words.columns.stop, words.span.stop
        self.distinct = count
        # Kernels add the gradient of the embeddings by token, or by distinct word, whichever they have.
        self.d_embedded = buffers.zeros("d_embedded", *(shape if self.learning_embeddings else (0, 0)))
        self.d_words = buffers.zeros("d_words", count * self.learning_embeddings, dim)

    def backward(self, buffers: Buffers, due: Mapping[torch.Tensor, Step]) -> None:
        """Pass the embeddings' gradient on to their tables, or take their steps that are `due`. Tables have no L2."""
        for table, words, numbers in zip(self.tables, self.words, self.numbers.T, strict=True):
            if table.requires_grad:
                _add_rows(self.d_embedded[:, words.columns], numbers.copy(), self.d_words[:, words.columns])
                d_vectors = self.d_words[words.span, words.columns]
                d_vectors[words.keys == PADDING] = 0
                if table in due:
                    values(table)[words.keys] -= due[table].rate * d_vectors
                else:
                    buffers.row_gradient(table, words.keys)[words.keys] = d_vectors


@kernel
def _add_rows(rows: Floats2, places: Ints1, out: Floats2) -> None:
    """`out[places] += rows`, where places may repeat."""
    for i in range(len(rows)):
        for d in range(0, rows.shape[1], LANES):
            add(out[places[i]], d, load(rows[i], d))
