"""Signs that a model has learnt nothing, which its metrics alone may hide."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target

_FLAT = 1e-3  # of the score range


def diagnose(
    target: Target, threshold: float | None, scores: NDArray[np.float64], labels: NDArray[np.float64], pairs: str
) -> Iterator[str]:
    """`pairs` names them for a reader, as in "the dev pairs"."""
    if np.ptp(labels) == 0:
        yield f"The labels of {pairs} are all {labels[0]:g}, so the metrics on them say little."
    elif np.ptp(scores) < _FLAT * (target.high - target.low):
        yield f"The predictions are constant: all of {pairs} score about {scores.mean():.3g}."
    else:
        yield from kind_of(target).diagnose(scores, labels, threshold or 0.0, pairs)
