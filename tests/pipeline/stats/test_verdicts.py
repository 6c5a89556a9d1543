"""The verdicts on a task's changes. `pytest -s` prints the simulated error rates of docs/statistics.md."""

from math import inf

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mpsim.pipeline.stats import verdicts
from mpsim.pipeline.stats.inference import holm
from mpsim.pipeline.stats.noise import Noise, PairVariance, pair_variance
from mpsim.pipeline.stats.verdicts import Evidence

MARGIN, QUOTED, VARIANTS, EXPERIMENTS = 0.005, -0.012, 7, 1000
EXACT = PairVariance(pairs=10_000, shared=0.0, total=0.0)


def judged(*evidence, metric="pearson", margin=MARGIN, family=None):
    return verdicts.Family(metric, margin, family or len(evidence)).judge(evidence)


def around(mean, spread=1e-4, sampling=EXACT, quoted=None):
    return Evidence([mean - spread, mean, mean + spread], sampling, quoted)


def pairs_error(error):
    return PairVariance(pairs=10_000, shared=error**2, total=error**2)


@pytest.mark.parametrize(
    ("change", "error", "quoted", "verdict", "ruled_out"),
    [
        (-0.002, 0.0002, -0.02, "negligible", True),  # though confirmed, and smaller than quoted too
        (0.002, 0.0002, -0.002, "negligible", True),  # though reversed
        (-0.001, 0.001, -0.0012, "negligible", False),
        (-0.002, 0.0002, None, "negligible", None),  # though worse
        (-0.01, 0.001, -0.03, "confirmed", True),  # though smaller than quoted
        (-0.03, 0.001, -0.01, "confirmed", True),
        (-0.01, 0.001, -0.011, "confirmed", False),
        (0.01, 0.001, -0.01, "reversed", True),
        (-0.002, 0.004, -0.02, "smaller than quoted", True),
        (0.002, 0.004, -0.02, "smaller than quoted", True),
        (0.002, 0.004, 0.02, "smaller than quoted", True),
        (-0.002, 0.004, -0.006, "not distinguishable", False),
        (-0.002, 0.004, None, "not distinguishable", None),
        (-0.01, 0.001, None, "worse", None),
    ],
)
def test_which_verdict_comes_first(change, error, quoted, verdict, ruled_out):
    (found,) = judged(around(change, sampling=pairs_error(error), quoted=quoted))
    assert (found.verdict, found.rules_out_quoted) == (verdict, ruled_out)
    assert (found.seeds_needed is None) == (verdict != "not distinguishable")


@given(st.lists(st.integers(-80, 80), min_size=3, max_size=8).filter(lambda changes: len(set(changes)) > 1))
def test_one_change_is_negligible_where_two_one_sided_t_tests_say_so(steps):
    changes = [step / 10_000 for step in steps]
    sides = (
        stats.ttest_1samp(changes, -MARGIN, alternative="greater"),
        stats.ttest_1samp(changes, MARGIN, alternative="less"),
    )
    (found,) = judged(Evidence(changes, EXACT))
    assert (found.verdict == "negligible") == all(side.pvalue < 0.05 for side in sides)


@pytest.mark.parametrize(
    ("evidence", "verdict"),
    [
        (around(0, sampling=pairs_error(0.0025)), "negligible"),
        (around(0, sampling=pairs_error(0.005), quoted=-0.012), "smaller than quoted"),
    ],
)
def test_the_new_verdicts_count_the_whole_family(evidence, verdict):
    assert [judged(evidence, family=size)[0].verdict for size in (1, 7)] == [verdict, "not distinguishable"]


@pytest.mark.parametrize(("pairs", "verdict"), [(100, "not distinguishable"), (1000, "negligible")])
@pytest.mark.parametrize("metric", ["accuracy", "map", "mrr", "f1", "macro_f1", "roc_auc", "pr_auc"])
def test_models_that_agree_on_a_few_pairs_are_not_yet_alike(metric, pairs, verdict):
    (found,) = judged(Evidence([0.0] * 3, PairVariance(pairs, 0.0, 0.0)), metric=metric, margin=0.01)
    assert found.verdict == verdict


@pytest.mark.parametrize("metric", ["f1", "macro_f1", "mrr"])
def test_models_that_agree_on_a_few_units_get_the_interval_of_differing_on_one(metric):
    (found,) = judged(Evidence([0.0] * 3, PairVariance(40, 0.0, 0.0)), metric=metric)
    assert found.interval.high == pytest.approx(stats.t.ppf(0.975, 39) * stats.sem(np.arange(40) == 0))


def test_a_squared_error_is_better_when_lower_and_may_have_a_margin_above_one():
    found = judged(around(-30, 1), around(30, 1), around(-5, 1), metric="mse", margin=10)
    assert [each.verdict for each in found] == ["better", "worse", "negligible"]


@given(st.lists(st.floats(-5, 5), min_size=1, max_size=6), st.integers(0, 2))
def test_a_change_is_clear_just_where_holms_p_of_its_t_test_is_significant(errors, lost):
    evidence = [around(error, spread=0, sampling=pairs_error(1)) for error in errors]
    expected = holm([*2 * stats.t.sf(np.abs(errors), 9999), *[1] * lost])[: len(errors)]
    found = judged(*evidence, family=len(errors) + lost)
    assert [each.p for each in found] == pytest.approx(expected)
    assert [each.verdict in ("better", "worse") for each in found] == [p < 0.05 for p in expected]


def test_the_seeds_needed_are_the_first_count_at_which_students_test_would_decide():
    (found,) = judged(around(-0.05, spread=0.1))
    counts = [15, 20]
    assert [stats.t.ppf(0.975, count - 1) * 0.1 / np.sqrt(count) < 0.05 for count in counts] == [False, True]
    assert found.seeds_needed == 20


def test_no_number_of_seeds_makes_up_for_too_few_pairs():
    (found,) = judged(around(-0.004, spread=0.01, sampling=pairs_error(0.004)))
    assert found.seeds_needed == inf


def experiment(random, truths, seeds, seed_sd, pair_sd, noisier=1):
    """Each variant's changes from one baseline. The first is `noisier` than the rest from seed to seed."""
    scores = random.normal(size=(VARIANTS + 1, seeds)) * seed_sd / np.sqrt(2)
    scores[1] *= noisier
    scores += random.normal(size=(VARIANTS + 1, 1)) * pair_sd / np.sqrt(2)
    return scores[1:] - scores[0] + np.reshape(truths, (-1, 1))


# The true change at which each verdict is just wrong, and so the likeliest to be given wrongly.
WRONG = {
    "confirmed or reversed": (0.0, lambda found, means: found.differs),
    "negligible": (-MARGIN, lambda found, means: found.negligible),
    "smaller than quoted": (QUOTED, lambda found, means: found.smaller),
    "quoted ruled out": (QUOTED, lambda found, means: found.rules_out_quoted),
}
# Seeds, their standard deviation and that of the pairs, and how much noisier one variant is.
NOISES = {
    "3 seeds": (3, 0.002, 0.0, 1),
    "3 seeds, one noisy": (3, 0.002, 0.0, 4),
    "5 seeds and pairs": (5, 0.002, 0.001, 1),
    "5 seeds and pairs, one noisy": (5, 0.002, 0.001, 4),
    "pairs": (10, 0.0002, 0.001, 1),
}


@pytest.mark.parametrize("noise", NOISES)
def test_a_task_seldom_has_a_wrong_verdict_of_any_one_kind(noise):
    (seeds, seed_sd, pair_sd, noisier), random = NOISES[noise], np.random.default_rng(0)
    errors = np.array([experiment(random, 0, seeds, seed_sd, pair_sd, noisier) for _ in range(EXPERIMENTS)])
    quoted = QUOTED + np.array([experiment(random, 0, 1, seed_sd, 0, noisier)[:, 0] for _ in range(EXPERIMENTS)])
    family, rates = verdicts.Family("pearson", MARGIN, VARIANTS), {}
    for name, (truth, is_given) in WRONG.items():
        means = truth + errors.mean(axis=-1)
        found = family.test(means, Noise.of(errors, pairs_error(pair_sd)), quoted)
        rates[name] = is_given(found, means).any(axis=1).mean()
    print(noise, {name: f"{rate:.1%}" for name, rate in rates.items()})
    assert max(rates.values()) <= 0.06  # 1,000 experiments have a standard error of 0.007
    assert max(rates.values()) > 0  # the noise does reach the tests


@pytest.mark.slow
@pytest.mark.parametrize("pairs", [300, 600, 1725])
def test_a_point_of_accuracy_that_lies_in_a_few_pairs_is_seldom_called_negligible(pairs):
    """The hardest case for a normal test: the variant errs on 1% more of the pairs, and else is its baseline."""
    tests, wrong = verdicts.Family("accuracy", 0.01, 1), 0.0
    for lost in range(30):
        differences = np.tile(-(np.arange(pairs) < lost).astype(float), (3, 1))
        (found,) = tests.judge([Evidence(differences.mean(axis=1).tolist(), pair_variance([differences]))])
        wrong += stats.binom.pmf(lost, pairs, 0.01) * (found.verdict == "negligible")
    print(f"{pairs} pairs: {wrong:.1%}")
    assert 0 < wrong <= 0.065


@pytest.mark.slow
def test_the_seeds_needed_decide_most_changes():
    """Run three seeds, ask how many are needed, and add the rest on the same pairs."""
    random, tests, decided = np.random.default_rng(0), verdicts.Family("pearson", MARGIN, VARIANTS), []
    for _ in range(40):
        changes = experiment(random, random.uniform(-0.012, 0, VARIANTS), 1000, 0.004, 0.001).tolist()
        for place, first in enumerate(tests.judge([Evidence(each[:3], pairs_error(0.001)) for each in changes])):
            if first.seeds_needed not in (None, inf):
                later = tests.judge([Evidence(each[: first.seeds_needed], pairs_error(0.001)) for each in changes])
                decided.append(later[place].verdict != "not distinguishable")
    print(f"{np.mean(decided):.0%} of {len(decided)} decided")
    assert np.mean(decided) > 0.55


def test_a_quoted_figure_is_ruled_out_only_beyond_the_prediction_interval_of_one_more_run():
    changes = [-0.012, -0.010, -0.013, -0.008, -0.011]
    reach = stats.t.ppf(0.975, 4) * np.std(changes, ddof=1) * np.sqrt(1 + 1 / 5)
    found = [judged(Evidence(changes, EXACT, np.mean(changes) - share * reach))[0] for share in (0.99, 1.01)]
    assert [each.rules_out_quoted for each in found] == [False, True]
