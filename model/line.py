"""From a raw similarity to a target's scale, along a rising line, which leaves every correlation as it is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .calibration import calibrate
from .target import Target

_ROUNDING = 1e-5  # similarities that spread less than this differ by float32's noise
_ROOM = 0.05  # the share of the range that is left to either side of the mean score, whatever the labels
_FLATTEST = 0.05  # as a share of the steepest slope that stays in range


@dataclass(frozen=True)
class Line:
    slope: float
    intercept: float

    def scores(self, similarities: NDArray[np.float64], target: Target) -> NDArray[np.float64]:
        """Scores in the target's range or, for a binary target, margins."""
        scores = self.slope * similarities + self.intercept
        return scores if target.binary else scores.clip(target.low, target.high)


def fit_line(similarities: NDArray[np.float64], labels: NDArray[np.float64], target: Target) -> Line:
    """The line that suits the labels best. It rises even if they fall."""
    centre, spread = similarities.mean(), similarities.std()
    if spread < _ROUNDING:  # nothing to fit, so a cosine's whole range is laid over the target's
        return Line(1, 0) if target.binary else Line((target.high - target.low) / 2, (target.high + target.low) / 2)
    standard = (similarities - centre) / spread
    line = calibrate(standard, labels) if target.binary else _least_squares_in_range(standard, labels, target)
    return Line(float(line.slope / spread), float(line.intercept - line.slope * centre / spread))


def _least_squares_in_range(standard: NDArray[np.float64], labels: NDArray[np.float64], target: Target) -> Line:
    """Least squares on standardised values, flattened until none of them is clipped: clipping changes Pearson's r."""
    room = _ROOM * (target.high - target.low)
    mean = np.clip(labels.mean(), target.low + room, target.high - room)
    steepest = min((target.high - mean) / standard.max(), (target.low - mean) / standard.min())
    return Line(np.clip(np.mean(standard * labels), _FLATTEST * steepest, steepest), mean)
