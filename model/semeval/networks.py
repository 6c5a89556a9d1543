"""The two networks of Arroyo-Fernández and Meza (2017).

First the twin recurrent networks of Figure 1 and sections 3.1 and 4.1, and then the MLP of section 3.2.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..tasks.kinds import kind_of
from ..tasks.losses import Loss, SparseKL, loss_for
from ..tasks.target import Target
from ..training.batching import Batch, upload
from ..training.network import Network

SHORT = 8  # sentences of up to this many words are read together


@dataclass(frozen=True)
class PairVector:
    """Joins two sentence vectors into the one that a head reads: twice [pairs, d] -> [pairs, parts × d].

    The paper concatenates them. Our `difference_and_product` is the same in either order of the sentences, so an
    `ordered` task adds their signed difference.
    """

    difference_and_product: bool
    ordered: bool

    @property
    def parts(self) -> int:
        return 3 if self.difference_and_product and self.ordered else 2

    def __call__(self, s_a: Tensor, s_b: Tensor) -> Tensor:
        if not self.difference_and_product:
            return torch.cat([s_a, s_b], dim=1)
        difference = s_a - s_b
        return torch.cat([difference.abs(), s_a * s_b, difference][: self.parts], dim=1)


class SquaredError:
    """The loss of one output, which a sigmoid brings into the range. Errors are shares of that range."""

    outputs = 1

    def __init__(self, low: float, high: float) -> None:
        self._low, self._span = low, high - low

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return ((self.predict(outputs) - labels) / self._span).square()

    def predict(self, outputs: Tensor) -> Tensor:
        return self._low + self._span * outputs[:, 0].sigmoid()


class AttentionLSTM(nn.Module):
    """An LSTM layer. With attention, each state is joined by a weighted mean of all the states of its sentence."""

    def __init__(self, inputs: int, units: int, attention: bool) -> None:
        super().__init__()
        self.lstm = _recurrent(nn.LSTM, inputs, units)
        self.query = nn.Linear(units, units) if attention else None
        self.width = 2 * units if attention else units

    def forward(self, inputs: Tensor, present: Tensor) -> Tensor:
        """[sentences, words, inputs] and [sentences, words] -> [sentences, words, width]"""
        states: Tensor = self.lstm(inputs)[0]
        if self.query is None:
            return states
        head = states[:, None]  # [sentences, 1, words, units]
        attended = functional.scaled_dot_product_attention(self.query(head), head, head, present[:, None, None])
        return torch.cat([states, attended[:, 0]], dim=2)


class Twin(nn.Module):
    """Two LSTM layers, a GRU and a simple RNN. All read forwards, so the padding after a sentence changes no state.

    The paper's sentence vector is the top layer's last state. `max_pooling` and `skip_connections` are ours.
    """

    def __init__(self, dim: int, units: int, attention: bool, max_pooling: bool, skip_connections: bool) -> None:
        super().__init__()
        self.lower = AttentionLSTM(dim, units, attention)
        self.upper = AttentionLSTM(self.lower.width, units, attention)
        self.gru = _recurrent(nn.GRU, self.upper.width, units)
        self.rnn = _recurrent(nn.RNN, units, units)
        self.max_pooling, self.skip_connections = max_pooling, skip_connections
        self.width = dim + self.lower.width + self.upper.width + 2 * units if skip_connections else units

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        """[sentences, words, dim] and [sentences] -> [sentences, width]"""
        present = torch.arange(words.shape[1], device=words.device) < lengths[:, None]
        lower = self.lower(words, present)
        upper = self.upper(lower, present)
        middle, _ = self.gru(upper)
        top, _ = self.rnn(middle)
        levels = [words, lower, upper, middle, top] if self.skip_connections else [top]
        pool = largest_values if self.max_pooling else last_state
        return torch.cat([pool(states, present) for states in levels], dim=1)


def last_state(states: Tensor, present: Tensor) -> Tensor:
    """[sentences, words, width] -> [sentences, width]"""
    return states[torch.arange(len(states), device=states.device), present.sum(dim=1) - 1]


def largest_values(states: Tensor, present: Tensor) -> Tensor:
    """[sentences, words, width] -> [sentences, width]"""
    return torch.where(present[:, :, None], states, -math.inf).max(dim=1).values


class Maxout(nn.Module):
    """A layer whose units are each the largest of several linear functions (Goodfellow et al., 2013)."""

    def __init__(self, inputs: int, units: int, pieces: int) -> None:
        super().__init__()
        self.linear, self.pieces = nn.Linear(inputs, pieces * units), pieces

    def forward(self, inputs: Tensor) -> Tensor:
        """[pairs, inputs] -> [pairs, units]"""
        values: Tensor = self.linear(inputs)
        return values.view(len(inputs), self.pieces, -1).amax(dim=1)


class TwinRNN(Network):
    """The twin network: one `Twin` reads both sentences, and a Maxout network scores the pair vector."""

    def __init__(
        self, twin: Twin, target: Target, maxout_units: int, maxout_pieces: int, difference_and_product: bool
    ) -> None:
        super().__init__()
        self.twin, self.pair_vector = twin, PairVector(difference_and_product, kind_of(target).ordered)
        self.maxout = Maxout(self.pair_vector.parts * twin.width, maxout_units, maxout_pieces)
        self.output = nn.Linear(maxout_units, self.loss(target).outputs)

    def loss(self, target: Target) -> Loss:
        return loss_for(target, SquaredError)

    def forward(self, batch: Batch) -> Tensor:
        sentences = self.sentence_vectors(batch)
        return self.compare_vectors(sentences.index_select(0, batch.first), sentences.index_select(0, batch.second))

    def compare_vectors(self, s_a: Tensor, s_b: Tensor) -> Tensor:
        """The outputs for pairs with these sentence vectors, each [pairs, width]."""
        p = self.pair_vector(s_a, s_b)  # [pairs, parts × width]
        outputs: Tensor = self.output(self.maxout(p))
        return outputs

    def sentence_vectors(self, batch: Batch) -> Tensor:
        """[sentences, width]. Sentences within a factor of two in length go together, which spares most padding."""
        lengths, device = np.diff(batch.encoded.offsets), batch.tokens.device  # the host groups, so no GPU is awaited
        octaves = np.ceil(np.log2(np.maximum(lengths, SHORT)))
        groups = [np.flatnonzero(octaves == octave) for octave in np.unique(octaves)]
        vectors = []
        for group in groups:
            rows = upload(group, device)
            tokens = batch.tokens[:, rows, : lengths[group].max()]
            words = torch.cat(list(map(functional.embedding, tokens, batch.tables)), dim=2)
            vectors.append(self.twin(words, batch.lengths[rows]))
        return torch.cat(vectors).index_select(0, upload(np.concatenate(groups).argsort(), device))


def _recurrent(kind: type[nn.LSTM | nn.GRU | nn.RNN], inputs: int, units: int) -> nn.RNNBase:
    """A layer that starts out passing its signal on, up the stack and along the sentence."""
    layer = kind(inputs, units, batch_first=True)
    weights = {name: value.detach() for name, value in layer.named_parameters()}
    for gate in weights["weight_ih_l0"].split(units):
        nn.init.xavier_uniform_(gate)
    for gate in weights["weight_hh_l0"].split(units):
        nn.init.orthogonal_(gate)
    weights["bias_ih_l0"].zero_()
    weights["bias_hh_l0"].zero_()
    # The second gate of an LSTM or a GRU keeps the old state. A simple RNN has no second gate.
    weights["bias_hh_l0"][units : 2 * units] = 1
    return layer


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
