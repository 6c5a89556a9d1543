"""What both forms of the model promise, and what the plain one needs in order to run on a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from mpsim.model.mpcnn import sentence
from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.mpcnn.build import build
from mpsim.model.mpcnn.cpu.network import FusedMPCNN
from mpsim.model.mpcnn.plain import MPCNN
from mpsim.model.tasks.target import Target
from mpsim.model.training.loop import Trainer, predict, train
from mpsim.model.training.recipe import PAPER, Recipe

GRADED = Target("graded", 0, 5)
SMALL = Architecture(per_dimension_filters=2, hidden_units=7)

both_forms = pytest.mark.parametrize("form", [MPCNN, FusedMPCNN])


def trainer_on(device, random_pairs, architecture=SMALL, target=GRADED, **recipe):
    _, pairs = random_pairs(architecture.max_window, dims=(5, 3), device=device)
    torch.manual_seed(0)
    network = build(architecture, 8, 2 if target.kind == "binary" else 6, torch.device(device))
    return Trainer(
        network, pairs, np.arange(len(pairs)) % 2.0, target, Recipe(**{"epochs": 2, "batch_size": 4} | recipe)
    )


@both_forms
@torch.no_grad()
def test_a_pair_scores_the_same_in_any_batch(form, architecture, random_pairs):
    _, pairs = random_pairs(architecture.max_window, lengths=(4, 60, 1, 9, 0, 3, 6, 6))
    torch.manual_seed(0)
    network = form(architecture, 5, 3)
    together = network(pairs.batch(np.arange(len(pairs))))
    alone = torch.cat([network(pairs.batch(np.array([pair]))) for pair in range(len(pairs))])
    torch.testing.assert_close(alone, together, rtol=0, atol=1e-5)


@both_forms
@pytest.mark.parametrize("lengths", [(4, 4), (0, 0)], ids=["identical", "empty"])
def test_gradients_stay_finite_where_norms_are_zero(form, random_pairs, lengths):
    _, pairs = random_pairs(3, lengths=lengths)
    network = form(SMALL, 5, 3)
    network(pairs.batch(np.array([len(pairs) - 1]))).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in [*network.sentence_model.parameters(), *pairs.tables])


def test_block_b_works_in_bounded_chunks(random_pairs, monkeypatch):
    _, pairs = random_pairs(3)
    network, batch = MPCNN(SMALL, 5, 3), pairs.batch(np.arange(len(pairs)))
    whole, sizes, conv1d = network(batch), [], torch.nn.functional.conv1d

    def recording(*arguments, **options):
        matches = conv1d(*arguments, **options)
        sizes.append(matches.numel())
        return matches

    monkeypatch.setattr(sentence, "CHUNK_FLOATS", 200)
    monkeypatch.setattr(torch.nn.functional, "conv1d", recording)
    torch.testing.assert_close(network(batch), whole)
    assert max(sizes) <= 200


@pytest.mark.parametrize(("target", "recipe"), [(GRADED, {}), (Target("binary"), PAPER | {"batch_size": 3})])
def test_trains_on_the_meta_device(random_pairs, architecture, target, recipe):
    """Meta tensors have no values, so any step that asked the device for one would fail."""
    trainer = trainer_on("meta", random_pairs, architecture, target, **recipe)
    assert trainer.epoch(0, seed=0, on_progress=lambda share: None).is_meta


def test_so_do_our_additions(random_pairs):
    ours = replace(SMALL, cross_width_scale=0.2, feature_centring=True, feature_dropout=0.3, paired_weights=True)
    assert trainer_on("meta", random_pairs, ours).epoch(0, seed=0, on_progress=lambda share: None).is_meta


def test_a_gpu_trains_as_the_cpu_does(cuda, random_pairs, architecture):
    scores = []
    for device in ("cpu", cuda):
        trainer = trainer_on(device, random_pairs, architecture, optimizer="sgd", learning_rate=0.05)
        train(trainer, seed=0)
        scores.append(predict(trainer.network, trainer.pairs, GRADED))
    np.testing.assert_allclose(*scores, atol=5e-3)


def test_a_step_never_waits_for_the_gpu(cuda, random_pairs):
    trainer = trainer_on(cuda, random_pairs)
    trainer.step(np.arange(4), np.random.default_rng(0), steps_done=0)  # the first may compile and check the kernels
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer.step(np.arange(4), np.random.default_rng(0), steps_done=1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
