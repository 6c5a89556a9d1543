"""Scores of predictions against gold labels."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .target import Target

LOWER_IS_BETTER = frozenset({"mse"})


def evaluate(target: Target, predictions: ArrayLike, labels: ArrayLike, threshold: float = 0.0) -> dict[str, float]:
    """Every metric that suits the target. A binary prediction above `threshold` counts as a yes."""
    scores, gold = np.asarray(predictions, np.float64), np.asarray(labels, np.float64)
    if not target.binary:
        return {
            "pearson": pearson(scores, gold),
            "spearman": pearson(ranks(scores), ranks(gold)),
            "mse": float(np.mean((scores - gold) ** 2)),
        }
    positive, called = gold == 1, scores > threshold
    metrics = {
        "accuracy": float(np.mean(called == positive)),
        "f1": f1(called, positive),
        "majority_accuracy": float(max(positive.mean(), 1 - positive.mean())),
    }
    if positive.any() and not positive.all():
        metrics |= {"roc_auc": roc_auc(scores, positive), "pr_auc": average_precision(scores, positive)}
    return metrics


def headline(target: Target) -> str:
    """The metric that the papers rank by."""
    return "accuracy" if target.binary else "pearson"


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
