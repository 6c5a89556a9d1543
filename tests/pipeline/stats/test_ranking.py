from hypothesis import given
from hypothesis import strategies as st

from mpsim.pipeline.stats.ranking import best_first, mean_score, pareto_front

_SCORES = st.none() | st.integers(0, 4)


def test_a_point_needs_a_score_on_every_fold():
    assert (mean_score([0.5, 0.0]), mean_score([0.5, None]), mean_score([0.5], planned=2)) == (0.25, None, None)


def test_the_best_comes_first_and_a_tie_goes_to_the_earlier():
    scores = {"a": 0.0, "b": None, "c": 0.5, "d": 0.5, "e": -0.1}
    assert best_first(scores, scores.get, "pearson") == list("cdae")
    assert best_first(scores, scores.get, "mse") == list("eacd")


@given(st.lists(st.tuples(_SCORES, _SCORES), max_size=12))
def test_the_front_has_the_points_that_no_other_dominates_best_first(points):
    scored = [point for point in points if None not in point]
    undominated = [a for a in scored if not any(b != a and b[0] >= a[0] and b[1] <= a[1] for b in scored)]
    assert pareto_front(points, lambda point: point, ["pearson", "model_bytes"]) == sorted(undominated, reverse=True)
