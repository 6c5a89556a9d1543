import numpy as np
import pytest
from scipy import stats

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import Agreement
from mpsim.model.tasks.target import Target


def test_for_yes_and_no_it_is_the_test_of_mann_and_whitney():
    random = np.random.default_rng(0)
    labels = (random.random(200) < 0.2).astype(float)
    scores = (random.normal(size=200) - labels).round(1)
    expected = stats.mannwhitneyu(scores[labels == 1], scores[labels == 0], alternative="less", use_continuity=False)
    found = Agreement.of(scores, labels)
    assert found.effect == pytest.approx(2 * expected.statistic / (labels.sum() * (1 - labels).sum()) - 1)
    assert found.z == pytest.approx(stats.norm.ppf(expected.pvalue))
    assert found.is_reversed


def test_only_the_order_within_groups_counts():
    scores, labels = np.array([9.0, 8, 7, 1, 2, 3]), np.array([1.0, 0, 0, 0, 1, 1])
    assert Agreement.of(scores, labels, "aaabbb").effect == 1
    assert Agreement.of(np.ones(6), labels) == (0, 0)


def test_random_scores_are_seldom_called_reversed():
    random, labels = np.random.default_rng(0), np.arange(30.0) % 2
    assert np.mean([Agreement.of(random.random(30), labels).is_reversed for _ in range(2000)]) < 0.015


def test_a_model_that_finds_a_rare_answer_need_not_beat_the_majoritys_accuracy():
    binary, labels = kind_of(Target("binary")), (np.arange(200) % 20 == 0).astype(float)
    noise = np.random.default_rng(0).normal(size=200)
    assert binary.evaluate(noise + 2 * labels, labels, 1.0)["accuracy"] < 0.95
    assert not list(binary.diagnose(noise + 2 * labels, labels, 1.0, None, "these"))
    assert "does not beat" in next(binary.diagnose(noise, labels, 1.0, None, "these"))
