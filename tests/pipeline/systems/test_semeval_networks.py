"""twin_rnn and doc2vec_mlp, each as the paper has it and as we do."""

from dataclasses import replace

import numpy as np
import pytest

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.systems.doc2vec_mlp import Doc2VecSystem
from mpsim.pipeline.systems.interface import Runtime, Training
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.systems.twin_rnn import TwinRNNSystem
from mpsim.pipeline.systems.word_network import WordNetworkModel

pytestmark = pytest.mark.slow

TWIN = {"hidden_units": 12, "maxout_units": 12}
DOC2VEC = {"dim": 32, "doc2vec_epochs": 5, "hidden_layers": [24, 12], "dropout": 0.1}
CONCATENATED = {"difference_and_product": False}
VARIANTS = {
    "twin-ours": ("twin_rnn", TWIN),
    "twin-paper": ("twin_rnn", TWIN | CONCATENATED | {"max_pooling": False, "skip_connections": False}),
    "doc2vec-ours": ("doc2vec_mlp", DOC2VEC),
    "doc2vec-paper": ("doc2vec_mlp", DOC2VEC | CONCATENATED | {"expected_score": False, "dropout": 0}),
}
OURS, PAPERS = ["twin-ours", "doc2vec-ours"], ["twin-paper", "doc2vec-paper"]


def chosen(variant, epochs=2):
    name, section = VARIANTS[variant]
    system = find_system(name).cls
    return system, system.Settings(**{name: section}, train={"epochs": epochs, "learning_rate": 0.01})


def training(task, seed=0):
    return Training(task.target, task.train, task.dev, task.tables, seed)


def fitted(variant, task, epochs=2, seed=0):
    system, settings = chosen(variant, epochs)
    return system(settings).fit(training(task, seed), Runtime())


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("variant", OURS)
def test_our_variants_learn_without_dev_pairs(toy_task, variant, binary):
    task = toy_task(binary=binary, pairs=400, dev=False, dim=16)
    scores = fitted(variant, task, epochs=8).predict(task.test, task.tables)
    assert kind_of(task.target).evaluate(scores, task.test.gold)[kind_of(task.target).headline] > 0.75


@pytest.mark.parametrize("variant", PAPERS)
def test_the_papers_designs_fit_their_training_pairs(toy_task, variant):
    task = toy_task(pairs=48, dev=False)
    scores = fitted(variant, task, epochs=60).predict(task.train, task.tables)
    assert kind_of(task.target).evaluate(scores, task.train.gold)["pearson"] > 0.75


@pytest.mark.parametrize(("variant", "whole"), [("doc2vec-paper", True), ("doc2vec-ours", False)])
def test_only_the_papers_mlp_predicts_whole_scores(toy_task, variant, whole):
    task = toy_task()
    assert set(fitted(variant, task).predict(task.test, {})).issubset(range(6)) == whole


@pytest.mark.parametrize("variant", VARIANTS)
def test_odd_pairs_score_within_any_range_and_the_same_alone(toy_task, variant):
    task = toy_task(dev=False)
    task = replace(task, target=Target("graded", -30, -20), train=replace(task.train, labels=2 * task.train.gold - 30))
    model = fitted(variant, task)
    odd = [Sentence(text, tuple(text.split())) for text in ("", "", "w1", "w1", "never seen", "见 过", "w2 " * 300)]
    pairs = Pairs(odd[:-1], odd[1:])
    scores = model.predict(pairs, task.tables)
    assert ((scores >= -30) & (scores <= -20)).all()
    alone = [model.predict(pairs.take([row]), task.tables)[0] for row in range(len(pairs))]
    np.testing.assert_allclose(scores, alone, atol=1e-4)
    assert len(model.predict(Pairs([], []), task.tables)) == 0


@pytest.mark.parametrize("variant", OURS)
def test_a_seed_repeats_its_result(toy_task, variant):
    task = toy_task()
    first, other, again = (fitted(variant, task, seed=seed).predict(task.test, task.tables) for seed in (1, -2, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_saved_model_scores_the_same(toy_task, tmp_path, variant, binary):
    task, (system, settings) = toy_task(binary=binary), chosen(variant)
    model = fitted(variant, task)
    model.save(tmp_path)
    loaded = system(settings).load(tmp_path, task.target, Runtime())
    np.testing.assert_array_equal(loaded.predict(task.test, task.tables), model.predict(task.test, task.tables))
    assert {file.suffix for file in tmp_path.iterdir()} == {".json", ".safetensors"}
    size = sum(file.stat().st_size for file in tmp_path.glob("*.safetensors"))
    assert system(settings).estimated_bytes(training(task)) == pytest.approx(size, rel=0.25)


def test_the_twins_can_learn_from_a_sample(toy_task, monkeypatch):
    monkeypatch.setattr(WordNetworkModel, "fit", lambda make, inputs, recipe, drawn, runtime: drawn)
    task, settings = toy_task(), TwinRNNSystem.Settings(twin_rnn={"train_pairs": 20, "dev_pairs": 10})
    drawn = TwinRNNSystem(settings).fit(training(task), Runtime())
    for sample, whole, count in ((drawn.train, task.train, 20), (drawn.dev, task.dev, 10)):
        rows = [set(zip(pairs.a, pairs.b, pairs.gold, strict=True)) for pairs in (sample, whole)]
        assert len(sample) == len(rows[0] & rows[1]) == count
    small = TwinRNNSystem(settings).fit(training(toy_task(pairs=12, dev=False)), Runtime())
    assert (len(small.train), small.dev) == (12, None)


def test_doc2vec_learns_from_the_training_sentences_only(toy_task):
    task, (_, settings) = toy_task(), chosen("doc2vec-ours")
    with_dev, without = (
        Doc2VecSystem(settings).fit(replace(training(task), dev=dev, tables={}), Runtime()).predict(task.test, {})
        for dev in (task.dev, None)
    )
    np.testing.assert_allclose(with_dev, without, atol=1e-4)
