"""A sentence encoder that reads each sentence alone, and a head that compares the two vectors."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..tasks.target import Target
from ..training.batching import Indices, upload
from .fine_tuning import FineTuning
from .network import FineTunedNetwork

TextPair = tuple[str, str]

_TEXTS_ON_CPU, _TEXTS_ON_GPU = 16, 128  # in one padded pass
_SAMPLE = 128  # training pairs: enough for the mean and the spread of their cosines
_LOGIT_SPREAD = 1.2  # the standard deviation of the untrained logits
_MOST_STEEPENING = 5.0  # of that line, for two labels whose cosines hardly overlap
_LEAST_SPREAD = 0.01  # of the cosines, which keeps the slope finite
_LEAST_SHARE = 0.01  # and the bias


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
    """One logit, on a line through the two vectors' cosine. It always rises, so cosines rank as the model does."""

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
        self._roles = roles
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
        return self.compare_vectors(*self.vectors(pairs))

    def compare_vectors(self, a: Tensor, b: Tensor) -> Tensor:
        """The outputs for pairs with these sentence vectors, each [pairs, dim]."""
        outputs: Tensor = self.head(a, b)
        return outputs

    def vectors(self, pairs: Sequence[TextPair]) -> tuple[Tensor, ...]:
        """[pairs, dim] for each side. Each text is read once, beside those of a similar length."""
        device = next(self.parameters()).device
        at_once = _TEXTS_ON_CPU if device.type == "cpu" else _TEXTS_ON_GPU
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
