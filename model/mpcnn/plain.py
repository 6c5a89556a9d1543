"""MP-CNN in plain PyTorch: the statement of the paper, and what runs on any device but a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..training.batching import PADDING, Batch
from ..training.network import Network
from ..training.optimizer import Weight
from ..training.recipe import Recipe
from .architecture import Architecture
from .sentence import Representation, SentenceModel, uniform
from .similarity import compare

SCORING_PAIRS = 128  # more pairs share more of their words, and need more memory
SCORING_FLOATS = 12_000_000  # the most features of a scoring batch


class MPCNN(Network):
    def __init__(self, architecture: Architecture, dim: int, outputs: int) -> None:
        super().__init__()
        features, units = architecture.feature_count(dim), architecture.hidden_units
        self.architecture = architecture
        self.shortest = architecture.max_window
        self.scoring_pairs = max(16, min(SCORING_PAIRS, SCORING_FLOATS // features))
        self.sentence_model = SentenceModel(architecture, dim)
        self.hidden_weight = uniform(features, units, fan_in=features)
        self.hidden_bias = uniform(units, fan_in=features)
        self.dropout = nn.Dropout(architecture.dropout)
        self.output = nn.Linear(units, outputs)

    def forward(self, batch: Batch) -> Tensor:
        hidden = torch.tanh(self.weighted_features(batch) + self.hidden_bias)
        outputs: Tensor = self.output(self.dropout(hidden))
        return outputs

    def weighted_features(self, batch: Batch) -> Tensor:
        """[pairs, hidden units]. Nearly all the work is here, and the kernels replace just this."""
        return self.features(batch) @ self.hidden_weight

    def features(self, batch: Batch) -> Tensor:
        embedded = [
            functional.embedding(tokens, table, padding_idx=PADDING)
            for tokens, table in zip(batch.tokens, batch.tables, strict=True)
        ]
        sentences = self.sentence_model(torch.cat(embedded, dim=2), batch.lengths)
        s1 = Representation(*(part.index_select(0, batch.first) for part in sentences))
        s2 = Representation(*(part.index_select(0, batch.second) for part in sentences))
        return compare(s1, s2, self.architecture)

    def weights(self, recipe: Recipe) -> dict[str, Weight]:
        hidden = Weight(self.hidden_weight, recipe.hidden_rate, recipe.l2)
        return super().weights(recipe) | {"hidden_weight": hidden}
