import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.tasks.calibration import least_squares_curve
from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import pearson
from mpsim.model.tasks.target import Target

GRADED, BINARY = Target("graded", 0, 5), Target("binary")

# A similarity, and a label as a share of the range. Whole hundredths make ties and constant labels likely.
points = st.lists(st.tuples(st.integers(-100, 100), st.integers(0, 100)), min_size=1, max_size=30)


def test_it_is_least_squares_where_that_stays_in_range():
    similarities, labels = np.array([0.1, 0.4, 0.5, 0.9]), np.array([1.0, 3.0, 2.0, 4.0])
    line = kind_of(GRADED).fit_line(similarities, labels)
    assert [line.slope, line.intercept] == pytest.approx(np.polyfit(similarities, labels, 1))


def test_a_line_that_would_leave_the_range_turns_about_the_means():
    similarities, labels = np.array([0.0, 0.5, 0.5, 1.0]), np.array([1.0, 5.0, 5.0, 5.0])
    # Least squares has slope 4 through (0.5, 4), and would end at 6.
    assert kind_of(GRADED).bounded(kind_of(GRADED).fit_line(similarities, labels)(similarities)) == pytest.approx(
        [3, 4, 4, 5]
    )


@given(points, st.sampled_from([GRADED, Target("graded", -30, -29.5)]))
def test_scores_rise_in_range_and_keep_the_correlation(points, target):
    similarities, shares = np.array(points).T / 100
    labels = target.low + shares * (target.high - target.low)
    line = kind_of(target).fit_line(similarities, labels)
    lowest, highest = kind_of(target).bounded(line(np.array([-1.0, 1.0])))
    assert target.low <= lowest < highest <= target.high
    assert pearson(kind_of(target).bounded(line(similarities)), labels) == pytest.approx(
        pearson(similarities, labels), abs=1e-6
    )


@given(points)
def test_margins_rise_whatever_the_labels(points):
    similarities, shares = np.array(points).T / 100
    line = kind_of(BINARY).fit_line(similarities, shares.round())
    assert 0 < line.slope < np.inf
    assert np.isfinite(line.intercept)


@given(st.floats(-0.9, 0.9), st.sampled_from([1e-4, 1e-2, 0.1]))
def test_the_boundary_lies_between_the_classes_however_narrow_the_spread(centre, spread):
    similarities, labels = centre + spread * np.linspace(-1, 1, 20), np.repeat([0.0, 1.0], [14, 6])
    margins = kind_of(BINARY).bounded(kind_of(BINARY).fit_line(similarities, labels)(similarities))
    np.testing.assert_array_equal(margins > 0, labels == 1)


def test_rounding_noise_is_not_stretched_over_the_range():
    line = kind_of(GRADED).fit_line(np.array([1.0, 1 - 1e-7]), np.array([5.0, 4.0]))
    assert kind_of(GRADED).bounded(line(np.array([-1.0, 0.0, 0.6]))) == pytest.approx([0, 2.5, 4])


@given(st.lists(st.tuples(st.floats(-1, 1), st.floats(1, 5)), min_size=1, max_size=30))
def test_a_curve_rises_within_the_range_to_its_top_fifth_whatever_the_labels(rows):
    cosines, labels = np.array([*rows, (0.9, 3)]).T
    scores = least_squares_curve(cosines, labels, 1, 5)(np.append(np.sort(cosines), 1))
    assert np.diff(scores).min() >= 0
    assert 1 - 1e-9 <= scores[0] < scores[-1] <= 5 + 1e-9
    assert scores[-1] > 4.2


def test_a_curve_finds_the_bend_that_made_the_labels():
    cosines = 1 - np.random.default_rng(0).exponential(0.1, 500)
    labels = 5 * np.exp((cosines - 1) / (1 - cosines.mean()))
    assert least_squares_curve(cosines, labels, 0, 5)(cosines) == pytest.approx(labels, abs=0.02)
