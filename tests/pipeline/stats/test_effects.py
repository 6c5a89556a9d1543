"""Intervals and verdicts for the effects of factors. `pytest -s` prints the figures of docs/statistics.md."""

from dataclasses import astuple

import numpy as np
import pytest
from scipy.special import ndtr

from mpsim.pipeline.stats.factorial import design, is_plus, terms
from mpsim.pipeline.stats.noise import Noise, PairVariance, pair_variance
from mpsim.pipeline.stats.verdicts import Family

EXPERIMENTS = 2000
EXACT = PairVariance(pairs=10_000, shared=0.0, total=0.0)  # so that no other term makes up for too small a variance
DESIGNS = pytest.mark.parametrize(("factors", "size"), [("abc", 8), ("abcde", 16), ("abcde", 32)])

# From independent noise for each run, a seed's luck with each factor, and which factors each combination applies.
NOISES = {
    "independent": lambda own, luck, applied: own,
    "shared by a seed's runs": lambda own, luck, applied: own + 3 * luck[:, :1],
    "growing with a factor": lambda own, luck, applied: own * (1 + 3 * applied[:, :1]),
    "seed by one factor, mild": lambda own, luck, applied: own + applied[:, :1] @ luck[:, :1],
    "seed by one factor, strong": lambda own, luck, applied: own + 3 * applied[:, :1] @ luck[:, :1],
    "seed by every factor": lambda own, luck, applied: own + 3 * applied @ luck,
}


def contrasts(factors, size):
    """[terms, combinations]: the weights that give a term's mean at its plus level, less that at its minus level."""
    plus = [[is_plus(combination, term) for combination in design(factors, size)] for term in terms(factors)]
    return np.where(plus, 2, -2) / size


def check(case, family, means, noise, truths, most_wrong=0.06):
    """Every true effect is then moved to zero, and to the margin, where a verdict is likeliest to be wrong."""
    errors = means - truths
    _, low, high = noise.interval(errors)
    covered = np.mean((low <= 0) & (high >= 0), axis=0).min()
    clear = family.test(errors, noise).differs.any(axis=1).mean()
    negligible = family.test(errors + family.margin, noise).negligible.any(axis=1).mean()
    print(f"{case}: the worst term is covered in {covered:.1%}; any is clear {clear:.1%}, negligible {negligible:.1%}")
    assert covered >= 0.92  # 2,000 experiments have a standard error of 0.006
    assert max(clear, negligible) <= most_wrong


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("seeds", [3, 5])
@DESIGNS
def test_effects_are_covered_and_a_task_seldom_has_a_wrong_verdict(factors, size, seeds, noise):
    weights, random = contrasts(factors, size), np.random.default_rng(0)
    own, luck = (random.normal(size=(EXPERIMENTS, count, seeds)) for count in (size, len(factors)))
    by_seed = weights @ NOISES[noise](own, luck, weights[: len(factors)].T > 0)
    family = Family("pearson", 100, len(weights))
    most_wrong = 0.075 if (seeds, noise) == (3, "seed by every factor") else 0.05  # the known limit of the pool
    check(f"{size} x {seeds}, {noise}", family, by_seed.mean(axis=-1), Noise.of(by_seed, EXACT), 0, most_wrong)


@pytest.mark.slow
@DESIGNS
def test_so_it_is_for_a_deterministic_system_whose_only_noise_is_the_sampling_of_300_pairs(factors, size):
    weights, random = contrasts(factors, size), np.random.default_rng(0)
    applied = weights[: len(factors)].T > 0
    skills = 0.7 - 0.2 * (applied[:, 0] & applied[:, 1]) - 0.1 * applied[:, 2]
    # A pair's error has a part for each factor's level, and one that all combinations share.
    loadings = np.hstack([0.2 * applied, 0.2 * ~applied, np.full((size, 1), np.sqrt(1 - 0.04 * len(factors)))])
    errors = loadings @ random.normal(size=(EXPERIMENTS // 2, loadings.shape[1], 300))
    influences = weights @ (errors < skills[:, None])
    samplings = [[astuple(pair_variance([np.array([term] * 3)])) for term in each] for each in influences]
    means = influences.mean(axis=-1)
    noise = Noise.of(np.stack([means] * 3, axis=-1), PairVariance(*np.moveaxis(samplings, -1, 0)))
    check(f"{size}, deterministic", Family("accuracy", 0.05, len(weights)), means, noise, weights @ ndtr(skills))


@pytest.mark.parametrize("seeds", [3, 5])
@DESIGNS
def test_the_power_for_one_main_effect_against_leaving_each_factor_out_with_as_many_runs(factors, size, seeds):
    weights, random = contrasts(factors, size), np.random.default_rng(0)
    factorial = weights @ random.normal(size=(EXPERIMENTS, size, seeds))
    scores = random.normal(size=(EXPERIMENTS, len(factors) + 1, round(size * seeds / (len(factors) + 1))))
    left_out = scores[:, 1:] - scores[:, :1]

    def power(errors, effect):
        means = errors.mean(axis=-1)
        means[:, 0] += effect
        return Family("pearson", 0.01, means.shape[1]).test(means, Noise.of(errors, EXACT)).differs[:, 0].mean()

    for effect in (1, 2):  # in standard deviations of a run
        ours, theirs = power(factorial, effect), power(left_out, effect)
        print(f"{size} x {seeds}, an effect of {effect}: found in {ours:.0%}; by leaving out, in {theirs:.0%}")
    assert ours >= (0.9 if seeds == 5 else 0.45)
    assert factorial.mean(axis=-1).var() < 0.55 * left_out.mean(axis=-1).var()
