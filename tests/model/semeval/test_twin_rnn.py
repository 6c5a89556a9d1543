import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mpsim.model.semeval.networks import AttentionLSTM, Maxout, SquaredError, Twin, TwinRNN
from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import Batcher, EncodedPairs
from mpsim.model.training.loop import seeded

DIM = 6


@pytest.fixture(autouse=True)
def seed():
    with seeded(torch.device("cpu"), 0):
        yield


def network(attention=True, ours=True):
    return TwinRNN(Twin(DIM, 5, attention, ours, ours), Target("graded", 0, 5), 7, 4, ours)


def batcher(lengths):
    """A pair for each two lengths. The row of padding is loud, so that any leak shows."""
    random = np.random.default_rng(0)
    table = torch.tensor(np.vstack([np.full(DIM, 50), random.normal(size=(20, DIM))]), dtype=torch.float32)
    offsets = np.cumsum([0, *np.ravel(lengths)])
    pairs = EncodedPairs(random.integers(1, 21, (1, offsets[-1])), offsets, np.arange(len(offsets) - 1).reshape(-1, 2))
    return Batcher(pairs, [table], shortest=1)


@pytest.mark.parametrize("ours", [False, True])
@pytest.mark.parametrize("attention", [False, True])
@settings(max_examples=8)
@given(lengths=st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), min_size=2, max_size=4))
@torch.no_grad()
def test_padding_changes_no_score(attention, ours, lengths):
    twins, pairs, rows = network(attention, ours), batcher(lengths), np.arange(len(lengths))
    alone = torch.cat([twins(pairs.batch(row)) for row in rows[:, None]])
    torch.testing.assert_close(twins(pairs.batch(rows)), alone)


@torch.no_grad()
def test_the_papers_sentence_vector_is_the_last_state_of_the_stack():
    twin, words = Twin(DIM, 5, False, False, False), torch.randn(1, 9, DIM)
    states = words[:, :4]
    for layer in (twin.lower.lstm, twin.upper.lstm, twin.gru, twin.rnn):
        states, _ = layer(states)
    torch.testing.assert_close(twin(words, torch.tensor([4])), states[:, -1])


@torch.no_grad()
def test_attention_joins_each_state_with_a_weighted_mean_of_its_sentence():
    layer = AttentionLSTM(DIM, 5, attention=True)
    states, attended = layer(torch.randn(1, 9, DIM), torch.arange(9)[None] < 4)[0, :4].split(5, dim=1)
    weights = (layer.query(states) @ states.T / math.sqrt(5)).softmax(dim=1)
    torch.testing.assert_close(attended, weights @ states)


@pytest.mark.parametrize("ours", [False, True])
@torch.no_grad()
def test_only_our_comparison_ignores_the_order_of_a_pair(ours):
    twins, pairs, row = network(ours=ours), batcher([(3, 12)]), np.array([0])
    assert torch.allclose(twins(pairs.batch(row)), twins(pairs.batch(row, swapped=np.array([True])))) == ours


def test_maxout_of_a_value_and_its_negative_is_its_size():
    maxout = Maxout(1, 1, pieces=2)
    maxout.load_state_dict({"linear.weight": torch.tensor([[1.0], [-1.0]]), "linear.bias": torch.zeros(2)})
    assert maxout(torch.tensor([[-3.0], [2.0]])).tolist() == [[3], [2]]


def test_squared_error_is_measured_in_shares_of_the_range():
    objective, outputs = SquaredError(1, 5), torch.tensor([[-99.0], [0.0], [99.0]])
    assert objective.predict(outputs).tolist() == [1, 3, 5]
    assert objective.losses(outputs, torch.tensor([5.0, 5.0, 5.0])).tolist() == [1, 0.25, 0]
