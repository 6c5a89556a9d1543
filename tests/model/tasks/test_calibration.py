import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import f1_score

from mpsim.model.tasks.calibration import Calibration, calibrate


def test_recovers_the_curve_that_drew_the_labels():
    random = np.random.default_rng(0)
    margins = random.normal(size=20_000)
    fitted = calibrate(margins, random.random(20_000) < expit(2.5 * margins - 3))
    assert (fitted.slope, fitted.intercept) == pytest.approx((2.5, -3), abs=0.15)


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 1)), min_size=2, max_size=20))
def test_no_cut_beats_the_threshold(rows):
    margins, gold = np.array(rows).T
    assume(np.ptp(gold) and np.ptp(margins))
    fitted = calibrate(margins, gold)
    chosen = f1_score(gold, fitted.probabilities(margins) > fitted.threshold, average="macro")
    assert chosen == pytest.approx(
        max(f1_score(gold, margins > cut, average="macro") for cut in np.unique(margins)[:-1])
    )


def test_one_class_leaves_the_margins_as_they_are():
    assert calibrate([0.3, -1.0], [1, 1]) == Calibration()
