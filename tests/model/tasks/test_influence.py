import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import MAJORITY
from mpsim.model.tasks.target import Target

TARGETS = Target("graded", 0, 5), Target("binary"), Target.of_classes("abcd"), Target("ranking")
KINDS = {target.kind: kind_of(target) for target in TARGETS}
CASES = [(name, metric) for name, kind in KINDS.items() for metric in kind.metric_names if metric != MAJORITY]
THRESHOLDS = (0.2, 0.35)  # of two runs. The first is also a score.


def assert_is_the_jackknife(kind, metric, scores, labels):
    units = np.arange(len(labels)) % 3 if kind.grouped else np.arange(len(labels))
    found = kind.influence(metric, scores, labels, THRESHOLDS, units.tolist())
    for ours, run, threshold in zip(found, scores, THRESHOLDS, strict=True):
        kept = [units != unit for unit in np.unique(units)]
        without = np.array(
            [kind.evaluate(run[rows], labels[rows], threshold, units[rows].tolist()).get(metric, 0) for rows in kept]
        )
        if metric == "pr_auc":  # which `evaluate` leaves out where all say yes
            without[[labels[rows].all() for rows in kept]] = 1
        assert ours - ours.mean() == pytest.approx((len(kept) - 1) * (without.mean() - without), abs=1e-6)


@pytest.mark.parametrize(("name", "metric"), CASES)
@settings(max_examples=25)
@given(data=st.data(), pairs=st.integers(2, 9))
def test_it_equals_leaving_out_each_unit_even_with_ties_and_constant_series(name, metric, data, pairs):
    kind = KINDS[name]
    scores = data.draw(arrays(int, (2, pairs, *kind.output_shape), elements=st.integers(0, 5))) / 10
    labels = data.draw(arrays(int, pairs, elements=st.integers(0, int(kind.high)))).astype(float)
    assert_is_the_jackknife(kind, metric, scores, labels)


@pytest.mark.parametrize(("name", "metric"), CASES)
def test_it_does_so_for_many_different_scores_beside_a_constant_run(name, metric):
    kind, random = KINDS[name], np.random.default_rng(0)
    scores = random.random((2, 70, *kind.output_shape)).round(2)
    scores[1] = 0.5
    labels = random.uniform(0, kind.high, 70).round(1 if name == "graded" else 0)
    assert_is_the_jackknife(kind, metric, scores, labels)
    assert_is_the_jackknife(kind, metric, scores[::-1], labels)


@pytest.mark.parametrize(
    ("name", "labels", "sizes"),
    [
        ("graded", [1, 1, 1, 1, 0], {"pearson": 5, "mse": 5}),
        ("binary", [1, 1, 1, 1, 0], {"accuracy": 5, "f1": 4, "roc_auc": 1, "pr_auc": 1}),
        ("classes", [0, 0, 3, 3, 3], {"accuracy": 5, "macro_f1": 4}),
        ("ranking", [1, 0, 1, 0, 0], {"map": 2, "mrr": 2}),
    ],
)
def test_a_metric_rests_on_the_units_that_move_it_most(name, labels, sizes):
    assert {metric: KINDS[name].effective_size(np.array(labels), "aabbb", metric) for metric in sizes} == sizes
