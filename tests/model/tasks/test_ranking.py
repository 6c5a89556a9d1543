from itertools import permutations

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target

RANKING = kind_of(Target("ranking"))
# Each pair's group and label. Groups are scattered, and some have no right answer, or no wrong one.
judged = st.lists(st.tuples(st.sampled_from("abcde"), st.integers(0, 1)), min_size=1, max_size=40)


def trec_eval(scores, labels, groups):
    qrels, run = {}, {}
    for row, (score, label, group) in enumerate(zip(scores, labels, groups, strict=True)):
        qrels.setdefault(group, {})[str(row)] = int(label)
        run.setdefault(group, {})[str(row)] = float(score)
    by_group = pytrec_eval.RelevanceEvaluator(qrels, {"map", "recip_rank"}).evaluate(run)
    assert by_group.keys() == set(groups)
    return [np.mean([each[measure] for each in by_group.values()]) for measure in ("map", "recip_rank")]


@given(judged, st.randoms(use_true_random=False))
def test_map_and_mrr_equal_trec_evals(rows, random):
    groups, labels = zip(*rows, strict=True)
    scores = random.sample(range(-20, 20), len(rows))
    expected = dict(zip(("map", "mrr"), trec_eval(scores, labels, groups), strict=True))
    assert RANKING.evaluate(scores, labels, groups=groups) == pytest.approx(expected, abs=1e-12)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=1, max_size=5))
def test_a_tie_counts_as_the_mean_over_its_orders(rows):
    scores, labels = np.array(rows).T
    groups = ["q"] * len(rows)
    untied = [trec_eval(10 * scores + order, labels, groups) for order in permutations(range(len(rows)))]
    assert list(RANKING.evaluate(scores, labels, groups=groups).values()) == pytest.approx(np.mean(untied, axis=0))


def test_right_answers_that_come_first_in_the_file_gain_nothing_from_constant_scores():
    first, last = (RANKING.evaluate([0] * 4, labels, groups="qqqq") for labels in ([1, 0, 0, 0], [0, 0, 0, 1]))
    assert first == last == pytest.approx({"map": 25 / 48, "mrr": 25 / 48})


def test_a_group_that_is_drawn_twice_counts_twice():
    judge, units = RANKING.judge(np.array([2.0, 1, 1, 2]), np.array([1.0, 0, 1, 0]), 0, "aabb")
    assert units == 2
    assert judge(np.array([0, 1, 1]))["map"] == pytest.approx((1 + 0.5 + 0.5) / 3)


def test_the_influences_are_the_groups_average_precisions():
    runs = np.array([[2.0, 1, 1, 2], [1.0, 2, 2, 1]])
    assert RANKING.influence("map", runs, np.array([1.0, 0, 1, 0]), [0, 0], "aabb").tolist() == [[1, 0.5], [0.5, 1]]


def test_a_ranking_no_better_than_chance_is_named():
    labels = np.array([1.0, 0, 1, 0])
    assert not list(RANKING.diagnose(labels, labels, 0, "aabb", "these"))
    assert list(RANKING.diagnose(-labels, labels, 0, "aabb", "these")) == [
        "On these, the MAP of 0.500 does not beat a random order's 0.750."
    ]
