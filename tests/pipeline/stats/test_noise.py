from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import ndtr

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.stats.noise import Noise, PairVariance, links, pair_variance, seed_pool

SEEDS, PAIRS, EXPERIMENTS = 3, 300, 1000
GRADED, BINARY = kind_of(Target("graded")), kind_of(Target("binary"))
SKILLS = (0.6, 0.7)  # of a variant and of its baseline

# How far a seed moves a model's skill, and the share of a model's error on a pair that all its seeds make alike.
MIXES = {
    "pairs alone": (0.0, 0.999),
    "seed by pair alone": (0.0, 0.0),
    "seeds alone": (0.3, 0.0),
    "all three": (0.05, 0.7),
    "mostly seeds": (0.2, 0.95),  # where Welch's interval fails
}


def noise_of(changes, sampling, others=()):
    return Noise(len(changes), np.var(changes, ddof=1), seed_pool([changes, *others]), sampling)


def interval(changes, sampling, others=()):
    return noise_of(changes, sampling, others).interval(np.mean(changes))


def p_value(changes, sampling):
    return noise_of(changes, sampling).p_value(np.mean(changes))


def covers(errors, sampling):
    """Whether each interval holds the truth, given the [experiments, variants, seeds] distances from it."""
    _, low, high = Noise.of(errors, sampling).interval(errors.mean(axis=-1))
    return (low <= 0) & (high >= 0)


def with_pearson(skill, errors, random):
    gold = random.normal(size=PAIRS)
    predictions = gold + np.exp(-skill)[..., None] * errors
    scores = np.corrcoef(gold, predictions.reshape(-1, PAIRS))[0, 1:].reshape(skill.shape)
    return scores, GRADED.influence("pearson", predictions, gold, [], None)


def with_accuracy(skill, errors, random):
    gold = random.integers(2, size=PAIRS)
    answers = ((errors < skill[..., None]) == gold).reshape(-1, PAIRS)
    influence = BINARY.influence("accuracy", answers, gold, [0.5] * len(answers), None).reshape(errors.shape)
    return influence.mean(axis=-1), influence


# Each with the score that a skill earns on endless pairs.
METRICS = {
    "pearson": (with_pearson, lambda skill: 1 / np.sqrt(1 + np.exp(-2 * skill))),
    "accuracy": (with_accuracy, ndtr),
}


@pytest.mark.slow
@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("metric", METRICS)
def test_intervals_cover_the_true_change_and_count_each_noise_once(metric, mix):
    (measure, true_score), (luck, alike) = METRICS[metric], MIXES[mix]
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    after, before = (np.average(true_score(skill + luck * nodes), weights=weights) for skill in SKILLS)
    random = np.random.default_rng(0)
    by_seed, samplings = [], []
    for _ in range(EXPERIMENTS):
        skill = np.array(SKILLS)[:, None] + luck * random.normal(size=(2, SEEDS))
        errors = np.sqrt(alike) * random.normal(size=(2, 1, PAIRS))
        errors = errors + np.sqrt(1 - alike) * random.normal(size=(2, SEEDS, PAIRS))
        scores, influence = measure(skill, errors, random)
        sampling = pair_variance([influence[0] - influence[1]])
        by_seed.append([scores[0] - scores[1]])
        samplings.append([[sampling.shared], [sampling.total]])
    by_seed, (shared, total) = np.array(by_seed), np.swapaxes(samplings, 0, 1)
    covered = covers(by_seed - (after - before), PairVariance(PAIRS, shared, total))
    means, variances = by_seed.mean(axis=-1), by_seed.var(axis=-1, ddof=1) / SEEDS + shared
    print(f"{np.mean(covered):.1%} covered; variance {np.mean(variances) / np.var(means):.2f} of the true one")
    assert 0.935 <= np.mean(covered) <= 0.995  # 1,000 experiments have a standard error of 0.007
    assert np.mean(variances) == pytest.approx(np.var(means), rel=0.15)


def test_the_test_keeps_its_level_far_out_in_the_tail_where_holm_needs_it():
    random, sampling = np.random.default_rng(0), PairVariance(pairs=1000, shared=0.1, total=0.1)
    changes = random.normal(0, np.sqrt(0.1), (2000, 1)) + random.normal(0, np.sqrt(0.9 * SEEDS), (2000, SEEDS))
    p_values = Noise.of(changes[:, None], sampling).p_value(changes.mean(axis=1, keepdims=True))
    assert np.mean(p_values < 0.05 / 9) < 0.008  # Welch's: 0.03


@pytest.mark.parametrize("noisier", [1, 2, 3, 5, 10])
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_pooled_intervals_cover_even_a_variant_that_is_much_noisier_than_the_rest(seeds, noisier):
    """Seeds are the only noise here, so that no other term can make up for too small a variance."""
    sampling = PairVariance(pairs=1000, shared=0.0, total=0.0)
    scores = np.random.default_rng(0).normal(size=(4000, 8, seeds))
    scores[:, 1] *= noisier
    changes = scores[:, 1:] - scores[:, :1]
    noisy, quiet = covers(changes, sampling).mean(axis=0)[:2]
    plain = abs(changes[:, 0].mean(axis=-1)) / np.sqrt(changes.var(axis=-1, ddof=1).mean(axis=-1) / seeds)
    by_plain = np.mean(plain < stats.t.ppf(0.975, 2.8 * (seeds - 1)))
    print(f"noisy {noisy:.1%}, quiet {quiet:.1%}; plain pooling {by_plain:.1%}")
    assert noisy >= 0.925  # 4,000 experiments have a standard error of 0.004
    assert quiet >= 0.945
    assert by_plain < 0.9 or noisier == 1


@pytest.mark.parametrize("noisier", [2, 5, 1000])
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_they_cover_where_the_baseline_is_the_noisy_one(seeds, noisier):
    scores = np.random.default_rng(0).normal(size=(4000, 8, seeds))
    scores[:, 0] *= noisier
    sampling = PairVariance(pairs=1000, shared=0.0, total=0.0)
    covered = covers(scores[:, 1:] - scores[:, :1], sampling)[:, 0].mean()
    print(f"{covered:.1%} covered")
    assert covered >= 0.935


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_like_variances_narrow_the_interval_unless_all_are_the_baselines(seeds):
    changes, sampling = np.linspace(-1, 1, seeds).tolist(), PairVariance(1000, 0.0, 0.0)
    alone = interval(changes, sampling)
    assert interval(changes, sampling, [np.roll(changes, shift).tolist() for shift in (1, 2)]).high < alone.high
    assert interval(changes, sampling, [changes] * 6) == pytest.approx(alone)


def test_a_variant_with_fewer_seeds_weighs_less_in_the_pool_and_has_no_part_in_its_correlation():
    first, second, short = [1.0, 2, 4, 3], [2.0, 2, 5, 3], [1.0, 4, 2]
    pool = seed_pool([first, second, [*short, np.nan]])
    variances = [np.var(each, ddof=1) for each in (first, second, short)]
    assert pool.variance == pytest.approx(np.average(variances, weights=[3, 3, 2]))
    assert pool.freedom == pytest.approx(8 / (1 + 2 * np.corrcoef(first, second)[0, 1] ** 2))


def test_one_wild_variant_spares_the_only_other():
    changes, sampling = [-0.010, -0.012, -0.011], PairVariance(1000, 0.0, 0.0)
    assert interval(changes, sampling, [[-0.2, 0.0, -0.4]]).high < 0


def test_a_noisy_variant_keeps_its_own_interval_beside_ones_that_no_seed_moves():
    changes, sampling = [-0.011, -0.02, -0.014], PairVariance(1000, 0.0, 0.0)
    assert interval(changes, sampling, [[0.1] * 3] * 4) == pytest.approx(interval(changes, sampling))


def test_more_seeds_shrink_all_noise_but_what_the_pairs_share():
    noise = noise_of([-1.0, 0.0, 1.0], PairVariance(1000, shared=0.04, total=0.09))
    assert noise.with_seeds(3) == noise
    assert noise.with_seeds(10**8).interval(0).high == pytest.approx(stats.t.ppf(0.975, 999) * 0.2)


def test_seed_noise_alone_gives_students_interval_and_test():
    changes, sampling = [-0.011, -0.02, -0.014], PairVariance(pairs=1000, shared=0.0, total=0.0)
    student = stats.ttest_1samp(changes, 0)
    assert interval(changes, sampling)[1:] == pytest.approx(tuple(student.confidence_interval()))
    assert p_value(changes, sampling) == pytest.approx(student.pvalue)


def test_seeds_that_are_all_alike_give_the_paired_test_on_pairs():
    differences = np.random.default_rng(0).choice([-1.0, 0.0, 1.0], 200, p=[0.15, 0.8, 0.05])
    sampling = pair_variance([np.tile(differences, (SEEDS, 1))])
    assert p_value([differences.mean()] * SEEDS, sampling) == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)


def test_seeds_that_agree_by_luck_still_leave_the_sampling_of_pairs():
    differences = np.kron(np.eye(SEEDS), [1.0] * 11 + [-1.0] * 9)  # each seed gains 2 pairs, and different ones
    _, low, high = interval(differences.mean(axis=1).tolist(), pair_variance([differences]))
    assert low < 0 < high


def test_the_mean_of_two_tracks_has_a_quarter_of_their_summed_variances():
    tracks = [np.random.default_rng(size).normal(size=size) + np.zeros((SEEDS, 1)) for size in (40, 90)]
    expected = sum(stats.sem(track[0]) ** 2 for track in tracks) / 4
    assert pair_variance(tracks) == PairVariance(130, pytest.approx(expected), pytest.approx(expected))


def test_an_interval_among_several_is_students_at_bonferronis_level():
    changes = [-0.011, -0.02, -0.014]
    found = noise_of(changes, PairVariance(1000, 0.0, 0.0)).interval(np.mean(changes), comparisons=10)
    assert found[1:] == pytest.approx(tuple(stats.ttest_1samp(changes, 0).confidence_interval(0.995)))


@given(st.lists(st.integers(-100, 100), min_size=3, max_size=6), st.floats(0, 1e3), st.floats(0, 1e3))
def test_the_test_rejects_just_where_the_interval_excludes_zero(changes, shared, own):
    sampling = PairVariance(100, shared, shared + own)
    _, low, high = interval(changes, sampling)
    assert (p_value(changes, sampling) < 0.05) == (low > 0 or high < 0)


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 25), st.floats(-1, 1)), min_size=2, max_size=30))
def test_the_pairs_variance_adds_the_covariance_of_every_two_pairs_that_share_a_sentence(pairs):
    a, b, changes = zip(*pairs, strict=True)
    deviations, count = np.array(changes) - np.mean(changes), len(pairs)
    share = np.array([[bool({*one[:2]} & {*other[:2]}) for other in pairs] for one in pairs])
    expected = deviations @ deviations / (count * (count - 1))
    if share.mean() <= 0.5:
        expected = max(expected, deviations @ share @ deviations / (~share).sum())
    found = pair_variance([np.tile(changes, (SEEDS, 1))], [links(a, b)])
    assert (found.shared, found.total) == pytest.approx((expected, expected), abs=1e-12)


def test_intervals_cover_the_truth_where_pairs_share_sentences():
    random = np.random.default_rng(0)
    sentences = random.integers(150, size=(PAIRS, 2))  # each is in four pairs
    changes = random.normal(size=(EXPERIMENTS, 1, 150))[..., sentences].sum(axis=-1)
    changes = changes + random.normal(size=(EXPERIMENTS, SEEDS, PAIRS))
    coverage = {}
    for name, linked in {"independent": [], "linked": [links(*sentences.T)]}.items():
        sampling = np.array([astuple(pair_variance([each], linked)) for each in changes])
        coverage[name] = covers(changes.mean(axis=-1)[:, None], PairVariance(*sampling.T[..., None])).mean()
    print(f"\nCoverage if each sentence is in four pairs: {coverage}")
    assert coverage["independent"] < 0.85
    assert 0.93 < coverage["linked"] < 0.98
