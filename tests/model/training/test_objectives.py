import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.tasks.losses import loss_for
from mpsim.model.tasks.target import Target
from mpsim.model.training.loop import Pairwise


def pairwise(labels, groups, batch_size=64):
    return Pairwise(loss_for(Target("ranking")), np.array(labels, float), groups, batch_size, torch.device("cpu"))


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 9)), min_size=1, max_size=90), st.integers(1, 40))
def test_each_pair_is_in_a_batch_with_a_rival_if_its_group_has_one(rows, batch_size):
    groups, labels = [group for group, _ in rows], [draw == 0 for _, draw in rows]
    objective, judged = pairwise(labels, groups, batch_size), list(zip(groups, labels, strict=True))
    batches = objective.batches(np.random.default_rng(0))
    assert len(batches) == objective.steps
    assert set(np.concatenate(batches)) == set(range(len(rows)))
    for batch in batches:
        rivals = {(groups[row], not labels[row]) for row in batch}.intersection(judged)
        assert rivals <= {judged[row] for row in batch}


def test_a_pair_is_compared_only_with_the_other_label_in_its_own_group():
    scores = torch.tensor([[2.0], [0.5], [3.0], [9.0], [-9.0]])
    losses = pairwise([1, 0, 0, 0, 1], list("aaabc")).losses(scores, torch.arange(5))
    ahead, behind = math.log1p(math.exp(-1.5)), math.log1p(math.exp(1))
    assert losses.tolist() == pytest.approx([(ahead + behind) / 2, ahead, behind, 0, 0])
