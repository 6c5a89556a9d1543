import numpy as np
import pytest
import torch

from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import Batcher, EncodedPairs
from mpsim.model.training.loop import Trainer, predict, train
from mpsim.model.training.network import Network
from mpsim.model.training.recipe import Recipe

BINARY = Target("binary")


class BagOfWords(Network):
    """The loop asks nothing of a network that is peculiar to MP-CNN."""

    def __init__(self):
        super().__init__()
        self.output = torch.nn.Linear(1, 2)

    def forward(self, batch):
        sums = batch.tables[0][batch.tokens[0]].sum(1)
        return self.output(sums[batch.first] + sums[batch.second])


def rare_positives(target=BINARY, groups=None, network=BagOfWords, **recipe):
    """One pair in twenty is positive. All those have a cue, and so do twice as many negative ones."""
    labels, cued = np.arange(200) < 10, np.arange(200) < 30
    data = EncodedPairs(np.array([[1, 2]]), np.arange(3), np.column_stack([cued, cued]).astype(np.int64))
    torch.manual_seed(0)
    pairs = Batcher(data, [torch.tensor([[0.0], [-1.0], [1.0]])], shortest=1)
    return Trainer(network(), pairs, labels.astype(float), target, Recipe(**recipe), groups)


@pytest.mark.parametrize(("balance", "called"), [(False, 0), (True, 30)])
def test_balancing_finds_rare_positives(balance, called):
    trainer = rare_positives(epochs=20, learning_rate=0.05, balance_classes=balance)
    train(trainer, seed=0)
    assert (predict(trainer.network, trainer.pairs, BINARY) > 0).sum() == called


def test_a_ranking_is_always_balanced():
    trainer = rare_positives(ranking := Target("ranking"), ["a", "b"] * 100, epochs=20, learning_rate=0.05)
    train(trainer, seed=0)
    assert (predict(trainer.network, trainer.pairs, ranking) > 0).sum() == 30


@pytest.mark.parametrize(("name", "reference"), [("adam", torch.optim.Adam), ("sgd", torch.optim.SGD)])
def test_steps_equal_those_of_torchs_optimisers(name, reference):
    ours, theirs = (rare_positives(optimizer=name, l2=0.1) for _ in range(2))
    optimizer = reference(theirs.network.parameters(), lr=0.01, weight_decay=0.1)
    for step in range(5):
        for trainer in (ours, theirs):
            trainer.network(trainer.pairs.batch(np.arange(50))).square().mean().backward()
        ours.optimizer.step(0.01, step)
        optimizer.step()
        optimizer.zero_grad()
    torch.testing.assert_close(ours.network.state_dict(), theirs.network.state_dict())


def test_the_best_epoch_of_a_binary_task_goes_by_roc_auc():
    trainer, biases = rare_positives(epochs=3, keep="best"), []
    metrics = iter([{"accuracy": a, "roc_auc": r} for a, r in [(0.95, 0.5), (0.9, 0.8), (0.9, 0.7)]])
    bias = trainer.network.output.bias
    train(trainer, seed=0, dev_metrics=lambda: next(metrics), on_epoch=lambda _: biases.append(bias.tolist()))
    assert bias.tolist() == biases[1] != biases[2]


def test_training_leaves_the_process_as_it_was():
    trainer = rare_positives(epochs=1)
    random_state = torch.get_rng_state()
    train(trainer, seed=3, threads=2)
    assert torch.get_num_threads() == 1
    assert torch.equal(torch.get_rng_state(), random_state)
    assert np.float32(1e-38) / 100 > 0


def test_the_rate_warms_up_and_decays():
    rates = [Recipe(learning_rate=1.0, warmup=0.2).rate(step, 10) for step in range(10)]
    assert rates == [0.5, 1, 1, 7 / 8, 6 / 8, 5 / 8, 4 / 8, 3 / 8, 2 / 8, 1 / 8]
    assert Recipe(learning_rate=1.0, warmup=0, schedule="constant").rate(9, 10) == 1


@pytest.mark.parametrize("field", ["epochs", "batch_size", "learning_rate", "hidden_rate", "l2", "warmup"])
def test_recipes_out_of_range_are_refused(field):
    with pytest.raises(ValueError, match=field):
        Recipe(**{field: -1})


@pytest.mark.parametrize(("epochs", "averaged"), [(1, 1), (4, 2), (5, 3)])
def test_averaging_keeps_the_mean_weights_of_the_later_half(epochs, averaged):
    trainer, biases = rare_positives(epochs=epochs, keep="average", learning_rate=0.05), []
    bias = trainer.network.output.bias
    train(trainer, seed=0, on_epoch=lambda _: biases.append(bias.tolist()))
    assert bias.tolist() == pytest.approx(np.mean(biases[-averaged:], axis=0))


class WithBuffers(BagOfWords):
    """BatchNorm's buffers change in place. `drift` is replaced at each step, and `mask` never changes."""

    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(2)
        self.register_buffer("drift", torch.zeros(()))
        self.register_buffer("mask", torch.tensor([0.0, -torch.inf]))

    def forward(self, batch):
        if self.training:
            self.drift = self.drift + 1
        return self.norm(super().forward(batch))


def states_of_training(keep, **options):
    """The network's state after each of four epochs, and at the end. The second epoch is the best."""
    trainer, states = rare_positives(network=WithBuffers, epochs=4, keep=keep, learning_rate=0.05), []

    def note(point=None):
        states.append({name: value.clone() for name, value in trainer.network.state_dict().items()})

    train(trainer, 0, dev_metrics=lambda: {"roc_auc": float(len(states) == 1)}, on_epoch=note, **options)
    note()
    return states


def test_the_best_epoch_comes_with_its_buffers():
    *epochs, final = states_of_training("best")
    torch.testing.assert_close(final, epochs[1], rtol=0, atol=0)


def test_buffers_are_averaged_but_for_whole_numbers():
    *_, third, fourth, final = states_of_training("average")
    means = {name: (third[name] + value) / 2 if value.is_floating_point() else value for name, value in fourth.items()}
    torch.testing.assert_close(final, means)


@pytest.mark.parametrize("keep", ["last", "best", "average"])
def test_a_checkpoint_holds_the_buffers(keep, tmp_path, monkeypatch):
    monkeypatch.setattr("mpsim.model.training.checkpoint.INTERVAL_SECONDS", 0)
    unbroken, shares = states_of_training(keep, checkpoint_path=tmp_path / "rolling"), []
    resumed = states_of_training(keep, checkpoint_path=tmp_path / "rolling", on_progress=shares.append)
    assert min(shares) > 3 / 4
    torch.testing.assert_close(resumed[-1], unbroken[-1], rtol=0, atol=0)
