"""A transformer that reads both sentences as one text, and a head that scores them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..tasks.kinds import kind_of
from ..tasks.target import Target
from ..training.batching import Indices
from .fine_tuning import CrossTuning
from .network import FineTunedNetwork
from .token_reader import TokenReader, Tokens, by_length

_MIDDLING_COSINE, _COSINE_SLOPE = 0.7, 5.0  # the untrained line; training moves it


class JoinedPairs:
    """Pairs as `Batches`. `join` makes the tokens of two texts."""

    tables: Sequence[Tensor] = ()

    def __init__(
        self, pairs: Sequence[tuple[str, str]], join: Callable[[str, str], Tokens], device: torch.device
    ) -> None:
        self._pairs, self._join, self.device = pairs, join, device
        self._joined = [join(a, b) for a, b in pairs]

    def __len__(self) -> int:
        return len(self._pairs)

    def upload(self, indices: Indices) -> Tensor:
        return torch.tensor(indices, device=self.device)

    def batch(self, chosen: Indices, swapped: NDArray[np.bool_] | None = None) -> list[Tokens]:
        if swapped is None:
            return [self._joined[number] for number in chosen]
        return [
            self._join(*reversed(self._pairs[number])) if swap else self._joined[number]
            for number, swap in zip(chosen, swapped, strict=True)
        ]

    def by_length(self, most: int) -> Iterator[Indices]:
        return by_length(self._joined, most)


class CosineStartHead(nn.Linear):
    """Compares the mean vectors of the two sentences, and starts as a line through their cosine.

    With little attention across, that is nearly a sentence encoder's own score, so training starts from all that the
    encoder already knows of similarity.
    """

    def __init__(self, dim: int, outputs: int, *, ordered: bool) -> None:
        super().__init__(1 + (4 if ordered else 3) * dim, outputs)
        self._ordered = ordered
        with torch.no_grad():
            self.bias.zero_()
            self.weight.zero_()[0, 0] = outputs == 1  # no class is known to follow the cosine

    def forward(self, vectors: Tensor, pairs: Sequence[Tokens]) -> Tensor:  # type: ignore[override]
        a, b = _side_means(vectors, pairs)
        cosine = _COSINE_SLOPE * (functional.cosine_similarity(a, b) - _MIDDLING_COSINE)
        features = [cosine[:, None], (a + b) / 2, (a - b).abs(), a * b, *([a - b] if self._ordered else [])]
        return super().forward(torch.cat(features, dim=1))


class FirstTokenHead(nn.Linear):
    """Reads the vector of each pair's first token, such as [CLS], as in BERT's fine-tuning (Devlin et al. 2019)."""

    def __init__(self, dim: int, outputs: int) -> None:
        super().__init__(dim, outputs)
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, vectors: Tensor, pairs: Sequence[Tokens]) -> Tensor:  # type: ignore[override]
        starts = np.cumsum([0, *(len(pair.ids) for pair in pairs[:-1])])
        return super().forward(vectors.index_select(0, torch.tensor(starts, device=vectors.device)))


class CrossEncoder(FineTunedNetwork):
    """A network that reads each sentence with the other in view. Its head gets the vectors of all their tokens."""

    def __init__(self, reader: TokenReader, dim: int, tuning: CrossTuning, target: Target) -> None:
        super().__init__(reader, tuning, update_embeddings=tuning.update_embeddings)
        self._attention_across, self._mixed = tuning.attention_across, tuning.precision == "bfloat16"
        outputs = self.loss(target).outputs
        if tuning.head == "first_token":
            self.head = FirstTokenHead(dim, outputs)
        else:
            self.head = CosineStartHead(dim, outputs, ordered=kind_of(target).ordered)

    def forward(self, pairs: Sequence[Tokens]) -> Tensor:
        device = next(self.parameters()).device
        with torch.autocast(device.type, torch.bfloat16) if self._mixed and self.training else nullcontext():
            vectors = self.reader(pairs, self._attention_across)
        outputs: Tensor = self.head(vectors.float(), pairs)
        return outputs


def _side_means(vectors: Tensor, pairs: Sequence[Tokens]) -> tuple[Tensor, ...]:
    """[tokens, dim] -> [pairs, dim] for each side. An empty sentence's mean is zero."""
    sides = np.concatenate([pair.sides for pair in pairs])
    members = np.concatenate([np.flatnonzero(sides == side) for side in (0, 1)])
    starts = np.cumsum([0, *(np.count_nonzero(pair.sides == side) for side in (0, 1) for pair in pairs)])[:-1]
    rows, offsets = (torch.tensor(each, device=vectors.device) for each in (members, starts))
    return functional.embedding_bag(rows, vectors, offsets, mode="mean").chunk(2)
