import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.training.batching import PADDING, SCORING_TOKENS, Batcher, EncodedPairs


def batcher(lengths, pairs):
    tokens = np.arange(1, sum(lengths) + 1)[None]
    return Batcher(EncodedPairs(tokens, np.cumsum([0, *lengths]), np.array(pairs)), [torch.zeros(1, 1)], shortest=3)


def test_a_batch_holds_each_sentence_once_and_extends_short_ones():
    batch = batcher([4, 1, 2, 0], [(0, 1), (1, 3), (2, 2)]).batch(np.array([0, 1]), swapped=np.array([False, True]))
    assert batch.tokens.tolist() == [[[1, 2, 3, 4], [5, PADDING, PADDING, PADDING], [PADDING] * 4]]
    assert batch.lengths.tolist() == [4, 3, 3]
    assert (batch.first.tolist(), batch.second.tolist()) == ([0, 2], [1, 1])


@given(st.lists(st.integers(0, 30) | st.integers(1000, 20_000), min_size=1, max_size=60), st.integers(1, 20))
def test_scoring_groups_cover_all_pairs_and_keep_long_ones_apart(lengths, most):
    groups = list(batcher(lengths, [(i, i) for i in range(len(lengths))]).by_length(most))
    assert sorted(np.concatenate(groups)) == list(range(len(lengths)))
    for group in groups:
        inside = np.array(lengths)[group]
        assert len(group) <= most
        assert inside.max() <= 30 or inside.min() >= 1000
        assert len(group) == 1 or 2 * len(group) * inside.max() <= SCORING_TOKENS
