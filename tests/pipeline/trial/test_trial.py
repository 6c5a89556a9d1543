from dataclasses import replace

import numpy as np
import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Fold
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.trial import Trial, plan_trial
from mpsim.pipeline.workspace.params import load_params

SMALL = {"mpcnn.per_dimension_filters": 2, "mpcnn.hidden_units": 8, "train.epochs": 2, "train.batch_size": 16}


def plan(task, overrides=None, seed=1, **options):
    settings = load_params(None).settings(find_system("mpcnn"), task.name, SMALL | (overrides or {}))
    return plan_trial(find_system("mpcnn"), settings, task, seed=seed, **options)


def run(trial, task):
    return run_trial(find_system("mpcnn").build(trial.settings), trial, task, Runtime())


def test_all_that_can_change_a_result_changes_the_id(toy_task):
    task, other = toy_task(), toy_task(seed=1)
    trials = [
        plan(task),
        plan(task, seed=2),
        plan(task, {"train.l2": 0.5}),
        plan(task, fold=Fold(index=0, count=3)),
        plan(task, final=True),
        plan(replace(task, test=other.test), final=True),
        plan(replace(task, train=other.train)),
        plan(replace(task, tables=other.tables)),
    ]
    assert len({trial.id for trial in trials}) == len(trials)


def test_inputs_that_a_trial_never_reads_leave_its_id_alone(toy_task):
    task, other = toy_task(), toy_task(seed=1)
    changed = replace(task, test=other.test, tables={**task.tables, "pos": other.tables["glove"]})
    assert plan(changed).id == plan(toy_task()).id


def test_words_that_only_the_test_pairs_have_leave_a_tuning_trial_alone(toy_task):
    task = toy_task()
    glove, novel = task.tables["glove"], Sentence("novel", ("novel",))
    wider = replace(glove, rows={**glove.rows, "novel": 0})
    changed = replace(task, test=Pairs([novel], [novel], np.ones(1)), tables={"glove": wider})
    assert plan(changed).id == plan(task).id
    assert plan(changed, final=True).id != plan(replace(changed, tables=task.tables), final=True).id


def test_a_stored_trial_keeps_its_id():
    stored = """{"system": "mpcnn", "task": "t", "target": {"kind": "graded", "low": 1, "high": 5}, "settings": {},
        "seed": 1, "fold": {"index": 0, "count": 2}, "final": false, "inputs": {"train": "a"}, "code": "b"}"""
    assert Trial.model_validate_json(stored).id == "8f991e41f6f6fddd"


def test_a_misspelt_table_is_refused(toy_task):
    with pytest.raises(UserError, match="Did you mean 'glove'"):
        plan(toy_task(), {"mpcnn.inputs": ["glvoe"]})


def test_folds_part_the_training_pairs_and_share_their_labels(toy_task):
    task = toy_task(binary=True)
    splits = [task.split(Fold(index=index, count=5)) for index in range(5)]
    assert sorted(sentence for _, held_out in splits for sentence in held_out.a) == sorted(task.train.a)
    assert all(sorted([*train.a, *held_out.a]) == sorted(task.train.a) for train, held_out in splits)
    assert np.ptp([held_out.gold.sum() for _, held_out in splits]) <= 1


def test_a_folds_trial_gets_a_new_id_only_if_it_holds_out_other_pairs(toy_task):
    task, fold = toy_task(), Fold(index=0, count=3)
    twice = replace(task, train=Pairs(task.train.sentences, task.train.b + task.train.a, np.tile(task.train.gold, 2)))
    assert "corrections" not in plan(task, fold=fold).inputs
    assert "corrections" not in plan(twice).inputs
    assert plan(twice, fold=fold).inputs["corrections"] == "folds"


def test_the_best_epoch_is_chosen_on_dev_pairs_and_never_on_the_fold_that_scores_it(toy_task):
    task, fold = toy_task(), Fold(index=0, count=3)
    trial = plan(task, {"train.keep": "best", "train.epochs": 4}, fold=fold)
    result, fitted = run(trial, task)
    _, held_out = task.split(fold)
    on_dev = fitted.evaluate(fitted.score(task.dev, task.tables), task.dev)["pearson"]
    assert on_dev == pytest.approx(max(point["dev_pearson"] for point in result.curve), abs=1e-5)
    assert result.predictions["dev"] == fitted.score(held_out, task.tables).tolist()
    assert trial.inputs["corrections"] == "early-stopping"
    assert "corrections" not in plan(task, {"train.keep": "best"}).inputs


@pytest.mark.parametrize("fold", [None, Fold(index=0, count=3)])
def test_keeping_the_best_epoch_without_dev_pairs_is_refused_as_the_trial_is_planned(toy_task, fold):
    with pytest.raises(UserError, match=r"train\.keep: 'best'.* needs dev pairs, and toy has none"):
        plan(toy_task(dev=False), {"train.keep": "best"}, fold=fold)


def test_only_a_final_trial_sees_the_test_pairs_and_they_change_nothing(toy_task):
    task = toy_task()
    tuning, _ = run(plan(task), task)
    final, _ = run(plan(task, final=True), task)
    assert (set(tuning.metrics), set(final.metrics)) == ({"dev"}, {"dev", "test"})
    assert final.predictions["dev"] == tuning.predictions["dev"]
    assert tuning.value("model_bytes") == final.cost.model_bytes > 0
    assert [point["epoch"] for point in final.curve] == [1, 2]


def test_divergence_is_an_outcome(toy_task):
    task = toy_task()
    result, fitted = run(plan(task, {"train.optimizer": "sgd", "train.learning_rate": 1e30}), task)
    assert (result.outcome, result.metrics, fitted) == ("diverged", {}, None)


def test_memory_that_runs_out_despite_the_estimate_is_an_outcome(toy_task, monkeypatch):
    monkeypatch.setattr("mpsim.pipeline.systems.checks.allowed_memory", lambda: 10**18)
    task = toy_task()
    result, _ = run(plan(task, {"mpcnn.hidden_units": 10**9, "mpcnn.per_dimension_filters": 10**4}), task)
    assert result.outcome == "out_of_memory"
    assert "allocate" in result.problem


@pytest.mark.parametrize("place", ["model.training.loop.predict", "pipeline.systems.word_network.save_file"])
def test_memory_that_runs_out_in_scoring_or_saving_is_an_outcome(toy_task, monkeypatch, place):
    def full(*_):
        raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")

    monkeypatch.setattr(f"mpsim.{place}", full)
    task = toy_task(dev=False)
    result, _ = run(plan(task, final=True), task)
    assert (result.outcome, result.problem) == ("out_of_memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED")
    assert len(result.curve) == 2


def test_a_lack_of_memory_is_an_outcome(toy_task):
    task = toy_task()
    result, _ = run(plan(task, {"mpcnn.hidden_units": 10**9}), task)
    assert result.outcome == "out_of_memory"
    assert result.problem.startswith("it would take about")
