import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.tasks.metrics import pearson
from mpsim.pipeline.stats.resampling import jackknife_interval, leave_groups_out


def left_out(scores, gold, folds=1):
    def fold(ours, theirs):
        return lambda rows: {"r": pearson(ours[rows], theirs[rows])}, len(ours)

    return leave_groups_out(list(map(fold, np.split(scores, folds), np.split(gold, folds))), "r")


@pytest.mark.parametrize("folds", [1, 3])
def test_two_equally_good_models_are_told_apart_about_one_time_in_twenty(folds):
    random, told = np.random.default_rng(0), []
    for _ in range(200):
        gold = random.normal(size=120)
        a, b = gold + random.normal(size=120) + random.normal(size=(2, 120)) / 2
        change = np.mean([pearson(x, y) - pearson(z, y) for x, z, y in np.split(np.stack([a, b, gold]), folds, 1)])
        told.append(not jackknife_interval(change, left_out(a, gold, folds) - left_out(b, gold, folds)).holds(0))
    assert 0.01 <= np.mean(told) <= 0.09


@given(st.lists(st.floats(-100, 100), min_size=20, max_size=20))
def test_for_a_mean_of_twenty_values_it_is_students_interval(values):
    values = np.array(values)
    means = leave_groups_out([(lambda rows: {"mean": values[rows].mean()}, 20)], "mean")
    margin = 2.093024 * values.std(ddof=1) / np.sqrt(20)
    assert jackknife_interval(0, means) == pytest.approx((0, -margin, margin), rel=1e-5, abs=1e-9)


def test_a_metric_that_is_undefined_without_some_group_tells_nothing_apart():
    scores = leave_groups_out([(lambda rows: {"auc": 0.9} if 0 in rows else {}, 40)], "auc")
    assert jackknife_interval(0.4, scores).holds(0)
