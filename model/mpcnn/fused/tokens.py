"""A batch without padding: its tokens lie end to end, and each distinct word is listed once."""

from typing import NamedTuple

import numpy as np
import torch

from ...batching import PADDING, Batch, Indices
from .buffers import Buffers, gradient, values
from .jit import Floats
from .simd import LANES


class Words(NamedTuple):
    """The distinct rows that a batch uses of one table."""

    keys: Indices  # the rows of the table
    vectors: Floats
    columns: slice  # of Dim
    numbers: slice  # among the distinct words of all tables


class Tokens:
    def __init__(self, batch: Batch, buffers: Buffers) -> None:
        lengths = batch.lengths.numpy()
        packed = batch.tokens.numpy()[:, np.arange(batch.tokens.shape[2]) < lengths[:, None]]
        self.tables = batch.tables
        self.dim = sum(table.shape[1] for table in batch.tables)
        self.learning = torch.is_grad_enabled()
        self.learning_embeddings = self.learning and any(table.requires_grad for table in batch.tables)
        self.offsets = np.concatenate([[0], np.cumsum(lengths)])  # [sentences + 1]
        self.numbers = np.empty(packed.T.shape, np.int64)  # [tokens, tables], of distinct words
        self.words: list[Words] = []
        # Rows start on cache lines.
        shape = packed.shape[1], -(-self.dim // LANES) * LANES
        self.embedded = buffers.zeros("embedded", *shape)  # [tokens, Dim and a little]
        column = count = 0
        for index, table in enumerate(batch.tables):
            keys, numbers = np.unique(packed[index], return_inverse=True)
            words = Words(
                keys, values(table)[keys], slice(column, column + table.shape[1]), slice(count, count + len(keys))
            )
            self.words.append(words)
            self.numbers[:, index] = count + numbers
            self.embedded[:, words.columns] = words.vectors[numbers]
            column, count = words.columns.stop, words.numbers.stop
        self.distinct = count
        # Kernels add the gradient of the embeddings by token, or by distinct word, whichever they have.
        self.d_embedded = buffers.zeros("d_embedded", *(shape if self.learning_embeddings else (0, 0)))
        self.d_words = buffers.zeros("d_words", count * self.learning_embeddings, self.dim)

    def backward(self, buffers: Buffers) -> None:
        """Pass the gradient of the embeddings on to their tables."""
        d_words, d_embedded = torch.from_numpy(self.d_words), torch.from_numpy(self.d_embedded)
        for table, words, numbers in zip(self.tables, self.words, self.numbers.T, strict=True):
            if table.requires_grad:
                d_words[:, words.columns].index_add_(0, torch.from_numpy(numbers), d_embedded[:, words.columns])
                d_table = gradient(table, buffers)
                d_table[words.keys] = self.d_words[words.numbers, words.columns]
                d_table[PADDING] = 0
