"""The networks that fine-tune a pretrained transformer.

A bi-encoder reads each sentence alone, and compares the two vectors. A cross-encoder reads both as one text.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..tasks.kinds import kind_of
from ..tasks.losses import Logistic, Loss, loss_for
from ..tasks.target import Target
from ..training.batching import Indices, upload
from ..training.network import Network
from ..training.optimizer import Weight
from ..training.recipe import Recipe
from .fine_tuning import CrossTuning, FineTuning
from .packed import skips_padding
from .token_reader import LogitReader, TokenReader, Tokens, by_length, pooled

TextPair = tuple[str, str]

# The bi-encoder's:
_FEW_TEXTS, _MANY_TEXTS = 16, 128  # in one pass: where padding costs much, and where it costs little
_SAMPLE = 128  # training pairs: enough for the mean and the spread of their cosines
_LOGIT_SPREAD = 1.2  # the standard deviation of the untrained logits
_MOST_STEEPENING = 5.0  # of the head's line, for two labels whose cosines hardly overlap
_LEAST_SPREAD = 0.01  # of the cosines, which keeps the slope finite
_LEAST_SHARE = 0.01  # and the bias
# The cross-encoder's:
_MIDDLING_COSINE, _COSINE_SLOPE = 0.7, 5.0  # the untrained line; training moves it
_BFLOAT16_INSTRUCTIONS = ("avx512_bf16", "amx_bf16", "bf16")  # the last is Arm's


class FineTunedNetwork(Network):
    """A pretrained `reader`, trained as `tuning` says, and a new `head` that gives one logit, or one a class."""

    head: nn.Module

    def __init__(self, reader: nn.Module, tuning: FineTuning, *, update_embeddings: bool = False) -> None:
        super().__init__()
        self.reader, self.tuning = reader, tuning
        # Embeddings are best left frozen: a task has few of their words, and Adam would step through them all.
        reader.requires_grad_(update_embeddings)
        layers = next((module for module in reader.modules() if isinstance(module, nn.ModuleList)), [reader])
        for depth, layer in enumerate(reversed(layers)):
            layer.requires_grad_(depth < (tuning.trained_layers or len(layers)))

    def train(self, mode: bool = True) -> Self:
        if mode or self.training:  # telling every module again would add a tenth to the time of one pair
            super().train(mode)
            self.reader.train(mode and self.tuning.dropout)
        return self

    def loss(self, target: Target) -> Loss:
        return loss_for(target) if target.classes else Logistic(target)

    def weights(self, recipe: Recipe) -> dict[str, Weight]:
        return {
            name: Weight(value, self.tuning.head_rate if name.startswith("head.") else 1.0, recipe.l2)
            for name, value in self.named_parameters()
            if value.requires_grad
        }


class TextPairs:
    """Pairs of texts as `Batches`. None is ever swapped: a cosine is the same in either order."""

    tables: Sequence[Tensor] = ()

    def __init__(self, pairs: Sequence[TextPair], device: str) -> None:
        self._pairs, self.device = pairs, torch.device(device)

    def __len__(self) -> int:
        return len(self._pairs)

    def batch(self, chosen: Indices, swapped: NDArray[np.bool_] | None = None) -> list[TextPair]:
        return [self._pairs[number] for number in chosen]

    def by_length(self, most: int) -> Iterator[Indices]:
        """In their own order, which keeps a query's pairs together: the network sorts each batch's texts."""
        return (np.arange(start, min(start + most, len(self))) for start in range(0, len(self), most))


class CosineHead(nn.Module):
    """One logit, on a line through the two vectors' cosine. It always rises, so cosines rank as the model does.

    Until it is fitted, it gives the cosine itself.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_slope, self.bias = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))
        self.centre = nn.Buffer(torch.zeros(()))

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return self.logits(functional.cosine_similarity(a, b))

    def logits(self, cosines: Tensor) -> Tensor:
        """[pairs] -> [pairs, 1]"""
        return (self.log_slope.exp() * (cosines - self.centre) + self.bias)[:, None]

    @torch.no_grad()
    def start_from(self, cosines: Tensor, share: float) -> None:
        """Fit the untrained encoder's `cosines`, around the mean label's `share` of the range.

        Each encoder spreads its cosines differently, and a line that misses them would wrench its first steps.
        """
        self.centre.copy_(cosines.mean())
        self.log_slope.copy_((_LOGIT_SPREAD / cosines.std(correction=0).clamp(min=_LEAST_SPREAD)).log())
        self.bias.copy_(torch.tensor(share).logit(_LEAST_SHARE))

    @torch.no_grad()
    def start_between(self, no: Tensor, yes: Tensor) -> None:
        """Even odds midway between as many cosines of either label, with the slope of their linear discriminant.

        On a flatter line, training would go on pushing apart the pairs that are already right, and rank worse for it.
        """
        self.start_from(torch.cat([no, yes]), share=0.5)
        variance = (no.var(correction=0) + yes.var(correction=0)) / 2
        slope, usual = (yes.mean() - no.mean()) / variance.clamp(min=_LEAST_SPREAD**2), self.log_slope.exp()
        self.log_slope.copy_(slope.clamp(usual, _MOST_STEEPENING * usual).log())


class ClassHead(nn.Linear):
    """A logit for each class. It reads what Sentence-BERT's does (Reimers and Gurevych 2019), and the product."""

    def __init__(self, dim: int, classes: int) -> None:
        super().__init__(4 * dim, classes)
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:  # type: ignore[override]
        a, b = (math.sqrt(each.shape[1]) * functional.normalize(each) for each in (a, b))  # values of about 1
        return super().forward(torch.cat([a, b, (a - b).abs(), a * b], dim=1))


class BiEncoder(FineTunedNetwork):
    """A network that compares two sentences' vectors.

    `reader(texts, role)` gives those, [texts, dim]. The first and the second sentence have the two `roles`.
    """

    def __init__(
        self, reader: nn.Module, dim: int, roles: Sequence[str | None], tuning: FineTuning, target: Target
    ) -> None:
        super().__init__(reader, tuning)
        self._roles, self._retrieves = roles, target.kind == "retrieval"
        # No cosine tells classes such as entailment from contradiction.
        self.head = ClassHead(dim, len(target.classes)) if target.classes else CosineHead()

    def start_cosine_head(
        self, pairs: Sequence[TextPair], labels: NDArray[np.float64], target: Target, balanced: bool
    ) -> None:
        """Fit the head's line to a sample of the training pairs. Training hardly moves it, so it must start well."""
        assert isinstance(self.head, CosineHead)

        def cosines(rows: Indices) -> Tensor:
            a, b = self.vectors([pairs[row] for row in rows])
            return functional.cosine_similarity(a, b)

        by_label = [np.flatnonzero(labels == label) for label in (0, 1)]
        if balanced and all(map(len, by_label)):
            no, yes = (np.resize(_spread(rows, _SAMPLE // 2), _SAMPLE // 2) for rows in by_label)
            self.head.start_between(cosines(no), cosines(yes))
        else:
            share = (labels.mean() - target.low) / (target.high - target.low)
            self.head.start_from(cosines(_spread(np.arange(len(pairs)), _SAMPLE)), share)

    def forward(self, pairs: Sequence[TextPair]) -> Tensor:
        """In a training step of retrieval, [pairs, pairs]: the cosine of every first text with every second one."""
        with _in_precision(self.tuning, next(self.parameters()).device, training=self.training):
            a, b = (side.float() for side in self.vectors(pairs))
        if self._retrieves and self.training:
            return functional.normalize(a) @ functional.normalize(b).T
        return self.compare_vectors(a, b)

    def compare_vectors(self, a: Tensor, b: Tensor) -> Tensor:
        """The outputs for pairs with these sentence vectors, each [pairs, dim]."""
        outputs: Tensor = self.head(a, b)
        return outputs

    def vectors(self, pairs: Sequence[TextPair]) -> tuple[Tensor, ...]:
        """[pairs, dim] for each side. Each text is read once, beside those of a similar length."""
        device = next(self.parameters()).device
        at_once = _FEW_TEXTS if device.type == "cpu" and not skips_padding(self) else _MANY_TEXTS
        wanted = [(role, pair[side]) for side, role in enumerate(self._roles) for pair in pairs]
        distinct = sorted(dict.fromkeys(wanted), key=lambda each: (each[0] or "", len(each[1])))
        found: list[Tensor] = []
        for role, group in groupby(distinct, key=lambda each: each[0]):
            texts = [text for _, text in group]
            found += (self.reader(texts[start : start + at_once], role) for start in range(0, len(texts), at_once))
        rows = {each: row for row, each in enumerate(distinct)}
        return torch.cat(found).index_select(0, upload(np.array([rows[each] for each in wanted]), device)).chunk(2)


def _spread(rows: Indices, most: int) -> Indices:
    """At most so many of the rows, at even steps."""
    return rows[:: math.ceil(len(rows) / most)]


class JoinedPairs:
    """Pairs as `Batches`. `join` makes the tokens of two texts."""

    tables: Sequence[Tensor] = ()

    def __init__(self, pairs: Sequence[TextPair], join: Callable[[str, str], Tokens], device: str) -> None:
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
    tuning: CrossTuning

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
        tuning, device = self.tuning, self.head.weight.device
        read = self.reader.first_vectors if tuning.head == "first_token" else self.reader
        with _in_precision(tuning, device, training=self.training):
            vectors = read(pairs, tuning.attention_across or 1).float()
        features = self.comparison(*_side_means(vectors, pairs)) if tuning.head == "cosine" else vectors
        outputs: Tensor = self.head(features)
        return outputs

    def comparison(self, a: Tensor, b: Tensor) -> Tensor:
        """What the head `cosine` reads of the two sentences' mean vectors."""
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

    tuning: CrossTuning

    def __init__(self, reader: LogitReader, head: ChosenLabels, tuning: CrossTuning, target: Target) -> None:
        super().__init__(reader, tuning, update_embeddings=tuning.update_embeddings)
        self.head, self._ranks = head, kind_of(target).grouped
        classifier: Any = reader.transformer
        for name, weight in classifier.named_parameters():
            if "pooler" in name or not name.startswith(f"{classifier.base_model_prefix}."):
                weight.requires_grad_()

    def forward(self, pairs: Sequence[Tokens]) -> Tensor:
        with _in_precision(self.tuning, next(self.parameters()).device, training=self.training):
            logits, owners = self.reader(pairs, self.tuning.attention_across or 1)
        return pooled(self.head(logits.float()), owners, np.arange(len(pairs)), "max" if self._ranks else "mean")


def _in_precision(tuning: FineTuning, device: torch.device, *, training: bool) -> AbstractContextManager[Any]:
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
