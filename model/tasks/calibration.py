"""From a binary model's margins to probabilities and a decision."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

_SMALLEST_SLOPE = 1e-2  # a positive slope keeps the model's ranking
_SURE_LOGIT = 0.2  # a probability of 0.55
_FINEST = 1e-6  # a stored probability has six decimals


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


def calibrate(margins: ArrayLike, labels: ArrayLike, sure_yes: float | None = None) -> Calibration:
    """Platt's scaling and the best threshold, both from held-out pairs. With one class there is nothing to fit.

    A margin that is a `sure_yes` gets a probability above both 0.5 and the threshold.
    """
    scores, positive = np.asarray(margins, np.float64), np.asarray(labels) == 1
    if positive.all() or not positive.any():
        return Calibration()
    curve = _platt_scaling(scores, positive)
    if sure_yes is None:
        return replace(curve, threshold=_best_threshold(curve.probabilities(scores), positive))
    if curve.slope * sure_yes + curve.intercept < _SURE_LOGIT:
        shifted = _platt_scaling(scores - sure_yes, positive, least_intercept=_SURE_LOGIT)
        curve = replace(shifted, intercept=shifted.intercept - shifted.slope * sure_yes)
    # Higher margins count as that one, so every cut lies below it.
    return replace(curve, threshold=_best_threshold(curve.probabilities(scores.clip(max=sure_yes)), positive))


def _platt_scaling(
    margins: NDArray[np.float64], positive: NDArray[np.bool_], least_intercept: float | None = None
) -> Calibration:
    from scipy.optimize import minimize  # late, since it would add a second to every command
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


def _best_threshold(probabilities: NDArray[np.float64], positive: NDArray[np.bool_]) -> float:
    """The cut with the best mean F1 of the two classes. Accuracy would ignore a rare class."""

    values = np.unique(probabilities)
    if len(values) == 1:
        return Calibration.threshold
    cuts = (values[:-1] + values[1:]) / 2
    missed = np.searchsorted(np.sort(probabilities[positive]), cuts, side="right")
    rejected = np.searchsorted(np.sort(probabilities[~positive]), cuts, side="right")
    found = positive.sum() - missed
    errors = missed + (~positive).sum() - rejected
    mean_f1 = found / (2 * found + errors) + rejected / (2 * rejected + errors)
    return float(cuts[np.argmax(mean_f1)])
