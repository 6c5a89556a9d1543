"""Trained models as torch modules on padded batches of tokens, which can be traced into ONNX graphs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mpsim.model.tasks.calibration import ClassLines, Line
from mpsim.model.tasks.target import Target
from mpsim.model.transformer.networks import CosineHead, FineTunedNetwork, PublishedCrossEncoder
from mpsim.model.transformer.token_reader import SPECIAL, Tokens
from mpsim.pipeline.embeddings.transformer.model import Transformer
from mpsim.pipeline.embeddings.transformer.sentence_encoder import SentenceEncoder
from mpsim.pipeline.trial.calibrated import CalibratedModel


class CrossGraph(nn.Module):
    """Gives each pair's score, and the mean of its tokens' vectors at unit length.

    `template` is any pair as the tokenizer joins it. Its two texts have different types, by which the graph finds them.
    """

    def __init__(
        self, network: FineTunedNetwork, transformer: Transformer, template: Tokens, model: CalibratedModel
    ) -> None:
        super().__init__()
        self.network: Any = network
        self._body, self._template, self._model = [transformer.reader.transformer], template, model
        self._has_own_types = np.array_equal(transformer.tokens("a", "b").types, template.types)

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor) -> tuple[Tensor, Tensor]:
        network, (first, second) = self.network, (self._side(side, mask, types) for side in (0, 1))
        sides = SPECIAL + first + 2 * second
        read: list[Any] = []  # a published classifier would keep its tokens' vectors to itself
        with self._body[0].register_forward_hook(lambda module, inputs, output: read.append(output[0])):
            own_types = types if self._has_own_types else torch.zeros_like(types)
            outputs = network.reader.read(ids, own_types, sides, mask, network.tuning.attention_across)
        [tokens] = read
        if isinstance(network, PublishedCrossEncoder):
            features = outputs
        elif network.tuning.head == "first_token":
            features = tokens[:, 0]
        else:
            features = network.comparison(_mean(tokens, first), _mean(tokens, second))
        return _scores(network, self._model, network.head(features)), functional.normalize(_mean(tokens, mask))

    def _side(self, side: int, mask: Tensor, types: Tensor) -> Tensor:
        """1 for each token of one text: those of its type, less the special ones that the template has around it."""
        own_type = int(self._template.types[self._template.sides == side][0])
        is_text = self._template.sides[self._template.types == own_type] == side
        before, after = int(is_text.argmax()), int(is_text[::-1].argmax())
        members = mask * (types == own_type)
        places = members.cumsum(1)
        return members * (places > before) * (places <= members.sum(1, keepdim=True) - after)


class Head(nn.Module):
    """Gives the scores of pairs from their cosines or, if not `by_cosine`, from their two vectors."""

    def __init__(self, score: Callable[..., Tensor], *, by_cosine: bool, weights: nn.Module | None = None) -> None:
        super().__init__()
        self._score, self.by_cosine, self.weights = score, by_cosine, weights

    @classmethod
    def of_network(cls, network: FineTunedNetwork, model: CalibratedModel) -> "Head":
        head = network.head
        logits = head.logits if isinstance(head, CosineHead) else head
        return cls(lambda *inputs: _scores(network, model, logits(*inputs)), by_cosine=logits is not head, weights=head)

    @classmethod
    def of_line(cls, line: Line | ClassLines, model: CalibratedModel) -> "Head":
        return cls(lambda cosines: _calibrated(model, _on_line(line, model.target, cosines)), by_cosine=True)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self._score(*inputs)


class BiGraph(nn.Module):
    """Gives each text's vector at unit length, and the score of texts 0 and 1, of 2 and 3, and so on.

    Without an `encoder` to pool the tokens' vectors, it takes their mean.
    """

    def __init__(self, transformer: Transformer, encoder: SentenceEncoder | None, head: Head) -> None:
        super().__init__()
        self.reader, self.encoder, self.head = transformer.reader, encoder, head

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor) -> tuple[Tensor, Tensor]:
        pool = self.encoder.pool if self.encoder else _mean
        vectors = functional.normalize(pool(self.reader.read(ids, types, types, mask), mask))
        first, second = vectors[:-1:2], vectors[1::2]
        return vectors, self.head((first * second).sum(1)) if self.head.by_cosine else self.head(first, second)


def _mean(tokens: Tensor, members: Tensor) -> Tensor:
    """[texts, width, dim] -> [texts, dim]. The mean of no tokens is zero."""
    weights = members[:, None].float()
    return (weights @ tokens)[:, 0] / weights.sum(2).clamp(min=1)


def _scores(network: FineTunedNetwork, model: CalibratedModel, logits: Tensor) -> Tensor:
    return _calibrated(model, network.loss(model.target).predict(logits))


def _calibrated(model: CalibratedModel, outputs: Tensor) -> Tensor:
    if model.calibration:
        return (model.calibration.slope * outputs + model.calibration.intercept).sigmoid()
    return outputs.softmax(1) if model.target.classes else outputs


def _on_line(line: Line | ClassLines, target: Target, cosines: Tensor) -> Tensor:
    if isinstance(line, ClassLines):
        return cosines[:, None] * torch.tensor(line.slopes) + torch.tensor(line.intercepts)
    outputs = line.slope * ((line.bend * (cosines - 1)).exp() if line.bend else cosines) + line.intercept
    return outputs.clamp(target.low, target.high) if target.kind == "graded" else outputs
