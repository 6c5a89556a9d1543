"""A batch without padding: its tokens lie end to end, and each distinct word is listed once."""

from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from ...training.batching import PADDING, Batch, upload


class BatchTokens:
    """The tokens of a batch's pairs, and the distinct words among them. The host sorts, and sends one array.

    Sentences 2i and 2i + 1 are pair i, even if another pair has one of them too: each gradient then has one writer.
    A word is a row of one table, so a token is as many words as there are tables.
    """

    def __init__(self, batch: Batch) -> None:
        rows, offsets = batch.encoded.sentences(batch.encoded.pairs.ravel())
        self.sentences, self.tables, tokens = len(offsets) - 1, *rows.shape
        table_starts = np.cumsum([0, *map(len, batch.tables)])
        keys = (rows + table_starts[:-1, None]).ravel()
        order = np.argsort(keys, kind="stable")
        is_new = np.diff(keys[order], prepend=-1) > 0
        starts, uses = np.flatnonzero(is_new), order % tokens
        numbers = np.empty_like(order)
        numbers[order] = np.cumsum(is_new) - 1

        parts = [rows.ravel(), offsets, numbers.reshape(rows.shape).T.ravel(), uses, [*starts, len(uses)], uses[starts]]
        sent = upload(np.concatenate(parts, dtype=np.int32), batch.tables[0].device).split([*map(len, parts)])
        self.offsets = sent[1]  # [sentences + 1]
        self.numbers = sent[2]  # [tokens, tables], of the words of each token
        self.uses, self.use_offsets = sent[3:5]  # the tokens of each word, end to end, and [words + 1]
        self.first_uses = sent[5]  # [words]

        # For each table: the numbers of its words, and its columns of Dim.
        spans = pairwise(np.searchsorted(keys[order[starts]], table_starts).tolist())
        columns = pairwise(np.cumsum([0, *(table.shape[1] for table in batch.tables)]).tolist())
        self.by_table = [(slice(*span), slice(*own)) for span, own in zip(spans, columns, strict=True)]
        looked_up = zip(sent[0].view(rows.shape), batch.tables, strict=True)
        self.embedded = torch.cat([functional.embedding(*each, padding_idx=PADDING) for each in looked_up], dim=1)
