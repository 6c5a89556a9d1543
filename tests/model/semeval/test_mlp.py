import math

import pytest
import torch

from mpsim.model.semeval.networks import NearestClass


def test_the_papers_softmax_learns_the_nearest_class_and_predicts_the_likeliest():
    objective = NearestClass(0, 5)
    outputs = torch.tensor([[0.1, 0.1, 0.4, 0.2, 0.1, 0.1]] * 2).log()
    losses = objective.losses(outputs, torch.tensor([2.4, 2.6]))
    assert losses.tolist() == pytest.approx([-math.log(0.4), -math.log(0.2)])
    assert objective.predict(outputs).tolist() == [2, 2]
