"""The kernels against the plain model."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.mpcnn.cpu.network import FusedMPCNN
from mpsim.model.mpcnn.plain import MPCNN
from mpsim.model.tasks.losses import loss_for
from mpsim.model.tasks.target import Target
from mpsim.model.training.loop import Trainer, predict, train
from mpsim.model.training.recipe import PAPER, Recipe

OURS = {
    "horizontal_scale": 2.0,
    "cross_width_scale": 0.2,
    "block_b_scale": 0.3,
    "feature_centring": True,
    "feature_dropout": 0.3,
}


def outputs_and_gradients(form, architecture, pairs, counted=slice(None)):
    torch.manual_seed(0)
    network = form(architecture, sum(table.shape[1] for table in pairs.tables), 3)
    for table in pairs.tables:
        table.grad = None
    outputs = network(pairs.batch(np.arange(len(pairs))))
    (outputs * torch.randn_like(outputs))[counted].sum().backward()
    found = {name: weight.grad for name, weight in network.named_parameters()}
    if form is FusedMPCNN:
        layer = network.hidden_layer
        found["hidden_weight"] = torch.from_numpy(layer.features[layer.pairs].T @ layer.d_out)
    return found | {f"table{i}": table.grad for i, table in enumerate(pairs.tables)} | {"outputs": outputs.detach()}


def assert_equal_forms(architecture, pairs, counted=slice(None)):
    plain, fused = (outputs_and_gradients(form, architecture, pairs, counted) for form in (MPCNN, FusedMPCNN))
    for name, expected in plain.items():
        # Gradients differ in size by orders of magnitude, so each is measured against its own.
        tolerance = 0 if expected is None else 2e-4 * float(expected.abs().max()) + 1e-7
        torch.testing.assert_close(fused[name], expected, rtol=0, atol=tolerance, msg=lambda m, n=name: f"{n}: {m}")


@pytest.mark.parametrize("dims", [(5,), (32,), (70, 21)], ids=str)
def test_outputs_and_gradients_equal_the_plain_models(architecture, random_pairs, dims):
    assert_equal_forms(architecture, random_pairs(architecture.max_window, dims)[1])


def test_with_scaled_centred_and_dropped_features(architecture, random_pairs):
    _, pairs = random_pairs(architecture.max_window, dims=(17, 4), lengths=[4, 7, 5, 9, 8] * 4)
    assert_equal_forms(replace(architecture, **OURS), pairs)


@pytest.mark.parametrize("ours", [{}, OURS], ids=["the paper's", "ours"])
@pytest.mark.parametrize("counted", [[1, 4], [5], []], ids=str)
def test_where_only_some_pairs_have_a_loss(random_pairs, counted, ours):
    architecture = Architecture(per_dimension_filters=3, hidden_units=20, **ours)
    assert_equal_forms(architecture, random_pairs(3, dims=(17, 4), lengths=[4, 7, 1, 9, 0, 3] * 2)[1], counted)


def test_at_the_papers_size_with_fixed_embeddings(random_pairs):
    _, pairs = random_pairs(3, dims=(300,))
    pairs.tables[0].requires_grad_(False)
    assert_equal_forms(Architecture(), pairs)


@given(
    dims=st.lists(st.integers(1, 50), min_size=1, max_size=2),
    lengths=st.lists(st.integers(0, 40), min_size=2, max_size=12),
    filters=st.integers(1, 40),
    units=st.integers(1, 40),
    window=st.integers(2, 4),
)
def test_at_any_size(random_pairs, dims, lengths, filters, units, window):
    architecture = Architecture(
        max_window=window,
        infinite_window="separate",
        holistic_filters=filters + 1,
        per_dimension_filters=filters % 4,
        hidden_units=units,
    )
    assert_equal_forms(architecture, random_pairs(window, dims, lengths)[1])


@pytest.mark.parametrize("recipe", [Recipe(batch_size=4, l2=0.01), Recipe(batch_size=64), Recipe(**PAPER)])
@pytest.mark.parametrize("target", [Target("graded", 0, 5), Target("binary", 0, 1)], ids=["KL", "hinge"])
def test_training_follows_the_plain_models(random_pairs, recipe, target):
    architecture = Architecture(per_dimension_filters=3, hidden_units=70, dropout=0.1)
    results = []
    for form in (MPCNN, FusedMPCNN):
        _, pairs = random_pairs(3, dims=(17, 4), lengths=[4, 7, 5, 9, 8] * 8)
        torch.manual_seed(0)
        network = form(architecture, 21, loss_for(target).outputs)
        labels = np.linspace(0, 5, len(pairs)) if target.kind == "graded" else np.arange(len(pairs)) % 7 > 0
        curve = train(Trainer(network, pairs, labels, target, replace(recipe, epochs=2)), seed=0)
        results.append([point["train_loss"] for point in curve] + predict(network, pairs, target).tolist())
    np.testing.assert_allclose(*results, atol=1e-3)


def test_threads_leave_the_result_as_it_is(random_pairs):
    _, pairs = random_pairs(3, dims=(70, 21))
    found = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results = outputs_and_gradients(FusedMPCNN, Architecture(per_dimension_filters=4), pairs)
        del results["hidden_weight"]  # which this test's own BLAS computes
        found.append({name: value.clone() for name, value in results.items()})
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("form", [MPCNN, FusedMPCNN])
@pytest.mark.parametrize("spoilt", ["block_a", "block_b", "a word"])
def test_max_pooling_keeps_a_nan_so_that_divergence_shows(random_pairs, form, spoilt):
    architecture = Architecture(per_dimension_filters=2, hidden_units=7, poolings=("max",))
    data, pairs = random_pairs(architecture.max_window)
    network = form(architecture, 5, 3)
    with torch.no_grad():
        if spoilt == "a word":
            pairs.tables[0][data.tokens[0, 1]] = torch.nan
        else:
            getattr(network.sentence_model, spoilt)[0].weight.view(-1)[0] = torch.nan
        assert network(pairs.batch(np.arange(1))).isnan().all()
