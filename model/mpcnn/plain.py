"""MP-CNN in plain PyTorch: the statement of the paper, which the kernels are checked against."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..training.batching import Batch
from ..training.network import Network
from ..training.optimizer import Weight
from ..training.recipe import Recipe
from .additions import Centring, stream, streams_by_part, uniform
from .architecture import Architecture
from .feature_dropout import dropout_factors
from .feature_groups import feature_groups, group_scales
from .sentence import BlockA, BlockB, BlockMaker, Representation, SentenceModel
from .similarity import Comparison
from .sketch import count_sketch, feature_scales, unordered_features

SCORING_PAIRS = 128  # more pairs share more of their words, and need more memory
SCORING_FLOATS = 12_000_000  # the most features of a scoring batch


class Parts(NamedTuple):
    """The classes, or other callables, that make MP-CNN's replaceable parts. The defaults are the paper's.

    Args:
        block_a: Makes the holistic filters of one width, from the arguments of `BlockA`.
        block_b: Makes the per-dimension filters of one width, from the same arguments.
        comparison: Makes the similarity layer, from the `mpcnn` section of the settings. That module turns two
            `Representation`s of B sentences each into [B, any number of features].
    """

    block_a: BlockMaker = BlockA
    block_b: BlockMaker = BlockB
    comparison: Callable[[Architecture], nn.Module] = Comparison


PAPERS_PARTS = Parts()


class MPCNN(Network):
    """The multi-perspective CNN: a sentence model, a comparison of the two sentences, and a scoring head."""

    kernels = "plain"  # this form's name in a trial's record

    def __init__(self, architecture: Architecture, dim: int, outputs: int, parts: Parts = PAPERS_PARTS) -> None:
        super().__init__()
        self.architecture, self._dim, self._parts = architecture, dim, parts
        self.shortest = architecture.max_window
        with streams_by_part(architecture.paired_weights):
            self.sentence_model = SentenceModel(architecture, dim, parts.block_a, parts.block_b)
            self.comparison = parts.comparison(architecture)
            groups, units = self._group_sizes(), architecture.hidden_units
            features = sum(groups.values())
            self.hidden_weight = uniform(groups, units, fan_in=features)
            self.hidden_bias = uniform({"hidden bias": units}, fan_in=features)
            with stream("output"):
                self.output = nn.Linear(units, outputs)
        self.centring = Centring(features) if architecture.feature_centring else None
        self.dropout = nn.Dropout(architecture.dropout)
        self.scoring_pairs = max(16, min(SCORING_PAIRS, SCORING_FLOATS // features))

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.weighted_features(batch))

    def head(self, weighted_features: Tensor) -> Tensor:
        hidden = torch.tanh(weighted_features + self.hidden_bias)
        return self.output_layer(self.dropout(hidden))

    def output_layer(self, hidden: Tensor) -> Tensor:
        outputs: Tensor = self.output(hidden)
        return outputs

    def weighted_features(self, batch: Batch) -> Tensor:
        """[pairs, hidden units]. Nearly all the work is here, and the kernels replace just this."""
        features = self.features(batch)
        if self.centring:
            features = self.centring(features)
        if self.training and self.architecture.feature_dropout:
            features = features * dropout_factors(self.architecture.feature_dropout, torch.empty_like(features))
        return features @ self.hidden_weight

    def features(self, batch: Batch) -> Tensor:
        sentences = self.sentence_model(batch.words(), batch.lengths)
        s1 = Representation(*(part.index_select(0, batch.first) for part in sentences))
        s2 = Representation(*(part.index_select(0, batch.second) for part in sentences))
        features: Tensor = self.comparison(s1, s2)
        return features

    def sentence_vectors(self, batch: Batch) -> Tensor:
        """[sentences, a few hundred], for a search to find candidates by. Only for a network whose training is over."""
        features = unordered_features(self.sentence_model, batch.words(), batch.lengths)
        return count_sketch(features if self._feature_scales is None else features * self._feature_scales)

    @cached_property
    def _feature_scales(self) -> Tensor | None:
        as_in_the_paper = len(self.hidden_weight) == self.architecture.feature_count(self._dim)
        if self._parts.comparison is not Comparison or not as_in_the_paper:
            return None  # nothing says which of the hidden layer's weights meet which feature
        outputs = self.output.weight.T
        if outputs.shape[1] > 1:
            outputs = outputs - outputs.mean(1, keepdim=True)  # a shift of all the logits changes nothing
        effects, scales = (self.hidden_weight @ outputs).detach(), group_scales(self.architecture, self._dim)
        if scales is not None:
            effects *= scales.to(effects.device)[:, None]
        return feature_scales(self.architecture, self._dim, effects)

    def weights(self, recipe: Recipe) -> dict[str, Weight]:
        hidden = Weight(self.hidden_weight, recipe.hidden_rate, recipe.l2)
        return super().weights(recipe) | {"hidden_weight": hidden}

    @torch.no_grad()
    def _group_sizes(self) -> dict[str, int]:
        """The features of each group. Replaced parts that give another number of them have one group."""
        sizes = {group.name: group.size for group in feature_groups(self.architecture, self._dim)}
        if self._parts == PAPERS_PARTS:
            return sizes
        sentence = self.eval().sentence_model(torch.zeros(1, self.shortest, self._dim), torch.tensor([self.shortest]))
        count = int(self.comparison(sentence, sentence).shape[1])
        return sizes if count == sum(sizes.values()) else {"features": count}
