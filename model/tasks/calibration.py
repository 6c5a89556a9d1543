"""Put a model's numbers on a task's scale.

A `Calibration` turns a binary model's margins into probabilities and a decision. A `Line` turns a raw similarity into
an output. It always rises, and a straight one leaves every correlation as it is. scipy is imported late, since it would
add a second to every command.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

_SMALLEST_SLOPE = 1e-2  # a positive slope keeps the model's ranking
_SURE_LOGIT = 0.2  # a probability of 0.55
_FINEST = 1e-6  # a stored probability has six decimals
_ROUNDING = 1e-5  # similarities that spread less than this differ by float32's noise
_ROOM = 0.05  # the share of the range that is left to either side of the mean score, whatever the labels
_FLATTEST = 0.05  # as a share of the steepest slope that stays in range
_PENALTY = 0.1  # on the squared weights of the classes' lines, beside the summed loss
_BENDS = np.geomspace(1 / 16, 2, 11)  # times the mean distance from 1
_ENDS = ((0.0, 0.8), (0.85, 1.0))  # where in the range a curve may put the lowest cosine, and a cosine of 1


@dataclass(frozen=True)
class Calibration:
    """A logistic curve and a threshold on it. The defaults say yes exactly where the margin is positive."""

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.5

    def probabilities(self, margins: ArrayLike) -> NDArray[np.float64]:
        from scipy.special import expit

        return np.asarray(expit(self.slope * np.asarray(margins, np.float64) + self.intercept))

    def margins(self, probabilities: ArrayLike) -> NDArray[np.float64]:
        """The inverse of `probabilities`, as far as stored ones tell."""
        from scipy.special import logit

        return np.asarray((logit(np.clip(probabilities, _FINEST, 1 - _FINEST)) - self.intercept) / self.slope)


def threshold_of(calibration: Calibration | None) -> float:
    """The score above which a model says yes. Without a calibration, that is any positive one."""
    return calibration.threshold if calibration else 0.0


def calibrate(
    margins: ArrayLike, labels: ArrayLike, sure_yes: float | None = None, smoothing: float = 0.0
) -> Calibration:
    """Platt's scaling and the best threshold, both from held-out pairs. With one class there is nothing to fit.

    A margin that is a `sure_yes` gets a probability above both 0.5 and the threshold. For the threshold, each label
    is moved by the share `smoothing` toward its pair's probability, so that a few lucky pairs don't decide it.
    """
    scores, positive = np.asarray(margins, np.float64), np.asarray(labels) == 1
    if positive.all() or not positive.any():
        return Calibration()
    curve = _platt_scaling(scores, positive)
    if sure_yes is not None and curve.slope * sure_yes + curve.intercept < _SURE_LOGIT:
        shifted = _platt_scaling(scores - sure_yes, positive, least_intercept=_SURE_LOGIT)
        curve = replace(shifted, intercept=shifted.intercept - shifted.slope * sure_yes)
    # Higher margins count as a sure yes, so every cut lies below it.
    probabilities = curve.probabilities(scores if sure_yes is None else scores.clip(max=sure_yes))
    yeses = positive + smoothing * (curve.probabilities(scores) - positive)
    return replace(curve, threshold=_best_threshold(probabilities, yeses))


def _platt_scaling(
    margins: NDArray[np.float64], positive: NDArray[np.bool_], least_intercept: float | None = None
) -> Calibration:
    from scipy.optimize import minimize
    from scipy.special import expit

    # Softened targets keep the slope finite when the classes separate.
    targets = np.where(positive, 1 - 1 / (positive.sum() + 2), 1 / ((~positive).sum() + 2))

    def loss_and_gradient(curve: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = curve[0] * margins + curve[1]
        errors = expit(logits) - targets
        loss = np.mean(np.logaddexp(0, logits) - targets * logits)
        return float(loss), np.array([np.mean(errors * margins), np.mean(errors)])

    fit = minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=[(_SMALLEST_SLOPE, None), (least_intercept, None)])
    return Calibration(slope=float(fit.x[0]), intercept=float(fit.x[1]))


def _best_threshold(probabilities: NDArray[np.float64], yeses: NDArray[np.float64]) -> float:
    """The cut with the best mean F1 of the two classes, given how far each pair is a yes.

    Accuracy would ignore a rare class.
    """
    values, places = np.unique(probabilities, return_inverse=True)
    if len(values) == 1:
        return Calibration.threshold
    cuts = (values[:-1] + values[1:]) / 2
    missed, rejected = (np.bincount(places, share).cumsum()[:-1] for share in (yeses, 1 - yeses))
    found = yeses.sum() - missed
    errors = missed + (1 - yeses).sum() - rejected
    mean_f1 = found / (2 * found + errors) + rejected / (2 * rejected + errors)
    return float(cuts[np.argmax(mean_f1)])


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

    distance = 1 - cosines.mean()
    if distance < _ROUNDING:
        return None
    bounds = tuple(low + (high - low) * np.transpose(_ENDS))

    def fitted(bend: float) -> Line:
        bent = np.exp(bend * (cosines - 1))
        height = (bent - bent.min()) / (1 - bent.min())
        bottom, top = lsq_linear(np.stack([1 - height, height], axis=1), labels, bounds, method="bvls").x
        slope = (top - bottom) / (1 - bent.min())
        return Line(float(slope), float(top - slope), bend)

    return min(map(fitted, (_BENDS / distance).tolist()), key=lambda line: np.sum((line(cosines) - labels) ** 2))
