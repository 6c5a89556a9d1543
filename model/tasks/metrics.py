"""Scores of predictions against gold labels."""

import numpy as np
from numpy.typing import NDArray

LOWER_IS_BETTER = frozenset({"mse"})


def pearson(x: NDArray[np.float64], y: NDArray[np.float64]) -> float:
    """Pearson's r, taken as 0 for a constant series so that a collapsed model still has a rank."""
    if np.ptp(x) == 0 or np.ptp(y) == 0:
        return 0.0
    return float(np.corrcoef(x, y)[0, 1])


def ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """From 1, with ties sharing their mean. Importing scipy.stats for this would cost each worker 50 MB."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, side="left") + np.searchsorted(ordered, values, side="right") + 1) / 2


def f1(called: NDArray[np.bool_], positive: NDArray[np.bool_]) -> float:
    return float(2 * np.sum(called & positive) / max(called.sum() + positive.sum(), 1))


def roc_auc(scores: NDArray[np.float64], positive: NDArray[np.bool_]) -> float:
    """The chance that a positive pair outscores a negative one, ties counting half."""
    positives, negatives = int(positive.sum()), int((~positive).sum())
    return float((ranks(scores)[positive].sum() - positives * (positives + 1) / 2) / (positives * negatives))


def average_precision(scores: NDArray[np.float64], positive: NDArray[np.bool_]) -> float:
    """The area under the precision-recall curve: the mean precision at each positive pair's score."""
    called = np.searchsorted(np.sort(-scores), -scores[positive], side="right")
    correct = np.searchsorted(np.sort(-scores[positive]), -scores[positive], side="right")
    return float(np.mean(correct / called))


def pearson_influence(predictions: NDArray[np.float64], gold: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each pair's part in r, by the jackknife: r varies between samples as their mean does. Shaped as `predictions`."""
    pairs = len(gold)

    def without_each(products: NDArray[np.float64]) -> NDArray[np.float64]:
        sums = products.sum(axis=-1, keepdims=True)
        left = sums - products * pairs / max(pairs - 1, 1)
        return np.where(np.abs(left) > 1e-12 * np.abs(sums), left, 0.0)

    x, y = centred(predictions), centred(gold)
    scale = np.sqrt(without_each(x * x) * without_each(y * y))
    r = np.divide(without_each(x * y), scale, out=np.zeros(x.shape), where=scale > 0)  # 0 if constant, as the metric
    return (1 - pairs) * centred(r)


def accuracy_influence(answers: NDArray[np.bool_], gold: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(answers == (gold == 1), np.float64)


def centred(values: NDArray[np.float64]) -> NDArray[np.float64]:
    shifted = values - values[..., :1]  # so that a constant series comes out as exact zeros
    return np.asarray(shifted - shifted.mean(axis=-1, keepdims=True))
