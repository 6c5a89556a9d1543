"""The MLP over sentence vectors of Arroyo-Fernández and Meza (2017), section 3.2."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from ..tasks.kinds import kind_of
from ..tasks.losses import Loss, SparseKL, loss_for
from ..tasks.target import Target
from ..training.batching import Batch
from ..training.network import Network
from .pair_vector import PairVector


class NearestClass(SparseKL):
    """Cross-entropy on scores that are rounded to a class. A prediction is the likeliest class."""

    def distribution(self, labels: Tensor) -> Tensor:
        return functional.one_hot(super().distribution(labels).argmax(1), self.outputs).float()

    def predict(self, outputs: Tensor) -> Tensor:
        return self._low + self._step * outputs.argmax(1).float()


class MLP(Network):
    """A perceptron over two sentences' vectors. It reads a sentence as one token, whose vector is the sentence's."""

    def __init__(
        self,
        dim: int,
        target: Target,
        hidden_layers: Sequence[int],
        difference_and_product: bool,
        expected_score: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        self.pair_vector = PairVector(difference_and_product, kind_of(target).ordered)
        self.expected_score = expected_score
        widths = [self.pair_vector.parts * dim, *hidden_layers]
        self.dropout = nn.Dropout(dropout)
        self.hidden = nn.ModuleList(nn.Linear(inputs, units) for inputs, units in pairwise(widths))
        self.output = nn.Linear(widths[-1], self.loss(target).outputs)

    def loss(self, target: Target) -> Loss:
        return loss_for(target, SparseKL if self.expected_score else NearestClass)

    def forward(self, batch: Batch) -> Tensor:
        sentences = batch.tables[0][batch.tokens[0, :, 0]]  # [sentences, d]
        return self.compare_vectors(sentences[batch.first], sentences[batch.second])

    def compare_vectors(self, s_a: Tensor, s_b: Tensor) -> Tensor:
        """The outputs for pairs with these sentence vectors, each [pairs, d]."""
        p = self.pair_vector(s_a, s_b)  # [pairs, parts × d]
        hidden = self.dropout(p)
        for layer in self.hidden:
            hidden = layer(hidden).relu()
        outputs: Tensor = self.output(hidden)
        return outputs
