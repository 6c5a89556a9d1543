"""Our additions to the paper: the scaling, centring and dropout of features, and paired first weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.mpcnn.additions import FEWEST_PAIRS, Centring
from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.mpcnn.cpu.network import FusedMPCNN
from mpsim.model.mpcnn.feature_dropout import dropout_factors
from mpsim.model.mpcnn.feature_groups import feature_groups, group_scales
from mpsim.model.mpcnn.plain import MPCNN, Parts
from mpsim.model.mpcnn.sentence import BlockA
from mpsim.model.tasks.target import Target
from mpsim.model.training import checkpoint
from mpsim.model.training.loop import Trainer, predict, seeded, train
from mpsim.model.training.recipe import Recipe

SCALES = {"horizontal_scale": 2.0, "cross_width_scale": 0.2, "block_b_scale": 0.3}
SMALL = Architecture(per_dimension_filters=2, hidden_units=7)
PAIRED = replace(SMALL, paired_weights=True)
BINARY = Target("binary", 0, 1)


def built(architecture, seed=0, form=MPCNN, **parts):
    with seeded(torch.device("cpu"), seed):
        return form(architecture, 5, 2, *([Parts(**parts)] if parts else []))


def rows_by_group(network):
    """The hidden layer's weights, without the factor that its number of inputs gives them."""
    groups = feature_groups(network.architecture, 5)
    rows = (network.hidden_weight * len(network.hidden_weight) ** 0.5).split([group.size for group in groups])
    return {group.name: each for group, each in zip(groups, rows, strict=True)}


def test_the_groups_are_all_the_features_and_have_distinct_names(architecture):
    groups = feature_groups(architecture, 5)
    assert sum(group.size for group in groups) == architecture.feature_count(5)
    assert len({group.name for group in groups}) == len(groups)


def test_scales_and_centring_fold_into_the_papers_hidden_layer(architecture, random_pairs):
    ours = built(replace(architecture, **SCALES, feature_centring=True, feature_dropout=0.3))
    _, pairs = random_pairs(architecture.max_window)
    batch = pairs.batch(np.arange(len(pairs)))
    ours(batch)  # a training batch, which gives the centring a mean
    papers, scales = built(architecture), group_scales(ours.architecture, 5)
    with torch.no_grad():
        papers.hidden_bias -= ours.features(batch).mean(0) @ ours.hidden_weight
        papers.hidden_weight *= 1 if scales is None else scales[:, None]
        torch.testing.assert_close(ours.eval()(batch), papers.eval()(batch))


def test_which_features_each_scale_meets():
    """Of 2 poolings in block B and 3 elsewhere, 3 widths and ∞, 5 dimensions, and 2 filters for each."""
    factors, counts = group_scales(replace(SMALL, **SCALES), 5).unique(return_counts=True)
    np.testing.assert_allclose(factors, [0.2, 0.3, 1, 2])
    assert counts.tolist() == [3 * 12 * 5, 2 * 3 * 2 * 5, 3 * 4 * 5 + 2 * (3 * 16 + 2 * 3 * 2), 3 * 2 * 5]


def test_centring_takes_a_batchs_own_mean_unless_the_batch_is_small():
    torch.manual_seed(0)
    centring, large, small = Centring(3), torch.randn(FEWEST_PAIRS, 3) + 5, torch.randn(1, 3)
    torch.testing.assert_close(centring(large), large - large.mean(0))
    torch.testing.assert_close(centring(small), small - torch.cat([large, small]).mean(0), atol=0.01, rtol=0)


def test_the_running_mean_forgets_early_batches_and_scoring_leaves_it_alone():
    centring = Centring(1)
    for value in [100.0] * 10 + [3.0] * 200:
        centring(torch.full((64, 1), value))
    centring.eval()
    assert [centring(torch.full((64, 1), 7.0))[0].item() for _ in range(2)] == pytest.approx([4, 4], abs=1e-3)


@pytest.mark.parametrize("keep", ["last", "average"])
def test_a_resumed_run_has_the_running_mean_of_an_unbroken_one(random_pairs, tmp_path, monkeypatch, keep):
    monkeypatch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
    scores = []
    for _ in range(2):  # the second finds the first's checkpoint, from before its last epoch
        _, pairs = random_pairs(3, lengths=[4, 7, 5, 9, 8] * 8)
        network = built(replace(SMALL, feature_centring=True, feature_dropout=0.3), form=FusedMPCNN)
        trainer = Trainer(network, pairs, np.arange(len(pairs)) % 2, BINARY, Recipe(epochs=4, batch_size=8, keep=keep))
        train(trainer, seed=0, checkpoint_path=tmp_path / "checkpoint")
        scores.append(predict(network, pairs, BINARY))
    np.testing.assert_array_equal(*scores)


@given(st.floats(0, 0.9), st.integers(0, 3))
def test_dropout_drops_at_its_rate_and_keeps_the_mean(rate, remainder):
    torch.manual_seed(0)
    factors = dropout_factors(rate, torch.empty(1, 100_000 + remainder))
    assert (factors == 0).float().mean().item() == pytest.approx(rate, abs=0.01)
    assert factors.max().item() == pytest.approx(1 / (1 - rate), rel=1e-3)


@pytest.mark.parametrize(
    "ablation",
    [
        {"per_dimension_filters": 0},
        {"poolings": ("max",)},
        {"max_window": 1},
        {"distances": False},
        {"horizontal": False},
        {"vertical": False},
        {"flatten": True},
    ],
    ids=str,
)
def test_an_ablation_starts_from_its_baselines_weights_in_every_part_that_both_have(ablation):
    full, ablated = built(PAIRED), built(replace(PAIRED, **ablation))
    of_full = full.state_dict()
    for name, weight in ablated.state_dict().items():
        if name not in ("hidden_weight", "hidden_bias"):
            assert torch.equal(weight, of_full[name][: len(weight)]), name
    rows, full_rows = rows_by_group(ablated), rows_by_group(full)
    shared = [name for name in rows if len(rows[name]) and name != "distances"]  # only ablation 9 has that one
    assert shared
    for name in shared:
        torch.testing.assert_close(rows[name], full_rows[name])


def test_paired_weights_differ_by_seed_and_by_part():
    one, other = built(PAIRED, seed=1), built(PAIRED, seed=2)
    assert not any(torch.equal(a, b) for a, b in zip(one.parameters(), other.parameters(), strict=True))
    assert len({each[0, 0].item() for each in rows_by_group(one).values()}) == len(rows_by_group(one))


def test_a_block_with_weights_of_its_own_shares_the_rest():
    class Gated(BlockA):
        def __init__(self, *sizes):
            super().__init__(*sizes)
            self.gate = torch.nn.Parameter(torch.randn(3))

    own = built(PAIRED, block_a=Gated).state_dict()
    assert all(torch.equal(weight, own[name]) for name, weight in built(PAIRED).state_dict().items())
