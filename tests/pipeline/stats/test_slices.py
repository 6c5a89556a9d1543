import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

from mpsim.pipeline.stats.slices import slice_intervals

SEEDS, PAIRS, EXPERIMENTS = 3, 300, 400
SKILL = 0.7

# How far a seed moves a model's skill, everywhere and on one third of the pairs; and the shares of its error on a pair
# that both models make alike, that all its own seeds make alike, and that each seed makes anew.
MIXES = {
    "pairs alone": (0.0, 0.0, (0.5, 0.499, 0.001)),
    "mostly seeds": (0.2, 0.2, (0.9, 0.05, 0.05)),
    "all three": (0.05, 0.05, (0.6, 0.15, 0.25)),
    "rare disagreement": (0.0, 0.0, (0.995, 0.005, 0.0)),
}
# Each with the mean that it has, for a skill whose luck has this variance.
MEASURES = {
    "accuracy": (lambda skill, errors: 1.0 * (errors < skill), lambda skill, luck: ndtr(skill / np.sqrt(1 + luck))),
    "absolute error": (
        lambda skill, errors: np.abs(errors) * np.exp(-skill),
        lambda skill, luck: np.sqrt(2 / np.pi) * np.exp(luck / 2 - skill),
    ),
}


def share_that_all_hold(measure, mix, effects):
    """Eleven slices: all pairs, thirds by three features, and 30 pairs. The `effects` go by the first feature."""
    (score, true_score), (luck, local_luck, shares) = MEASURES[measure], MIXES[mix]
    skills = SKILL + np.array([[0, 0, 0], effects])
    before, after = true_score(skills, luck**2 + local_luck**2)
    truths = [np.mean(after - before), *(after - before), *[np.mean(after - before)] * 7]
    random, held = np.random.default_rng(0), []
    for _ in range(EXPERIMENTS):
        features = random.integers(3, size=(3, PAIRS))
        skill = skills[:, None] + random.normal(0, luck, (2, SEEDS, 1)) + random.normal(0, local_luck, (2, SEEDS, 3))
        shapes = [PAIRS, (2, 1, PAIRS), (2, SEEDS, PAIRS)]
        errors = sum(random.normal(0, share**0.5, shape) for share, shape in zip(shares, shapes, strict=True))
        baseline, variant = score(skill[..., features[0]], errors)
        changes = variant - baseline
        slices = [changes, *(changes[:, each == third] for each in features for third in range(3)), changes[:, :30]]
        intervals = slice_intervals(slices, shares=measure == "accuracy")
        held.append(all(interval.holds(truth) for interval, truth in zip(intervals, truths, strict=True)))
    return np.mean(held)


@pytest.mark.slow
@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("measure", MEASURES)
def test_all_the_slices_intervals_hold_at_once(measure, mix):
    covered = share_that_all_hold(measure, mix, [0.1, 0, -0.05])
    false_verdicts = 1 - share_that_all_hold(measure, mix, [0, 0, 0])
    print(f"{measure}, {mix}: all covered in {covered:.1%}; without any change, a verdict in {false_verdicts:.1%}")
    assert covered >= 0.925  # 400 experiments have a standard error of 0.011
    assert false_verdicts <= 0.075


@pytest.mark.parametrize("seeds", [1, 2])
def test_too_few_seeds_get_students_interval_over_pairs_and_tiny_slices_do_not_count(seeds):
    changes = np.random.default_rng(0).normal(0.2, 1, (seeds, 100))
    whole, tiny, part = slice_intervals([changes, changes[:, :29], changes[:, :30]], shares=False)
    assert tiny is None
    for interval, pairs in ((whole, 100), (part, 30)):
        expected = stats.ttest_1samp(changes[:, :pairs].mean(axis=0), 0).confidence_interval(1 - 0.05 / 2)
        assert interval[1:] == pytest.approx(tuple(expected))


def test_models_that_agree_on_a_small_slice_may_still_differ():
    (interval,) = slice_intervals([np.zeros((3, 40))], shares=True)
    wilson = stats.binomtest(0, 40).proportion_ci(method="wilson").high
    assert wilson <= interval.high == -interval.low <= 1.05 * wilson
