import pytest

from mpsim.pipeline.stats.inference import holm, is_significant, verdict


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
