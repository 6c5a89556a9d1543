"""Signs that a model has learnt nothing, which its metrics alone may hide."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ...model.metrics import evaluate
from ...model.target import Target

_FLAT = 1e-3  # of the score range
_WEAK_PEARSON = 0.2


def doubts(
    target: Target, threshold: float | None, scores: NDArray[np.float64], labels: NDArray[np.float64], pairs: str
) -> Iterator[str]:
    """`pairs` names them for a reader, as in "the dev pairs"."""
    if np.ptp(labels) == 0:
        yield f"The labels of {pairs} are all {labels[0]:g}, so the metrics on them say little."
    elif np.ptp(scores) < _FLAT * (target.high - target.low):
        yield f"The predictions are constant: all of {pairs} score about {scores.mean():.3g}."
    elif threshold is None:
        if (pearson := evaluate(target, scores, labels)["pearson"]) < _WEAK_PEARSON:
            yield f"The predictions hardly follow the labels of {pairs}: Pearson's r is {pearson:.2f}."
    else:
        called, metrics = scores > threshold, evaluate(target, scores, labels, threshold)
        if called.all() or not called.any():
            yield f"The predictions are constant: the model says {'yes' if called[0] else 'no'} to all of {pairs}."
        elif metrics["accuracy"] <= metrics["majority_accuracy"]:
            yield (
                f"On {pairs}, the accuracy of {metrics['accuracy']:.3f} does not beat always giving the majority's "
                f"answer. The PR-AUC is {metrics['pr_auc']:.3f}, where guessing gives {labels.mean():.3f}."
            )
