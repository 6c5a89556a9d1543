import pytest

from mpsim.model.tasks.metrics import MAJORITY, METRICS
from mpsim.model.tasks.target import Target
from mpsim.pipeline.stats.inference import MARGINS, default_margin, holm, is_significant, verdict


def test_holm_steps_down_and_never_falls():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.6, 0.7]) == pytest.approx([0.12, 0.05, 0.12, 0.03, 1.0, 1.0])
    assert holm([]) == []


@pytest.mark.parametrize(
    ("change", "p", "quoted", "expected"),
    [
        (-0.01, 0.04, -0.5, "confirmed"),
        (0.01, 0.04, 0.0001, "confirmed"),
        (0.01, 0.04, -0.5, "reversed"),
        (-0.01, 0.06, -0.01, "not distinguishable"),
        (0.01, 0.04, None, "better"),
        (-0.01, 0.04, None, "worse"),
    ],
)
def test_verdicts(change, p, quoted, expected):
    assert verdict("pearson", change, clear=is_significant(p), quoted=quoted) == expected


def test_a_smaller_error_is_better():
    assert verdict("mse", -0.1, clear=True) == "better"


def test_every_metric_that_judges_a_model_has_a_margin():
    assert MARGINS.keys() == METRICS.keys() - {MAJORITY}


def test_only_the_margin_of_a_squared_error_follows_the_labels_scale():
    scales = Target("graded", 1, 5), Target("graded", 0, 100)
    assert [default_margin("mse", target) for target in scales] == pytest.approx([0.016, 10])
    assert [default_margin("spearman", target) for target in scales] == [0.005, 0.005]
