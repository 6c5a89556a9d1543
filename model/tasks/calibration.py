"""From a binary model's margins to probabilities and a decision."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

_SMALLEST_SLOPE = 1e-2  # a positive slope keeps the model's ranking


@dataclass(frozen=True)
class Calibration:
    """A logistic curve and a threshold on it. The defaults say yes exactly where the margin is positive."""

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.5

    def probabilities(self, margins: ArrayLike) -> NDArray[np.float64]:
        from scipy.special import expit

        return np.asarray(expit(self.slope * np.asarray(margins, np.float64) + self.intercept))


def threshold_of(calibration: Calibration | None) -> float:
    """The score above which a model says yes. Without a calibration, that is any positive one."""
    return calibration.threshold if calibration else 0.0


def calibrate(margins: ArrayLike, labels: ArrayLike) -> Calibration:
    """Platt's scaling and the best threshold, both from held-out pairs. With one class there is nothing to fit."""
    scores, positive = np.asarray(margins, np.float64), np.asarray(labels) == 1
    if positive.all() or not positive.any():
        return Calibration()
    curve = _platt_scaling(scores, positive)
    return replace(curve, threshold=_best_threshold(curve.probabilities(scores), positive))


def _platt_scaling(margins: NDArray[np.float64], positive: NDArray[np.bool_]) -> Calibration:
    from scipy.optimize import minimize  # late, since it would add a second to every command
    from scipy.special import expit

    # Softened targets keep the slope finite when the classes separate.
    targets = np.where(positive, 1 - 1 / (positive.sum() + 2), 1 / ((~positive).sum() + 2))

    def loss_and_gradient(curve: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = curve[0] * margins + curve[1]
        errors = expit(logits) - targets
        loss = np.mean(np.logaddexp(0, logits) - targets * logits)
        return float(loss), np.array([np.mean(errors * margins), np.mean(errors)])

    fit = minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=[(_SMALLEST_SLOPE, None), (None, None)])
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
