import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sklearn
from sklearn.linear_model import LogisticRegression

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target

# Few distinct values, so that ties are common.
scores = st.integers(-8, 8).map(lambda quarter: quarter / 4)


@given(st.lists(st.tuples(scores, st.integers(0, 5)), min_size=3, max_size=40))
def test_graded_metrics_agree_with_scipy(rows):
    predicted, gold = np.array(rows).T
    assume(np.ptp(predicted) and np.ptp(gold))
    expected = {
        "pearson": stats.pearsonr(predicted, gold).statistic,
        "spearman": stats.spearmanr(predicted, gold).statistic,
        "mse": sklearn.mean_squared_error(gold, predicted),
    }
    assert kind_of(Target("graded", 0, 5)).evaluate(predicted, gold) == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.tuples(scores, st.integers(0, 1)), min_size=2, max_size=40), scores)
def test_binary_metrics_agree_with_scikit_learn(rows, threshold):
    predicted, gold = np.array(rows).T
    assume(np.ptp(gold))
    expected = {
        "accuracy": sklearn.accuracy_score(gold, predicted > threshold),
        "f1": sklearn.f1_score(gold, predicted > threshold),
        "majority_accuracy": np.bincount(gold.astype(int)).max() / len(gold),
        "roc_auc": sklearn.roc_auc_score(gold, predicted),
        "pr_auc": sklearn.average_precision_score(gold, predicted),
    }
    assert kind_of(Target("binary")).evaluate(predicted, gold, threshold) == pytest.approx(expected)


def test_constant_predictions_correlate_with_nothing():
    assert kind_of(Target("graded", 0, 5)).evaluate([2, 2, 2], [1, 2, 3])["pearson"] == 0


def test_one_class_has_no_areas():
    assert kind_of(Target("binary")).evaluate([1, -1], [0, 0]).keys() == {"accuracy", "f1", "majority_accuracy"}


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=40))
@pytest.mark.filterwarnings("ignore:A single label")
def test_the_metrics_of_classes_agree_with_scikit_learn(rows):
    predicted, gold = np.array(rows).T
    kind, probabilities = kind_of(Target.of_classes("abcd")), np.eye(4)[predicted]
    expected = {
        "accuracy": sklearn.accuracy_score(gold, predicted),
        "macro_f1": sklearn.f1_score(gold, predicted, average="macro"),
        "majority_accuracy": np.bincount(gold).max() / len(gold),
    }
    assert kind.evaluate(probabilities, gold) == pytest.approx(expected)
    assert (kind.histogram(probabilities, gold) == sklearn.confusion_matrix(gold, predicted, labels=range(4))).all()


def test_the_lines_of_classes_are_a_logistic_regression():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=600).astype(float)
    similarities = 0.6 + 0.1 * labels + random.normal(0, 0.1, 600)
    kind = kind_of(Target.of_classes("abc"))
    expected = (
        LogisticRegression(C=1e6, tol=1e-8).fit(similarities[:, None], labels).predict_proba(similarities[:, None])
    )
    assert kind.scores(kind.fit_line(similarities, labels)(similarities), None) == pytest.approx(expected, abs=0.005)
