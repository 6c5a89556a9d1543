from mpsim.pipeline.stats.ranking import best_first, mean_score


def test_a_point_needs_a_score_on_every_fold():
    assert (mean_score([0.5, 0.0]), mean_score([0.5, None]), mean_score([0.5], planned=2)) == (0.25, None, None)


def test_the_best_comes_first_and_a_tie_goes_to_the_earlier():
    scores = {"a": 0.0, "b": None, "c": 0.5, "d": 0.5, "e": -0.1}
    assert best_first(scores, scores.get, "pearson") == list("cdae")
    assert best_first(scores, scores.get, "mse") == list("eacd")
