import numpy as np
import pytest
import torch

from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.mpcnn.plain import MPCNN
from mpsim.model.mpcnn.sentence import Representation
from mpsim.model.mpcnn.sketch import LENGTH, count_sketch, feature_scales
from mpsim.model.training.batching import Batch, EncodedPairs

DIM = 6
ARCHITECTURES = {
    "the paper's": {},
    "separate": {"infinite_window": "separate", "holistic_filters": 4},
    "no infinite width": {"infinite_window": "none", "poolings": ("mean",)},
    "no distances": {"distances": False},
    "flat": {"flatten": True},
    "horizontal alone": {"vertical": False},
}


def network(changes):
    torch.manual_seed(0)
    return MPCNN(Architecture(max_window=2, per_dimension_filters=2, hidden_units=5, **changes), DIM, 3)


@pytest.mark.parametrize("changes", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_a_vector_ignores_the_order_of_the_words(changes):
    encoded = EncodedPairs(np.array([[1, 2, 3, 3, 1, 2, 1, 2, 4]]), np.array([0, 3, 6, 9]), np.array([[0, 1]]))
    vectors = network(changes).sentence_vectors(Batch([torch.randn(5, DIM)], encoded))
    torch.testing.assert_close(vectors[0], vectors[1])
    assert (vectors[0] - vectors[2]).norm() > 0.1


@pytest.mark.parametrize("case", ["the paper's", "separate", "no distances", "flat"])
@pytest.mark.parametrize("place", [1, -2])
def test_the_feature_whose_difference_counts_gets_the_weight(case, place):
    """The plain comparison tells which of its features is that difference."""
    model = network(ARCHITECTURES[case])
    zero = Representation(*map(torch.zeros_like, model.sentence_model(torch.zeros(1, 2, DIM), torch.tensor([2]))))
    moved = Representation(*map(torch.clone, zero))
    (moved.block_a[0, 0, 0] if place > 0 else moved.infinite[0, -1])[place] = 1
    effects = -(model.comparison(moved, zero) * model.comparison(zero, moved)).T
    scales = feature_scales(model.architecture, DIM, effects)
    assert scales.argmax() == place % len(scales)
    assert scales.sort().values[-2] == pytest.approx(0.1)


def test_the_sketch_keeps_cosines():
    torch.manual_seed(0)
    features = torch.rand(1, 1800) + torch.linspace(0, 2, 20)[:, None] * torch.randn(20, 1800)
    long, short = map(torch.nn.functional.normalize, (features, count_sketch(features)))
    assert short.shape == (20, LENGTH)
    assert (long @ long.T - short @ short.T).abs().mean() < 0.04
