"""From a raw similarity to a target's scale, along a rising line, which leaves every correlation as it is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .calibration import Calibration

_ROUNDING = 1e-5  # similarities that spread less than this differ by float32's noise
_ROOM = 0.05  # the share of the range that is left to either side of the mean score, whatever the labels
_FLATTEST = 0.05  # as a share of the steepest slope that stays in range


@dataclass(frozen=True)
class Line:
    """A straight line from raw similarities to a model's outputs."""

    slope: float
    intercept: float

    @classmethod
    def fit(
        cls, similarities: NDArray[np.float64], fit_standard: Callable[[NDArray[np.float64]], "Line | Calibration"]
    ) -> Self | None:
        """The line that `fit_standard` finds for the standardised values. None if they hardly differ."""
        centre, spread = similarities.mean(), similarities.std()
        if spread < _ROUNDING:
            return None
        line = fit_standard((similarities - centre) / spread)
        return cls(float(line.slope / spread), float(line.intercept - line.slope * centre / spread))

    def __call__(self, similarities: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.slope * similarities + self.intercept


def least_squares_in_range(standard: NDArray[np.float64], labels: NDArray[np.float64], low: float, high: float) -> Line:
    """Least squares on standardised values, flattened until none of them is clipped: clipping changes Pearson's r."""
    room = _ROOM * (high - low)
    mean = np.clip(labels.mean(), low + room, high - room)
    steepest = min((high - mean) / standard.max(), (low - mean) / standard.min())
    return Line(np.clip(np.mean(standard * labels), _FLATTEST * steepest, steepest), mean)
