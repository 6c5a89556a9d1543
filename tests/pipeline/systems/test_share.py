"""`train.share`: which pairs it draws, and that a trial learns from those alone."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from own_pairs import overlapping, write_pairs, write_vectors

import mpsim
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs
from mpsim.pipeline.data.split import draw_share
from mpsim.pipeline.data.task import Fold
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.trial import plan_trial
from mpsim.pipeline.workspace.params import Params, load_params

OWN_SHARE = """
from mpsim.systems import MeasureSystem, Section

class Train(Section):
    share: float = 7.0

class Own(MeasureSystem):
    class Settings(Section):
        train: Train = Train()

    def similarities(self, pairs, tables, runtime):
        return [len({*a.words} & {*b.words}) for a, b in zip(pairs.a, pairs.b)]
"""


def numbered(labels, groups=None):
    names = list(map(str, range(len(labels))))
    return Pairs(names, names, np.array(labels, float), groups)


def run(system, task, changes, **keys):
    settings = Params().resolve(system, task, changes).settings
    trial = plan_trial(system, settings, task, seed=3, **keys)
    return trial, run_trial(system.build(settings), trial, task, Runtime())[0]


def test_shares_are_nested_and_stratified_and_differ_by_seed():
    pairs = numbered([0] * 600 + [1] * 394 + list(range(2, 8)))
    draws = [draw_share(pairs, share, 1, graded=False) for share in (0.002, 0.05, 0.3, 0.9)]
    assert list(map(len, draws)) == [8, 50, 300, 900]
    assert all(set(small.a) < set(large.a) for small, large in pairwise(draws))
    assert all(set(each.gold) == set(range(8)) for each in draws)
    assert Counter(draws[2].gold)[0] == pytest.approx(180, abs=3)
    # Two independent draws of 30% have 30% of their pairs in common.
    assert len(set(draws[2].a) & set(draw_share(pairs, 0.3, 2, graded=False).a)) == pytest.approx(90, abs=25)
    with pytest.raises(UserError, match=r"0.001 of 1,000 training pairs is fewer than two"):
        draw_share(pairs, 0.001, 1, graded=False)


def test_a_rankings_groups_stay_whole():
    groups = [str(group) for group in range(20) for _ in range(2 + group % 3)]
    drawn = draw_share(numbered([1] + [0] * (len(groups) - 1), groups), 0.25, 1, graded=False)
    sizes = Counter(drawn.groups)
    assert (len(sizes), drawn.gold.sum()) == (5, 1)
    assert all(size == 2 + int(group) % 3 for group, size in sizes.items())


@pytest.mark.parametrize("keys", [{"final": True}, {"fold": Fold(index=1, count=3)}], ids=["calibrated", "fold"])
def test_a_trial_on_a_share_is_that_of_a_task_with_only_those_pairs(toy_task, keys):
    cosine, task = find_system("cosine"), replace(toy_task(binary=True), adapts=True)
    _, result = run(cosine, task, {"train.share": 0.5}, **keys)
    _, expected = run(cosine, replace(task, train=draw_share(task.train, 0.5, 3, graded=False)), {}, **keys)
    assert (result.predictions, result.calibration) == (expected.predictions, expected.calibration)
    assert result.predictions != run(cosine, task, {}, **keys)[1].predictions
    assert result.model_dump()["drawn"] == {"pairs": 48, "total": 96}


def test_all_the_pairs_leave_no_trace_in_a_trial_or_its_result(toy_task):
    cosine, task = find_system("cosine"), toy_task()
    trial, result = run(cosine, task, {"train.share": 1})
    assert trial == run(cosine, task, {})[0]
    assert (list(trial.settings), "drawn" in result.model_dump()) == (["cosine"], False)


def test_a_model_of_a_share_is_saved_and_loaded(tmp_path, empty_cache):
    settings = {"train.share": 0.5, "embeddings.glove.path": str(write_vectors(tmp_path / "vectors.txt"))}
    file = write_pairs(tmp_path / "pairs.csv", overlapping(60, 0))
    mpsim.train(file, out=tmp_path / "model", system="cosine", holdout=0, set=settings)
    assert mpsim.load(tmp_path / "model").settings["train.share"] == 0.5
    assert "Pairs: 30 train" in (tmp_path / "model" / "README.md").read_text()


def test_defaults_follow_the_share(toy_task):
    task, mpcnn = toy_task(), find_system("mpcnn")
    task = replace(task, train=task.train.take([*range(96)] * 25))
    whole, part = (Params().resolve(mpcnn, task, {"train.share": share}).settings["train"] for share in (1, 0.2))
    assert [(each["batch_size"], each["epochs"]) for each in (whole, part)] == [(64, 6), (32, 300 // (480 // 32))]


def test_a_users_setting_of_that_name_keeps_its_meaning(toy_task, tmp_path):
    (tmp_path / "own.py").write_text(OWN_SHARE)
    trial, result = run(find_system("own.py", tmp_path), toy_task(), {"train.share": 0.5})
    assert (trial.settings, result.drawn) == ({"train": {"share": 0.5}}, None)


@pytest.mark.parametrize("share", [0, -0.5, 50, True, "half", [0.5], float("nan")])
def test_a_bad_share_is_refused(share):
    with pytest.raises(UserError, match=r"here: train.share: expected a number above 0 and at most 1"):
        Params().settings(find_system("cosine"), "toy", {"train.share": share}, "here")


@pytest.mark.parametrize("key", ["train.fraction", "train_size", "data.share", "share", "train.shares"])
def test_other_names_for_it_get_a_suggestion(key):
    with pytest.raises(UserError, match=f"unknown key '{key}'. Did you mean 'train.share'"):
        Params().settings(find_system("mpcnn"), "toy", {key: 0.5})
    with pytest.raises(UserError, match=f"unknown key '{key}'. Did you mean 'train.share'"):
        load_params(None, {key: 0.5})
