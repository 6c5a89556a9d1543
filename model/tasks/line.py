"""From a raw similarity to a target's scale, along a rising line. A straight one leaves every correlation as it is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .calibration import Calibration

_ROUNDING = 1e-5  # similarities that spread less than this differ by float32's noise
_ROOM = 0.05  # the share of the range that is left to either side of the mean score, whatever the labels
_FLATTEST = 0.05  # as a share of the steepest slope that stays in range
_PENALTY = 0.1  # on the squared weights of the classes' lines, beside the summed loss
_BENDS = np.geomspace(1 / 16, 2, 11)  # times the mean distance from 1
_ENDS = ((0.0, 0.8), (0.85, 1.0))  # where in the range a curve may put the lowest cosine, and a cosine of 1


@dataclass(frozen=True)
class Line:
    """A line from raw similarities to a model's outputs. With a `bend`, it grows steeper toward a similarity of 1."""

    slope: float
    intercept: float
    bend: float = 0.0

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
        bent = np.exp(self.bend * (similarities - 1)) if self.bend else similarities
        return self.slope * bent + self.intercept


@dataclass(frozen=True)
class ClassLines:
    """A line for each class, from raw similarities to its logit."""

    slopes: tuple[float, ...]
    intercepts: tuple[float, ...]

    @classmethod
    def fit(cls, similarities: NDArray[np.float64], labels: NDArray[np.float64], classes: int) -> Self:
        """Multinomial logistic regression. A slight penalty keeps the lines finite when the classes separate."""
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        centre, spread = similarities.mean(), max(similarities.std(), _ROUNDING)
        inputs = np.stack([(similarities - centre) / spread, np.ones(len(labels))], axis=1)
        wanted = labels[:, None] == np.arange(classes)

        def loss_and_gradient(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            logs = log_softmax(inputs @ weights.reshape(2, classes), axis=1)
            gradient = (inputs.T @ (np.exp(logs) - wanted)).ravel()
            return float(_PENALTY / 2 * weights @ weights - logs[wanted].sum()), gradient + _PENALTY * weights

        fit = minimize(loss_and_gradient, np.zeros(2 * classes), jac=True, method="L-BFGS-B")
        slopes, intercepts = fit.x.reshape(2, classes)
        return cls(tuple((slopes / spread).tolist()), tuple((intercepts - slopes * centre / spread).tolist()))

    def __call__(self, similarities: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(similarities[..., None] * np.array(self.slopes) + np.array(self.intercepts))


def least_squares_in_range(standard: NDArray[np.float64], labels: NDArray[np.float64], low: float, high: float) -> Line:
    """Least squares on standardised values, flattened until none of them is clipped: clipping changes Pearson's r."""
    room = _ROOM * (high - low)
    mean = np.clip(labels.mean(), low + room, high - room)
    steepest = min((high - mean) / standard.max(), (low - mean) / standard.min())
    return Line(np.clip(np.mean(standard * labels), _FLATTEST * steepest, steepest), mean)


def least_squares_curve(
    cosines: NDArray[np.float64], labels: NDArray[np.float64], low: float, high: float
) -> Line | None:
    """The best bent line that takes a cosine of 1 to the top of the range. None if the cosines hardly differ from 1."""
    from scipy.optimize import lsq_linear

    if (distance := 1 - cosines.mean()) < _ROUNDING:
        return None
    bounds = tuple(low + (high - low) * np.transpose(_ENDS))

    def fitted(bend: float) -> Line:
        bent = np.exp(bend * (cosines - 1))
        height = (bent - bent.min()) / (1 - bent.min())
        bottom, top = lsq_linear(np.stack([1 - height, height], axis=1), labels, bounds, method="bvls").x
        slope = (top - bottom) / (1 - bent.min())
        return Line(float(slope), float(top - slope), bend)

    return min(map(fitted, (_BENDS / distance).tolist()), key=lambda line: np.sum((line(cosines) - labels) ** 2))
