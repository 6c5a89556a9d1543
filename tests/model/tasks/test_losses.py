import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.tasks.losses import Hinge, SparseKL


def test_hinge_is_equation_5():
    outputs, labels = torch.tensor([[0.0, 2.0], [0.0, 0.25], [0.0, 0.25]]), torch.tensor([1.0, 1.0, 0.0])
    assert Hinge().losses(outputs, labels).tolist() == [0, 0.75, 1.25]
    assert Hinge().predict(outputs).tolist() == [2, 0.25, 0.25]


def test_kl_is_equation_6_on_sparse_targets():
    objective, label = SparseKL(1, 5), torch.tensor([3.6])
    assert objective.distribution(label)[0].tolist() == pytest.approx([0, 0, 0.4, 0.6, 0], abs=1e-6)
    expected = 0.4 * math.log(0.4 / 0.2) + 0.6 * math.log(0.6 / 0.2)
    assert objective.losses(torch.zeros(1, 5), label).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("low", "high", "classes"), [(1, 5, 5), (0, 5, 6), (-1, 1, 3), (0, 1, 6), (0, 100, 6)])
def test_classes(low, high, classes):
    assert SparseKL(low, high).outputs == classes


@given(low=st.floats(-100, 100), span=st.floats(0.01, 1000), share=st.floats(0, 1))
def test_a_score_is_the_expectation_of_its_target(low, span, share):
    objective, label = SparseKL(low, low + span), torch.tensor([low + share * span], dtype=torch.float64)
    outputs = objective.distribution(label).log()
    assert objective.predict(outputs).item() == pytest.approx(label.item(), abs=1e-6)
