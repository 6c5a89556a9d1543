"""Run a transformer over texts of any lengths, with little padding."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .batching import Indices

SPECIAL = -1  # the side of a token that the tokenizer added, such as [CLS]


class Tokens(NamedTuple):
    """A text, or two joined into one. Each array has an item for each token."""

    ids: Indices
    types: Indices  # as the transformer expects them
    sides: Indices  # 0 in the first text, 1 in the second, or SPECIAL


class _Pass(NamedTuple):
    """Limits on what goes through the transformer at once."""

    tokens: int
    padding: int  # so many tokens cost about as much as starting another pass


_ON_CPU, _ON_GPU = _Pass(tokens=2048, padding=64), _Pass(tokens=16384, padding=4096)


class TokenReader(nn.Module):
    """`transformer` is called as Hugging Face's models are. It gets at most `most_tokens` of a text at a time."""

    def __init__(self, transformer: nn.Module, most_tokens: int, takes_types: bool) -> None:
        super().__init__()
        self.transformer, self._most_tokens, self._takes_types = transformer, most_tokens, takes_types

    def forward(self, texts: Sequence[Tokens]) -> Tensor:
        """The vectors of all the texts' tokens, end to end: [tokens, dim]."""
        device = next(self.parameters()).device
        ids, types, _ = np.pad(np.concatenate(texts, axis=1), [(0, 0), (0, 1)])  # the last token is the padding
        starts = np.cumsum([0, *(len(text.ids) for text in texts)])
        pieces = [
            start + window
            for start, text in zip(starts, texts, strict=False)
            for window in windows(text.sides, self._most_tokens)
        ]
        vectors, owners = [], []
        for rows in _padded_groups(pieces, _ON_CPU if device.type == "cpu" else _ON_GPU):
            attended = rows >= 0
            attended[:, 0] = True  # attention needs something to look at, even in an empty text
            inputs = {"input_ids": ids[rows], "attention_mask": attended.astype(np.int64)}
            if self._takes_types:
                inputs["token_type_ids"] = types[rows]
            output = self.transformer(**{name: torch.tensor(each, device=device) for name, each in inputs.items()})
            vectors.append(output.last_hidden_state.flatten(0, 1))
            owners.append(rows.ravel())
        # A special token is in each window of its text, and keeps the vector from one.
        tokens, places = np.unique(np.concatenate(owners), return_index=True)
        return torch.cat(vectors).index_select(0, torch.tensor(places[tokens >= 0], device=device))


def windows(sides: Indices, most: int) -> list[Indices]:
    """Positions to read together: all if they fit, or else the special tokens with an equal share of each text."""
    if len(sides) <= most:
        return [np.arange(len(sides))]
    special = sides == SPECIAL
    room = most - special.sum() - 1  # both texts' shares may be rounded up
    count = math.ceil((~special).sum() / room)
    shares = [np.array_split(np.flatnonzero(sides == side), count) for side in (0, 1)]
    return [np.sort(np.concatenate([np.flatnonzero(special), *both])) for both in zip(*shares, strict=True)]


def _padded_groups(pieces: Sequence[Indices], limits: _Pass) -> Iterator[Indices]:
    """The pieces as rows of matrices, filled up with -1. Those of similar lengths go together."""
    pieces = sorted(pieces, key=len, reverse=True)
    lengths = np.array([len(piece) for piece in pieces])
    start = 0
    while start < len(pieces):
        width = max(1, lengths[start])
        candidates = lengths[start : start + max(1, limits.tokens // width)]
        count = int((np.cumsum(width - candidates) <= limits.padding).sum())
        rows = np.full((count, width), -1)
        rows[np.arange(width) < candidates[:count, None]] = np.concatenate(pieces[start : start + count])
        yield rows
        start += count


def by_length(texts: Sequence[Tokens], most: int) -> Iterator[Indices]:
    """The numbers of all texts, shortest first, in groups of at most `most`."""
    order = np.argsort([len(text.ids) for text in texts], kind="stable")
    return (order[start : start + most] for start in range(0, len(order), most))
