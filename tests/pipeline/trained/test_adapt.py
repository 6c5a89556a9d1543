from dataclasses import replace

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trained.adapt import adaptations
from mpsim.pipeline.workspace.params import Params


def changes(task, system, overrides=None, given=()):
    settings = flatten(Params().settings(find_system(system), "", overrides))
    return {change.key: change.value for change in adaptations(task, settings, set(given))}


def test_a_system_without_a_recipe_is_left_alone(toy_task):
    assert changes(toy_task(), "aligner") == {}


def test_cosine_takes_the_curve_for_graded_labels(toy_task):
    assert changes(toy_task(), "cosine") == {"cosine.scale": "curve"}
    assert changes(toy_task(binary=True), "cosine") == {}


def test_a_batch_that_is_small_already_does_not_grow(toy_task):
    assert changes(toy_task(pairs=160), "mpcnn", {"train.batch_size": 8}) == {"train.epochs": 15}


def test_a_ranking_slows_the_hidden_layer_of_mpcnn_alone(toy_task):
    task = replace(toy_task(binary=True), target=Target("ranking"))
    assert changes(task, "mpcnn")["train.hidden_rate"] == 0.1
    assert "train.hidden_rate" not in changes(task, "twin_rnn") | changes(toy_task(binary=True), "mpcnn")


def test_a_cross_encoder_attends_freely_across_many_pairs_labelled_yes_or_no(toy_task):
    key, many = "cross_encoder.attention_across", toy_task(binary=True, pairs=2000, dev=False)
    assert changes(many, "cross_encoder") == {key: 1.0}
    assert key not in changes(many, "cross_encoder", given=[key]) | changes(many, "bi_encoder")
    others = [replace(many, target=Target("ranking")), toy_task(pairs=2000, dev=False), toy_task(binary=True)]
    assert not any(key in changes(task, "cross_encoder") for task in others)
