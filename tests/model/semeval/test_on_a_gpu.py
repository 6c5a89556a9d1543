"""Apart from the other tests of these networks, which need packages that a bare GPU machine lacks."""

import numpy as np
import torch

from mpsim.model.semeval.networks import Twin, TwinRNN
from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import Batcher, EncodedPairs
from mpsim.model.training.isolation import standard_settings

PAIRS = EncodedPairs(np.arange(1, 33)[None], np.cumsum([0, 0, 3, 9, 20]), np.arange(4).reshape(2, 2))


def test_the_twin_network_agrees_with_the_cpu(cuda):
    torch.manual_seed(0)
    twins, table = TwinRNN(Twin(6, 5, True, True, True), Target("graded", 0, 5), 7, 4, True), torch.randn(33, 6)
    with standard_settings():
        on_cpu, on_gpu = (
            twins.to(device)(Batcher(PAIRS, [table.to(device)], 1).batch(np.arange(2))) for device in ("cpu", cuda)
        )
    torch.testing.assert_close(on_gpu.cpu(), on_cpu, atol=1e-5, rtol=0)  # which TF32 would miss


def test_a_step_of_the_twin_network_reads_nothing_back_from_its_device():
    """The meta device has no values to read, so a step that would wait for a GPU fails there."""
    twins = TwinRNN(Twin(6, 5, True, True, True), Target("graded", 0, 5), 7, 4, True).to("meta")
    outputs = twins(Batcher(PAIRS, [torch.empty(33, 6, device="meta")], shortest=1).batch(np.arange(2)))
    outputs.sum().backward()
    assert outputs.shape == (2, 1)
