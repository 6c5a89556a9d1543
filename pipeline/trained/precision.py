"""`--precision`: move a binary model's threshold to where held-out pairs show that so many of its yeses are right."""

import logging
import math
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.kinds import Floats, kind_of
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.stats.inference import CONFIDENCE
from mpsim.pipeline.trial.calibrated import CalibratedModel

PRECISION_NOTE = "A precision of"


class Cut(NamedTuple):
    """A threshold, with what it gives on held-out pairs. The true precision is `at_least` so high, with confidence."""

    threshold: float
    precision: float
    at_least: float
    recall: float


class Thresholded(NamedTuple):
    """A model with its new threshold, and a `note` for its card and for the log, at this `level`."""

    model: CalibratedModel
    note: str
    level: int


def check_precision(precision: object) -> None:
    if precision is not None and not (isinstance(precision, Real) and 0 < float(precision) < 1):
        raise UserError(f"--precision is a share, above 0 and below 1, such as 0.95. It is not {precision!r}.")


def check_binary(task: Task) -> None:
    if not task.target.binary:
        raise UserError(
            f"--precision is for labels that say yes or no, and these are {kind_of(task.target)}. Leave it out, or "
            "name the label that means yes with --positive."
        )


def for_precision(model: CalibratedModel, precision: float) -> Thresholded:
    """The model with the lowest threshold that its held-out pairs show to be so precise, or else the most precise."""
    if model.held_out is None or model.calibration is None or not model.held_out.labels.any():
        note = f"{PRECISION_NOTE} {precision:g} can't be shown: no held-out pair is a yes. The threshold is unchanged."
        return Thresholded(model, note, logging.WARNING)
    scores, yes = model.scores_of(model.held_out.margins), model.held_out.labels == 1
    cut = precise_cut(scores, yes, precision, model.calibration.threshold)
    usual = np.mean(scores[yes] > model.calibration.threshold)
    found = (
        f"the threshold {cut.threshold:.4g} has a precision of {cut.precision:.3f}, and at least {cut.at_least:.3f} "
        f"with {CONFIDENCE:.0%} confidence. Its recall is {cut.recall:.3f}, where the usual threshold has {usual:.3f}."
    )
    model = replace(model, calibration=replace(model.calibration, threshold=cut.threshold))
    pairs = f"{len(yes):,} held-out pairs"
    if cut.at_least >= precision:
        return Thresholded(model, f"{PRECISION_NOTE} {precision:g} is set. On {pairs}, {found}", logging.INFO)
    fewest = math.ceil(math.log(1 - CONFIDENCE) / math.log(precision))
    remedy = "Hold out more, with --holdout or --dev" if cut.precision >= precision else "It needs a better model"
    note = (
        f"{PRECISION_NOTE} {precision:g} can't be shown on {pairs}: that takes {fewest:,} yeses without a mistake, or "
        f"more with a few. {remedy}. This one is set to the most that they show: {found}"
    )
    return Thresholded(model, note, logging.WARNING)


def precise_cut(scores: Floats, yes: NDArray[np.bool_], precision: float, usual: float = 0.0) -> Cut:
    """The lowest cut whose precision is at least `precision`, by Clopper and Pearson's bound.

    If there is none, it is the cut with the highest bound, from the `usual` threshold up.
    """
    from scipy.special import betaincinv

    values = np.unique(scores)
    cuts = np.sort([usual, *(values + np.concatenate([[0], values[:-1]])) / 2])
    called, right = (len(some) - np.searchsorted(np.sort(some), cuts, side="right") for some in (scores, scores[yes]))
    bounds = np.where(right > 0, betaincinv(np.maximum(right, 1), called - right + 1, 1 - CONFIDENCE), 0)
    at = np.argmax(bounds >= precision if bounds.max() >= precision else np.where(cuts >= usual, bounds, -1))
    return Cut(float(cuts[at]), right[at] / max(called[at], 1), float(bounds[at]), right[at] / yes.sum())
