"""Intervals and verdicts in the metrics other than the headlines, simulated from predictions on small test sets."""

from dataclasses import astuple
from functools import cache, partial

import numpy as np
import pytest
from scipy.special import ndtr

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.stats.inference import default_margin
from mpsim.pipeline.stats.noise import FEWEST_PAIRS, Noise, PairVariance, pair_variance
from mpsim.pipeline.stats.verdicts import Family

SEEDS, TEST_SETS, MODELS = 3, 100, 10  # each test set serves so many experiments, which are scored together
SKILL, POPULATION = 0.7, 100_000

# How far a seed moves a model's skill; and the shares of its error on a pair that both models make alike, that all its
# own seeds make alike, and that each seed makes anew.
MIXES = {
    "unlike models": (0.0, (0.0, 0.999, 0.001)),
    "lucky seeds": (0.1, (0.6, 0.25, 0.15)),
    "near twins": (0.0, (0.998, 0.002, 0.0)),
}


def graded(random, pairs):
    """Labels with ties, and the scores that follow from a skill and errors."""
    truth = random.normal(size=pairs)
    return np.round(
        25 * ndtr(truth)
    ) / 5, lambda skill, errors: 5 * ndtr((np.exp(skill) * truth + errors) / np.sqrt(1 + np.exp(2 * skill)))


def binary(random, pairs, share):
    labels = 1.0 * (random.random(pairs) < share)
    return labels, lambda skill, errors: np.exp(skill) * (labels - 0.5) + errors + np.log(share / (1 - share)) / 3


def classes(random, pairs):
    labels = random.choice(3, pairs, p=[0.06, 0.47, 0.47])
    return 1.0 * labels, lambda skill, errors: np.exp(skill)[..., None] * np.eye(3)[labels] + errors


# Those with a rare label lie at the limit, and their test sets below it are drawn again.
TASKS = {
    "100 graded pairs": (Target("graded", 0, 5), graded, 100),
    "600 pairs, 5% positive": (Target("binary"), partial(binary, share=0.05), 600),
    "70 pairs, half positive": (Target("binary"), partial(binary, share=0.5), 70),
    "200 pairs, a class of 6%": (Target.of_classes("abc"), classes, 200),
}


def others(kind):
    return [metric for metric in kind.metric_names if metric not in (kind.headline, "majority_accuracy")]


@cache
def true_scores(task, skill, luck):
    """Each metric on very many pairs, as a mean over the seeds' luck."""
    (target, draw, _), random = TASKS[task], np.random.default_rng(1)
    kind, (labels, predict) = kind_of(target), draw(random, POPULATION)
    errors = random.normal(size=(POPULATION, *kind.output_shape))
    scores = [kind.evaluate(predict(np.array([each]), errors), labels) for each in {skill - luck, skill + luck}]
    return {metric: np.mean([each[metric] for each in scores]) for metric in others(kind)}


def experiments(task, mix, skills):
    """For each metric, a row for each experiment: the seeds' changes, and then their variance over pairs."""
    (target, draw, pairs), (luck, shares) = TASKS[task], MIXES[mix]
    kind, random = kind_of(target), np.random.default_rng(0)
    rows, shape = {metric: [] for metric in others(kind)}, (pairs, *kind.output_shape)
    for _ in range(TEST_SETS):
        sizes = {"none": 0}
        while min(sizes.values()) < FEWEST_PAIRS:
            labels, predict = draw(random, pairs)
            sizes = {metric: kind.effective_size(labels, None, metric) for metric in rows}
        skill = np.reshape(skills, (2, 1, 1, 1)) + random.normal(0, luck, (2, MODELS, SEEDS, 1))
        alike = (1, MODELS, 1), (2, MODELS, 1), (2, MODELS, SEEDS)
        errors = sum(random.normal(0, share**0.5, each + shape) for share, each in zip(shares, alike, strict=True))
        runs = predict(skill, errors).reshape(-1, *shape)
        scores = [kind.evaluate(run, labels) for run in runs]
        for metric, size in sizes.items():
            changes = np.subtract(*np.reshape([each[metric] for each in scores], (2, MODELS, SEEDS)))
            influence = kind.influence(metric, runs, labels, np.zeros(len(runs)), None)
            samplings = [pair_variance([each]) for each in np.subtract(*influence.reshape(2, MODELS, SEEDS, pairs))]
            rows[metric] += [[*a, size, b.shared, b.total] for a, b in zip(changes, samplings, strict=True)]
    return rows


def check(case, metric, rows, truth):
    """The margin is the true change, where `negligible` is likeliest to be given wrongly."""
    rows, family = np.array(rows)[:, None], Family(metric, abs(truth), 1)
    noise = Noise.of(rows[..., :SEEDS], PairVariance(*np.moveaxis(rows[..., SEEDS:], -1, 0)))
    means = rows[..., :SEEDS].mean(axis=-1)
    _, low, high = family.noise_if(0, noise).interval(means)
    covered, negligible = np.mean((low <= truth) & (truth <= high)), family.test(means, noise).negligible.mean()
    print(f"{metric}, {case}: a change of {truth:+.3f} is covered in {covered:.1%}, and negligible in {negligible:.1%}")
    assert covered >= 0.925  # 1,000 experiments have a standard error of 0.007
    assert negligible <= (0.09 if metric == "mse" else 0.06)  # its changes are skewed, and it has no floor


@pytest.mark.slow
@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("task", TASKS)
def test_intervals_cover_a_change_of_a_margin_or_two_which_is_seldom_called_negligible(task, mix):
    skills = SKILL - 0.035, SKILL
    after, before = (true_scores(task, skill, MIXES[mix][0]) for skill in skills)
    for metric, rows in experiments(task, mix, skills).items():
        truth = after[metric] - before[metric]
        assert 0.5 < abs(truth) / default_margin(metric, TASKS[task][0]) < 3
        check(f"{task}, {mix}", metric, rows, truth)


@pytest.mark.slow
@pytest.mark.parametrize("mix", MIXES)
def test_so_it_is_with_the_reciprocal_ranks_of_100_groups_with_one_right_answer_in_five(mix):
    (luck, shares), random = MIXES[mix], np.random.default_rng(0)

    def reciprocal_ranks(skill, errors):  # each is its group's influence
        return 1 / (1 + np.sum(errors[..., 1:] > errors[..., :1] + skill[..., None], axis=-1))

    skills, count = np.reshape([1.0, 1.04], (2, 1, 1, 1)), TEST_SETS * MODELS
    population = reciprocal_ranks(skills + random.normal(0, luck, POPULATION), random.normal(size=(POPULATION, 5)))
    alike = (1, count, 1), (2, count, 1), (2, count, SEEDS)
    errors = sum(random.normal(0, share**0.5, (*each, 100, 5)) for share, each in zip(shares, alike, strict=True))
    changes = np.subtract(*reciprocal_ranks(skills + random.normal(0, luck, (2, count, SEEDS, 1)), errors))
    rows = [[*each.mean(axis=1), *astuple(pair_variance([each]))] for each in changes]
    check(f"100 groups, {mix}", "mrr", rows, np.subtract(*population).mean())
