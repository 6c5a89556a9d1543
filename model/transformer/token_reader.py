"""Run a transformer over texts of any lengths, with little padding."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..memory import memory_shortage
from ..training.batching import Indices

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


_ON_CPU, _ON_GPU = _Pass(tokens=2048, padding=80), _Pass(tokens=16384, padding=4096)


class TokenReader(nn.Module):
    """A module that gives a transformer's vector for each token of some texts.

    `transformer` is called as Hugging Face's models are. It gets at most `most_tokens` of a text at a time.
    """

    def __init__(self, transformer: nn.Module, most_tokens: int, takes_types: bool) -> None:
        super().__init__()
        self.transformer, self._most_tokens, self._takes_types = transformer, most_tokens, takes_types
        self._takes_biases = _takes_biases(transformer)

    def forward(self, texts: Sequence[Tokens], attention_across: float = 1.0) -> Tensor:
        """The vectors of all the texts' tokens, end to end: [tokens, dim].

        `attention_across` is a factor on the attention between two joined texts, where the transformer allows one.
        """
        vectors, positions = self._read_windows(texts, attention_across)
        # A special token is in each window of its text, and keeps its vector from one of them.
        distinct, places = np.unique(positions, return_index=True)
        return vectors.index_select(0, torch.tensor(places[distinct >= 0], device=vectors.device))

    def first_vectors(self, texts: Sequence[Tokens], attention_across: float = 1.0) -> Tensor:
        """[texts, dim]: the vector of each text's first token, a special one, as its mean over the text's windows."""
        vectors, positions = self._read_windows(texts, attention_across)
        places = np.flatnonzero(np.isin(positions, starts := _starts(texts)))
        places = places[np.argsort(positions[places], kind="stable")]
        offsets = np.searchsorted(positions[places], starts)
        rows, bags = (torch.tensor(each, device=vectors.device) for each in (places, offsets))
        return functional.embedding_bag(rows, vectors, bags, mode="mean")

    def _read_windows(self, texts: Sequence[Tokens], attention_across: float) -> tuple[Tensor, Indices]:
        """Every vector that the transformer gives, and its token's position in the texts laid end to end."""
        device = next(self.parameters()).device
        tokens = np.pad(np.concatenate(texts, axis=1), [(0, 0), (0, 1)])  # position -1 is the padding
        pieces = [
            start + window
            for start, text in zip(_starts(texts), texts, strict=True)
            for window in windows(text.sides, self._most_tokens)
        ]
        groups = list(_padded_groups(pieces, _ON_CPU if device.type == "cpu" else _ON_GPU))
        vectors = [self._read(Tokens(*tokens[:, rows]), rows >= 0, attention_across, device) for rows in groups]
        return torch.cat(vectors), np.concatenate(groups, axis=None)

    def _read(self, padded: Tokens, real: NDArray[np.bool_], attention_across: float, device: torch.device) -> Tensor:
        """Arrays of [texts, width] -> [texts × width, dim]"""
        ids, types, sides, mask = (torch.tensor(each, dtype=torch.int64, device=device) for each in (*padded, real))
        mask[:, 0] = 1  # attention needs something to look at, even in an empty text
        if attention_across != 1 and self._takes_biases:
            is_across = sides[:, None, :, None] + sides[:, None, None, :] == 1
            mask = _as_biases(mask) + math.log(attention_across) * is_across
        more = {"token_type_ids": types} if self._takes_types else {}
        vectors: Tensor = self.transformer(input_ids=ids, attention_mask=mask, **more).last_hidden_state
        return vectors.flatten(0, 1)


def _starts(texts: Sequence[Tokens]) -> Indices:
    return np.cumsum([0, *(len(text.ids) for text in texts[:-1])])


def _as_biases(mask: Tensor) -> Tensor:
    """[texts, width] of 0 and 1 -> [texts, 1, width, width], to be added to the attention's scores."""
    biases = torch.where(mask == 1, 0.0, torch.finfo(torch.float32).min)
    return biases[:, None, None, :].repeat(1, 1, mask.shape[1], 1)


@torch.no_grad()
def _takes_biases(transformer: nn.Module) -> bool:
    """Whether it understands a mask in that form. BERT and its like do; a model that reads left to right doesn't."""
    ids, mask = torch.tensor([[4, 5, 6, 0]]), torch.tensor([[1, 1, 1, 0]])
    usual = transformer(input_ids=ids, attention_mask=mask).last_hidden_state
    try:
        biased = transformer(input_ids=ids, attention_mask=_as_biases(mask)).last_hidden_state
    except (RuntimeError, ValueError, IndexError, AssertionError) as error:
        if memory_shortage(error):
            raise
        return False
    return bool(biased.shape == usual.shape and torch.allclose(biased[:, :3], usual[:, :3], atol=1e-3))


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
