"""The GPU kernels against the plain model. These need only torch, Triton and pytest."""

from dataclasses import replace

import numpy as np
import pytest
import torch

pytest.importorskip("triton", reason="needs Triton, which is made for Linux")

from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.mpcnn.gpu.check import differences, outputs_and_gradients
from mpsim.model.mpcnn.gpu.network import TritonMPCNN
from mpsim.model.mpcnn.plain import MPCNN
from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import Batcher, EncodedPairs
from mpsim.model.training.loop import Trainer, predict, train
from mpsim.model.training.recipe import Recipe

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

TOLERANCE = 1e-4


def random_sentences(dims, lengths, words=5, seed=0):
    """Sentences 2i and 2i + 1 are a pair. So few words recur, within a sentence and between sentences."""
    random = np.random.default_rng(seed)
    tables = [np.insert(random.uniform(-0.8, 0.8, (words, dim)), 0, 0, axis=0).astype(np.float32) for dim in dims]
    tokens = random.integers(1, words + 1, (len(dims), sum(lengths)))
    return EncodedPairs(tokens, np.cumsum([0, *lengths]), np.arange(len(lengths)).reshape(-1, 2)), tables


def assert_equal_forms(architecture, pairs, tables, device):
    errors = differences(architecture, pairs, tables, device)
    assert {name: error for name, error in errors.items() if not error <= TOLERANCE} == {}
    assert any("table" in name for name in errors) == architecture.update_embeddings


def test_every_variant_equals_the_plain_model(architecture, device):
    pairs, tables = random_sentences((5, 2), (6, 1))
    assert_equal_forms(replace(architecture, update_embeddings=True), pairs, tables, device)


def test_with_scaled_and_centred_features(device):
    pairs, tables = random_sentences((3,), (2, 3, 0, 1))
    pairs = replace(pairs, pairs=np.array([[0, 1], [1, 0], [0, 2], [2, 1], [3, 2], [1, 3], [0, 3], [2, 0], [3, 1]]))
    ours = {"horizontal_scale": 2.0, "cross_width_scale": 0.2, "block_b_scale": 0.3, "feature_centring": True}
    architecture = Architecture(max_window=1, poolings=("max",), per_dimension_filters=1, **ours)
    assert_equal_forms(architecture, pairs, tables, device)


@pytest.mark.parametrize("seed", range(8))
def test_at_random_shapes_with_empty_and_one_word_sentences(device, seed):
    random = np.random.default_rng(seed)
    architecture = Architecture(
        max_window=int(random.integers(2, 4)),
        poolings=tuple(random.permutation(["max", "min", "mean"])[: random.integers(1, 3)].tolist()),
        infinite_window="separate",
        holistic_filters=int(random.integers(2, 160)),
        per_dimension_filters=int(random.integers(1, 3)),
        hidden_units=int(random.integers(1, 9)),
        update_embeddings=seed % 4 > 0,
    )
    dims = random.integers(2, 70, random.integers(1, 4))
    lengths = random.permutation([0, 1, random.integers(2, 6), random.integers(2, 21)])
    assert_equal_forms(architecture, *random_sentences(dims, lengths, 20, seed), device)


def test_with_more_sentences_than_a_tile_and_some_in_several_pairs(device):
    pairs, tables = random_sentences((3,), (2, 3, 0, 1))
    pairs = replace(pairs, pairs=np.array([[0, 1], [1, 0], [0, 0], [2, 2], [3, 2], [1, 3], [0, 1], [2, 0], [3, 1]]))
    architecture = Architecture(max_window=1, poolings=("min",), per_dimension_filters=1, update_embeddings=True)
    assert_equal_forms(architecture, pairs, tables, device)


@pytest.mark.parametrize("dims", [(300,), (300, 25, 200)], ids=["sick", "msrp"])
def test_at_the_papers_size_and_the_same_each_time(device, dims):
    if device.type != "cuda":
        pytest.skip("needs a CUDA GPU: the interpreter would take minutes")
    # Few pairs, since among millions of windows, two would be so close that rounding picks the winner.
    pairs, tables = random_sentences(dims, (40, 7, 0, 1), 1000)
    errors = differences(Architecture(update_embeddings=True), pairs, tables, device)
    assert errors["the output"] <= TOLERANCE
    assert all(error <= 0.02 for error in errors.values()), errors
    pairs, tables = random_sentences(dims, np.random.default_rng(0).integers(0, 40, 128), 1000)
    first, second = (outputs_and_gradients(TritonMPCNN, Architecture(), pairs, tables, device) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_training_and_scoring_follow_the_plain_models(device):
    architecture = Architecture(max_window=2, poolings=("max",), per_dimension_filters=1, hidden_units=6)
    data, tables = random_sentences((4,), (3, 4, 2, 5))
    target, results = Target("graded", 0, 5), []
    for form, place in ((MPCNN, "cpu"), (TritonMPCNN, device)):
        pairs = Batcher(data, [torch.tensor(tables[0], device=place, requires_grad=True)], architecture.max_window)
        torch.manual_seed(0)
        network = form(architecture, 4, 6).to(place)
        curve = train(Trainer(network, pairs, np.array([1, 4.5]), target, Recipe(epochs=3)), seed=0)
        results.append([point["train_loss"] for point in curve] + predict(network, pairs, target).tolist())
    np.testing.assert_allclose(*results, atol=1e-4)


def test_both_forms_have_the_same_weights():
    plain, fused = (form(Architecture(hidden_units=2), 4, 2).state_dict() for form in (MPCNN, TritonMPCNN))
    assert {name: each.shape for name, each in fused.items()} == {name: each.shape for name, each in plain.items()}
