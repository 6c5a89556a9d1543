"""Run a transformer over texts of any lengths, with little padding."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..memory import memory_shortage
from ..training.batching import Indices, upload
from .packed import skips_padding

SPECIAL = -1  # the side of a token that the tokenizer added, such as [CLS]
_MOST_REPEATED = 0.75  # of a window: the longest text that goes whole into each, so that the other still advances


class Tokens(NamedTuple):
    """A text, or two joined into one. Each array has an item for each token."""

    ids: Indices
    types: Indices  # as the transformer expects them
    sides: Indices  # 0 in the first text, 1 in the second, or SPECIAL

    @classmethod
    def of(cls, encoding: Any) -> "Tokens":
        """From what a Hugging Face tokenizer gives."""
        sides = [SPECIAL if side is None else side for side in encoding.sequence_ids]
        return cls(*np.array([encoding.ids, encoding.type_ids, sides], np.int64))


class _Pass(NamedTuple):
    """Limits on what goes through the transformer at once."""

    tokens: int
    padding: int  # so many tokens cost about as much as starting another pass


_UNSEEN = torch.finfo(torch.float32).min  # the bias on a token that gets no attention
_ON_CPU, _ON_GPU = _Pass(tokens=2048, padding=80), _Pass(tokens=16384, padding=4096)
_PACKED = _Pass(tokens=2048, padding=2048)


class WindowReader(nn.Module):
    """A module that runs a transformer over texts, at most `most_tokens` of each at a time.

    `transformer` is called as Hugging Face's models are. A subclass says which of its outputs is wanted.
    """

    repeats_shorter = True  # as in `windows`

    def __init__(self, transformer: nn.Module, most_tokens: int, takes_types: bool, padding_id: int = 0) -> None:
        super().__init__()
        self.transformer, self._most_tokens, self._takes_types = transformer, most_tokens, takes_types
        self._padding_id = padding_id
        self.sliding_window = window = _sliding_window(transformer, most_tokens)
        # How far its sliding-window layers look to either side. Some models count the token itself in their window.
        reaches = [None] if window is None else [window, window - 1]
        understood = [reach for reach in reaches if self._understands_biases(reach)]
        self._takes_biases, self._reach = bool(understood), next(iter(understood), None)

    def _output(self, **inputs: Any) -> Tensor:
        """The transformer's output for a padded batch, with a row for each text."""
        raise NotImplementedError

    def _read_windows(
        self, texts: Sequence[Tokens], attention_across: float, first_only: bool
    ) -> tuple[list[Tensor], list[Indices]]:
        """The output of each pass, and the positions of its tokens in the texts laid end to end, [windows, width].

        `first_only` says that only each window's first token is wanted, which spares packed layers some work.
        """
        device = next(self.parameters()).device
        padding = [[self._padding_id], [0], [0]]  # at position -1
        tokens = np.concatenate([*texts, padding], axis=1)
        pieces = [
            start + window
            for start, text in zip(_starts(texts), texts, strict=True)
            for window in windows(text.sides, self._most_tokens, repeats_shorter=self.repeats_shorter)
        ]
        is_packed = skips_padding(self)
        groups = list(_padded_groups(pieces, _PACKED if is_packed else _ON_CPU if device.type == "cpu" else _ON_GPU))
        outputs, options = [], {"first_only": first_only} if is_packed else {}
        for rows in groups:
            real = rows >= 0
            real[:, 0] = True  # attention needs something to look at, even in an empty text
            ids, types, sides, mask = upload(np.stack([*tokens[:, rows], real], dtype=np.int64), device)
            outputs.append(self.read(ids, types, sides, mask, attention_across, **options))
        return outputs, groups

    def read(
        self, ids: Tensor, types: Tensor, sides: Tensor, mask: Tensor, attention_across: float = 1.0, **options: bool
    ) -> Tensor:
        """One pass: the transformer's output for tensors of [windows, width]."""
        inputs: dict[str, Any] = {"input_ids": ids, "attention_mask": mask, **options}
        if self._takes_types:
            inputs["token_type_ids"] = types
        # Given the usual mask, the library waits for a GPU to tell whether it holds any padding.
        if self._takes_biases and (attention_across != 1 or ids.device.type != "cpu"):
            is_across = sides[:, None, :, None] + sides[:, None, None, :] == 1
            biases = _as_biases(mask) + math.log(attention_across) * is_across
            inputs["attention_mask"] = _by_layer(biases, self._reach)
        return self._output(**inputs)

    @torch.no_grad()
    def _understands_biases(self, reach: int | None) -> bool:
        """Whether a mask of biases does what the usual one does. It won't in a model that reads left to right."""
        length = 3 + (reach or 0)
        ids = torch.tensor([[4 + place % 3 for place in range(length)] + [self._padding_id]])
        mask = torch.tensor([[1] * length + [0]])
        try:
            usual = self._output(input_ids=ids, attention_mask=mask)
            biased = self._output(input_ids=ids, attention_mask=_by_layer(_as_biases(mask), reach))
        except (RuntimeError, ValueError, IndexError, AssertionError, AttributeError, TypeError) as error:
            if memory_shortage(error):
                raise
            return False
        return bool(biased.shape == usual.shape and torch.allclose(biased[:, :length], usual[:, :length], atol=1e-3))


class TokenReader(WindowReader):
    """A module that gives a transformer's vector for each token of some texts."""

    def forward(self, texts: Sequence[Tokens], attention_across: float = 1.0) -> Tensor:
        """The vectors of all the texts' tokens, end to end: [tokens, dim].

        `attention_across` is a factor on the attention between two joined texts, where the transformer allows one.
        """
        vectors, positions = self._read_tokens(texts, attention_across, first_only=False)
        distinct, places, counts = np.unique(positions, return_index=True, return_counts=True)
        real = distinct >= 0
        # A special token is in each window of its text, and keeps its vector from one of them.
        found = vectors.index_select(0, upload(places[real], vectors.device))
        # A text that went whole into each window has met every part of the other, and gets its mean over them.
        repeated = np.flatnonzero((counts[real] > 1) & (np.concatenate([text.sides for text in texts]) != SPECIAL))
        if not len(repeated):
            return found
        return found.index_copy(0, upload(repeated, vectors.device), pooled(vectors, positions, repeated, "mean"))

    def first_vectors(self, texts: Sequence[Tokens], attention_across: float = 1.0) -> Tensor:
        """[texts, dim]: the vector of each text's first token, a special one, as its mean over the text's windows."""
        return pooled(*self._read_tokens(texts, attention_across, first_only=True), _starts(texts), "mean")

    def _read_tokens(
        self, texts: Sequence[Tokens], attention_across: float, first_only: bool
    ) -> tuple[Tensor, Indices]:
        """Every vector that the transformer gives, and its token's position in the texts laid end to end."""
        outputs, groups = self._read_windows(texts, attention_across, first_only)
        return torch.cat([output.flatten(0, 1) for output in outputs]), np.concatenate(groups, axis=None)

    def _output(self, **inputs: Any) -> Tensor:
        vectors: Tensor = self.transformer(**inputs).last_hidden_state
        return vectors


class LogitReader(WindowReader):
    """A module that gives the logits of a transformer which ends in a classification head."""

    def forward(self, texts: Sequence[Tokens], attention_across: float = 1.0) -> tuple[Tensor, Indices]:
        """The logits of each window, [windows, labels], and the number of its text."""
        outputs, groups = self._read_windows(texts, attention_across, first_only=True)  # as BERT's heads read
        firsts = np.concatenate([rows[:, 0] for rows in groups])
        return torch.cat(outputs), np.searchsorted(_starts(texts), firsts, side="right") - 1

    def _output(self, **inputs: Any) -> Tensor:
        logits: Tensor = self.transformer(**inputs).logits
        return logits


def pooled(rows: Tensor, keys: Indices, wanted: Indices, mode: Literal["mean", "max"]) -> Tensor:
    """For each of the rising `wanted`, the mean or the maximum of the `rows` that have it as their key."""
    places = np.flatnonzero(np.isin(keys, wanted))
    places = places[np.argsort(keys[places], kind="stable")]
    offsets = np.searchsorted(keys[places], wanted)
    return functional.embedding_bag(upload(places, rows.device), rows, upload(offsets, rows.device), mode=mode)


def _sliding_window(transformer: nn.Module, most_tokens: int) -> int | None:
    """The window of those layers that attend only to nearby tokens, as ModernBERT's do, if a text can outgrow it."""
    config: Any = getattr(transformer, "config", None)
    if "sliding_attention" not in (getattr(config, "layer_types", None) or ()):
        return None
    return int(config.sliding_window) if config.sliding_window < most_tokens else None


def _starts(texts: Sequence[Tokens]) -> Indices:
    return np.cumsum([0, *(len(text.ids) for text in texts[:-1])])


def _as_biases(mask: Tensor) -> Tensor:
    """[texts, width] of 0 and 1 -> [texts, 1, width, width], to be added to the attention's scores."""
    biases = torch.where(mask == 1, 0.0, _UNSEEN)
    return biases[:, None, None, :].repeat(1, 1, mask.shape[1], 1)


def _by_layer(biases: Tensor, reach: int | None) -> Tensor | dict[str, Tensor]:
    """The mask for each kind of layer. The library would use a single one as it is, even in a sliding window."""
    if reach is None:
        return biases
    places = torch.arange(biases.shape[-1], device=biases.device)
    distances = (places[:, None] - places).abs()
    # Padding that is far from any real token still sees itself.
    nearby = biases.masked_fill(distances > reach, _UNSEEN).masked_fill(distances == 0, 0)
    return {"full_attention": biases, "sliding_attention": nearby}


def windows(sides: Indices, most: int, *, repeats_shorter: bool = True) -> list[Indices]:
    """Positions to read together: all if they fit, or else the special tokens with a part of the longer text.

    The shorter text goes whole into each window. If it is too long for that, or without `repeats_shorter`, each has
    an equal share of both.
    """
    if len(sides) <= most:
        return [np.arange(len(sides))]
    special = np.flatnonzero(sides == SPECIAL)
    shorter, longer = sorted((np.flatnonzero(sides == side) for side in (0, 1)), key=len)
    room = most - len(special)
    if repeats_shorter and shorter_fits(sides, most):
        count = math.ceil(len(longer) / (room - len(shorter)))
        shares = [shorter] * count
    else:
        count = math.ceil((len(shorter) + len(longer)) / (room - 1))  # both shares may be rounded up
        shares = np.array_split(shorter, count)
    parts = zip(shares, np.array_split(longer, count), strict=True)
    return [np.sort(np.concatenate([special, share, part])) for share, part in parts]


def shorter_fits(sides: Indices, most: int) -> bool:
    """Whether there are two texts, and the shorter leaves enough of a window for a part of the other."""
    shorter = min(np.count_nonzero(sides == side) for side in (0, 1))
    return bool(0 < shorter <= _MOST_REPEATED * (most - np.count_nonzero(sides == SPECIAL)))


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
