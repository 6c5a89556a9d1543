"""SGD on one pair a step, which the kernels take within their backward pass, against the plain model."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.mpcnn.cpu.network import FusedMPCNN
from mpsim.model.mpcnn.plain import MPCNN
from mpsim.model.tasks.losses import loss_for
from mpsim.model.tasks.target import Target
from mpsim.model.training.loop import Trainer, predict, train
from mpsim.model.training.recipe import PAPER, Recipe

GRADED, BINARY = Target("graded", 0, 5), Target("binary")
SMALL = Architecture(per_dimension_filters=3, hidden_units=37)
OURS = {"block_b_scale": 0.3, "feature_centring": True, "feature_dropout": 0.3, "dropout": 0.2}
# Each factor differs from 1, and the decay is large enough to show beside the gradients.
RECIPE = replace(Recipe(**PAPER), epochs=2, l2=0.2, hidden_rate=0.7, embedding_rate=1.5, schedule="linear")


@pytest.fixture
def trainer_of(random_pairs):
    def make(form, architecture, target, fixed_words=False, **changes):
        _, pairs = random_pairs(architecture.max_window, dims=(17, 4), lengths=[4, 7, 1, 9, 0, 3] * 2)
        pairs.tables[0].requires_grad_(not fixed_words)
        pairs.tables[1].requires_grad_(not fixed_words)
        torch.manual_seed(0)
        network = form(architecture, 21, loss_for(target).outputs)
        labels = np.linspace(0, 5, len(pairs))
        if target == BINARY:  # the pairs of class 1 start beyond the hinge
            labels = np.arange(len(pairs)) % 3 > 0
            network.output.bias.data = torch.tensor([0.0, 3.0])
        return Trainer(network, pairs, labels, target, replace(RECIPE, **changes))

    return make


def weights_of(trainer):
    return {name: weight.value.detach().clone() for name, weight in trainer.optimizer.weights.items()}


def assert_same_changes(plain, fused, learn):
    """Each tensor's change is measured against its own size, since the weights themselves hardly move."""
    first = weights_of(plain)
    np.testing.assert_allclose(learn(fused), learn(plain), atol=1e-5)
    found = weights_of(fused)
    for name, expected in weights_of(plain).items():
        tolerance = 1e-3 * float((expected - first[name]).abs().max())
        torch.testing.assert_close(found[name], expected, rtol=1e-6, atol=tolerance, msg=lambda m, n=name: f"{n}: {m}")


def losses_and_scores(trainer):
    """After each epoch."""
    scores = []
    curve = train(trainer, 0, on_epoch=lambda _: scores.extend(predict(trainer.network, trainer.pairs, trainer.target)))
    return [point["train_loss"] for point in curve] + scores


@pytest.mark.parametrize("target", [GRADED, BINARY], ids=["KL", "hinge"])
@pytest.mark.parametrize("fixed_words", [True, False], ids=["fixed words", "updated words"])
def test_every_weight_follows_the_plain_models(trainer_of, architecture, target, fixed_words):
    trainers = (trainer_of(form, architecture, target, fixed_words) for form in (MPCNN, FusedMPCNN))
    assert_same_changes(*trainers, losses_and_scores)


@pytest.mark.parametrize("target", [GRADED, BINARY], ids=["KL", "hinge"])
@pytest.mark.parametrize("keep", ["last", "average"])
def test_with_scaled_centred_and_dropped_features(trainer_of, target, keep):
    trainers = (trainer_of(form, replace(SMALL, **OURS), target, keep=keep, epochs=3) for form in (MPCNN, FusedMPCNN))
    assert_same_changes(*trainers, losses_and_scores)


@pytest.mark.parametrize("then", [[], [0], [0, 3]], ids=["the end", "a pair", "a batch"])
def test_pairs_beyond_the_hinge_decay_the_weights(trainer_of, then):
    def learn(trainer):
        random = np.random.default_rng(0)
        losses = [trainer.step(np.array(chosen), random, 0).item() for chosen in ([1], [2], [4], then) if chosen]
        trainer.optimizer.settle()
        assert [loss > 0 for loss in losses] == [False, False, False, True][: len(losses)]
        return losses

    assert_same_changes(*(trainer_of(form, SMALL, BINARY, l2=5.0) for form in (MPCNN, FusedMPCNN)), learn)


def test_threads_and_a_checkpoint_leave_the_result_as_it_is(trainer_of, tmp_path, monkeypatch):
    monkeypatch.setattr("mpsim.model.training.checkpoint.INTERVAL_SECONDS", 0)
    unbroken, resumed = (trainer_of(FusedMPCNN, replace(SMALL, **OURS), BINARY, epochs=3) for _ in range(2))
    shares = []
    train(unbroken, 0, checkpoint_path=tmp_path / "rolling")
    train(resumed, 0, threads=3, checkpoint_path=tmp_path / "rolling", on_progress=shares.append)
    assert min(shares) > 2 / 3
    torch.testing.assert_close(weights_of(resumed), weights_of(unbroken), rtol=0, atol=0)


@torch.no_grad()
def test_one_pairs_kernels_round_as_those_of_a_batch(random_pairs):
    _, pairs = random_pairs(3, dims=(70,), lengths=[9, 12] * 4)
    network = FusedMPCNN(SMALL, 70, 3)
    together = network.weighted_features(pairs.batch(np.arange(len(pairs))))
    alone = torch.cat([network.weighted_features(pairs.batch(np.array([pair]))) for pair in range(len(pairs))])
    torch.testing.assert_close(alone, together, rtol=0, atol=0)
