import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.model.training import checkpoint
from mpsim.model.training.recipe import PAPER
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.embeddings.table import EmbeddingTable
from mpsim.pipeline.systems.interface import Runtime, Training
from mpsim.pipeline.systems.mpcnn import MPCNNSystem
from mpsim.pipeline.systems.registry import load_weights


def settings(train=None, **architecture):
    return MPCNNSystem.Settings(
        mpcnn={"per_dimension_filters": 2, "hidden_units": 12} | architecture,
        train={"epochs": 3, "batch_size": 16, "learning_rate": 0.01} | (train or {}),
    )


def training(task, seed=0):
    return Training(task.target, task.train, task.dev, task.tables, seed)


def scores(task, chosen, seed=0, **runtime):
    return MPCNNSystem(chosen).fit(training(task, seed), Runtime(**runtime)).predict(task.test, task.tables)


def pairs(*texts):
    a, b = ([Sentence(text, tuple(text.split())) for text in side] for side in zip(*texts, strict=True))
    return Pairs(a, b)


def with_tags(task):
    tags = EmbeddingTable({"NN": 0}, np.full((1, 3), 0.3, np.float32), "tags", keyed_by="tag")
    return replace(task, tables={**task.tables, "pos": tags})


def test_the_module_imports_no_torch():
    code = "import sys, mpsim.pipeline.systems.mpcnn; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("recipe", [{"epochs": 8}, PAPER], ids=["fast", "paper"])
def test_learns_graded_scores(toy_task, recipe):
    task = toy_task(pairs=200)
    assert kind_of(task.target).evaluate(scores(task, settings(recipe)), task.test.gold)["pearson"] > 0.7


def test_learns_binary_labels_as_margins(toy_task):
    task = toy_task(binary=True, pairs=300)
    assert kind_of(task.target).evaluate(scores(task, settings({"epochs": 6})), task.test.gold)["accuracy"] > 0.75


def noting(curve):
    return lambda point, model=None: curve.append(point)


def test_predicts_on_the_range_of_the_target(toy_task):
    task = toy_task()
    wide = Pairs(task.train.a, task.train.b, task.train.gold * 20 - 30)
    moved = replace(task, target=Target("graded", -30, 70), train=wide, dev=None)
    np.testing.assert_allclose(scores(moved, settings()), scores(task, settings()) * 20 - 30, atol=0.05)


def test_a_seed_repeats_its_result(toy_task):
    task, chosen = toy_task(), settings(dropout=0.2, update_embeddings=True)
    first, other, again = (scores(task, chosen, seed) for seed in (1, 2, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("keep", ["last", "best"])
def test_resuming_gives_the_unbroken_result(toy_task, tmp_path, monkeypatch, keep):
    monkeypatch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
    task, chosen = toy_task(), settings({"epochs": 4, "keep": keep}, dropout=0.2, update_embeddings=True)
    path, unbroken_curve, curve, shares = tmp_path / "rolling", [], [], []
    unbroken = scores(task, chosen, on_epoch=noting(unbroken_curve))

    def interrupt(share):
        if share > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        scores(task, chosen, checkpoint=path, on_progress=interrupt)
    resumed = scores(task, chosen, checkpoint=path, on_epoch=noting(curve), on_progress=shares.append)
    np.testing.assert_array_equal(resumed, unbroken)
    assert curve == unbroken_curve
    assert 0.5 < shares[0] < shares[-1] == 1
    assert list(tmp_path.iterdir()) == [path]


def test_a_damaged_checkpoint_means_training_again(toy_task, tmp_path, caplog):
    task, path = toy_task(), tmp_path / "rolling"
    path.write_bytes(b"cut off")
    np.testing.assert_array_equal(scores(task, settings(), checkpoint=path), scores(task, settings()))
    assert "starts again" in caplog.text


def test_keeps_the_best_epoch(toy_task):
    task, curve = toy_task(), []
    # With the dev labels reversed, learning makes the dev score worse.
    task = replace(task, dev=Pairs(task.dev.a, task.dev.b, 5 - task.dev.gold))
    chosen = settings({"epochs": 5, "keep": "best", "learning_rate": 3e-4}, update_embeddings=True)
    model = MPCNNSystem(chosen).fit(training(task), Runtime(on_epoch=noting(curve)))
    kept = kind_of(task.target).evaluate(model.predict(task.dev, task.tables), task.dev.gold)["pearson"]
    assert kept == max(point["dev_pearson"] for point in curve) > curve[-1]["dev_pearson"]


def test_divergence_is_reported(toy_task):
    with pytest.raises(FloatingPointError):
        scores(toy_task(), settings({"optimizer": "sgd", "learning_rate": 1e30}))


def test_odd_sentences_get_finite_scores(toy_task):
    task = toy_task()
    model = MPCNNSystem(settings(update_embeddings=True)).fit(training(task), Runtime())
    odd = pairs(("", ""), ("", "w1"), ("w1", "w1"), ("never seen", "见 过"), ("w2 " * 2000, "w3"))
    assert np.isfinite(model.predict(odd, task.tables)).all()
    assert np.isfinite(model.predict(pairs(("", "")), task.tables)).all()
    assert len(model.predict(Pairs([], []), task.tables)) == 0


def test_scores_from_several_threads(toy_task):
    task = toy_task()
    model = MPCNNSystem(settings()).fit(training(task), Runtime())
    splits = [task.train, task.test] * 8
    with ThreadPoolExecutor(4) as pool:
        for split, found in zip(splits, pool.map(lambda split: model.predict(split, task.tables), splits), strict=True):
            np.testing.assert_array_equal(found, model.predict(split, task.tables))


@pytest.mark.parametrize("update", [False, True])
def test_a_saved_model_scores_the_same(toy_task, tmp_path, update):
    task, chosen = with_tags(toy_task()), settings(inputs=["pos", "glove"], update_embeddings=update)
    model = MPCNNSystem(chosen).fit(training(task), Runtime())
    model.save(tmp_path)
    loaded = MPCNNSystem(chosen).load(tmp_path, task.target, Runtime())
    np.testing.assert_array_equal(loaded.predict(task.test, task.tables), model.predict(task.test, task.tables))
    size = (tmp_path / "weights.safetensors").stat().st_size
    assert MPCNNSystem(chosen).estimated_bytes(training(task)) == pytest.approx(size, rel=0.1)


def test_trained_words_keep_their_vectors_and_others_are_looked_up(toy_task):
    task = toy_task()
    model = MPCNNSystem(settings(update_embeddings=True)).fit(training(task), Runtime())
    other = {"glove": EmbeddingTable({"w1": 0, "new": 1}, np.ones((2, 8), np.float32), "other vectors")}
    probe = pairs(("W1 w2 w3", "w1 w4 w5"), ("new w2 w3", "w1 w4 w5"))
    before, after = model.predict(probe, task.tables), model.predict(probe, other)
    assert before[0] == pytest.approx(after[0], abs=1e-6)
    assert abs(before[1] - after[1]) > 1e-3


def test_load_refuses_files_that_do_not_fit(toy_task, tmp_path):
    task = toy_task()
    MPCNNSystem(settings()).fit(training(task), Runtime()).save(tmp_path)
    with pytest.raises(UserError, match="doesn't fit"):
        load_weights(MPCNNSystem(settings(hidden_units=5)), tmp_path, task.target, Runtime())
    (tmp_path / "weights.safetensors").write_bytes(b"cut off")
    with pytest.raises(UserError, match="damaged"):
        load_weights(MPCNNSystem(settings()), tmp_path, task.target, Runtime())
    (tmp_path / "network.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(UserError, match="newer mpsim"):
        load_weights(MPCNNSystem(settings()), tmp_path, task.target, Runtime())


def test_mistakes_get_a_remedy(toy_task):
    task = with_tags(toy_task())
    with pytest.raises(UserError, match="set infinite_window to 'separate'"):
        scores(task, settings(holistic_filters=5))
    model = MPCNNSystem(settings(inputs=["glove", "pos"])).fit(training(task), Runtime())
    with pytest.raises(UserError, match="no tagger ran"):
        model.predict(pairs(("w1", "w2")), task.tables)
    with pytest.raises(UserError, match="11 dimensions"):
        model.predict(task.test, {**task.tables, "glove": toy_task(dim=4).tables["glove"]})
