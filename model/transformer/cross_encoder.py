"""A transformer that reads both sentences as one text, and a head that scores them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..tasks.kinds import kind_of
from ..tasks.target import Target
from ..training.batching import Indices, upload
from .fine_tuning import CrossTuning
from .network import FineTunedNetwork
from .token_reader import LogitReader, TokenReader, Tokens, by_length, pooled

_MIDDLING_COSINE, _COSINE_SLOPE = 0.7, 5.0  # the untrained line; training moves it
_BFLOAT16_INSTRUCTIONS = ("avx512_bf16", "amx_bf16", "bf16")  # the last is Arm's


class JoinedPairs:
    """Pairs as `Batches`. `join` makes the tokens of two texts."""

    tables: Sequence[Tensor] = ()

    def __init__(self, pairs: Sequence[tuple[str, str]], join: Callable[[str, str], Tokens], device: str) -> None:
        self._pairs, self._join, self.device = pairs, join, torch.device(device)
        self._joined = [join(a, b) for a, b in pairs]

    def __len__(self) -> int:
        return len(self._pairs)

    def batch(self, chosen: Indices, swapped: NDArray[np.bool_] | None = None) -> list[Tokens]:
        if swapped is None:
            return [self._joined[number] for number in chosen]
        return [
            self._join(*reversed(self._pairs[number])) if swap else self._joined[number]
            for number, swap in zip(chosen, swapped, strict=True)
        ]

    def by_length(self, most: int) -> Iterator[Indices]:
        return by_length(self._joined, most)


class CrossEncoder(FineTunedNetwork):
    """A network that reads each sentence with the other in view, and ends in a linear head.

    The head `first_token` reads the vector of a token such as [CLS], as in BERT's fine-tuning (Devlin et al. 2019).
    The head `cosine` compares the two sentences' mean vectors, and starts as a line through their cosine. With little
    attention across, that is nearly a sentence encoder's own score, so training starts from all that the encoder
    already knows of similarity.
    """

    reader: TokenReader
    head: nn.Linear
    _tuning: CrossTuning

    def __init__(self, reader: TokenReader, dim: int, tuning: CrossTuning, target: Target) -> None:
        super().__init__(reader, tuning, update_embeddings=tuning.update_embeddings)
        self._ordered, compares = kind_of(target).ordered, tuning.head == "cosine"
        features = 1 + (4 if self._ordered else 3) * dim if compares else dim
        self.head = nn.Linear(features, self.loss(target).outputs)
        with torch.no_grad():
            self.head.bias.zero_()
            # No class is known to follow the cosine.
            self.head.weight.zero_()[0, 0] = compares and self.head.out_features == 1

    def forward(self, pairs: Sequence[Tokens]) -> Tensor:
        tuning, device = self._tuning, self.head.weight.device
        read = self.reader.first_vectors if tuning.head == "first_token" else self.reader
        with _in_precision(tuning, device, training=self.training):
            vectors = read(pairs, tuning.attention_across or 1).float()
        outputs: Tensor = self.head(self._comparison(vectors, pairs) if tuning.head == "cosine" else vectors)
        return outputs

    def _comparison(self, vectors: Tensor, pairs: Sequence[Tokens]) -> Tensor:
        a, b = _side_means(vectors, pairs)
        cosine = _COSINE_SLOPE * (functional.cosine_similarity(a, b) - _MIDDLING_COSINE)
        features = [cosine[:, None], (a + b) / 2, (a - b).abs(), a * b, *([a - b] if self._ordered else [])]
        return torch.cat(features, dim=1)


class ChosenLabels(nn.Module):
    """A task's outputs from a classifier's `count` logits: those of `labels` or, for a single label, its log-odds."""

    def __init__(self, labels: Sequence[int], count: int) -> None:
        super().__init__()
        others = [label for label in range(count) if label not in labels] if len(labels) == 1 else []
        self.labels = nn.Buffer(torch.tensor(labels))
        self.others = nn.Buffer(torch.tensor(others, dtype=torch.int64), persistent=False)

    def forward(self, logits: Tensor) -> Tensor:
        chosen = logits.index_select(1, self.labels)
        if not len(self.others):
            return chosen
        return chosen - logits.index_select(1, self.others).logsumexp(1, keepdim=True)


class PublishedCrossEncoder(FineTunedNetwork):
    """A published classifier of pairs, such as a reranker, with its own pooler and head. It has no new weights.

    Of a long pair's windows, a ranking takes the best, since the answer may lie in any. Other tasks take the mean.
    """

    _tuning: CrossTuning

    def __init__(self, reader: LogitReader, head: ChosenLabels, tuning: CrossTuning, target: Target) -> None:
        super().__init__(reader, tuning, update_embeddings=tuning.update_embeddings)
        self.head, self._ranks = head, kind_of(target).grouped
        classifier: Any = reader.transformer
        for name, weight in classifier.named_parameters():
            if "pooler" in name or not name.startswith(f"{classifier.base_model_prefix}."):
                weight.requires_grad_()

    def forward(self, pairs: Sequence[Tokens]) -> Tensor:
        with _in_precision(self._tuning, next(self.parameters()).device, training=self.training):
            logits, owners = self.reader(pairs, self._tuning.attention_across or 1)
        return pooled(self.head(logits.float()), owners, np.arange(len(pairs)), "max" if self._ranks else "mean")


def _in_precision(tuning: CrossTuning, device: torch.device, *, training: bool) -> AbstractContextManager[Any]:
    """Mixed precision for a training step, if the device has the type. Emulated, it is far slower than float32."""
    if training and tuning.precision == "bfloat16" and has_bfloat16(device):
        return torch.autocast(device.type, torch.bfloat16)
    return nullcontext()


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        with torch.cuda.device(device):
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, _BFLOAT16_INSTRUCTIONS))


def _side_means(vectors: Tensor, pairs: Sequence[Tokens]) -> tuple[Tensor, ...]:
    """[tokens, dim] -> [pairs, dim] for each side. An empty sentence's mean is zero."""
    sides = np.concatenate([pair.sides for pair in pairs])
    members = np.concatenate([np.flatnonzero(sides == side) for side in (0, 1)])
    starts = np.cumsum([0, *(np.count_nonzero(pair.sides == side) for side in (0, 1) for pair in pairs)])[:-1]
    rows, offsets = (upload(each, vectors.device) for each in (members, starts))
    return functional.embedding_bag(rows, vectors, offsets, mode="mean").chunk(2)
