"""A trained model with the calibration that turns its outputs into users' scores, and how that is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpsim.model.tasks.calibration import Calibration, calibrate, threshold_of
from mpsim.model.tasks.kinds import Floats, Judge, TaskKind, kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError, explaining_memory
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Fold, Tables, Task
from mpsim.pipeline.systems.interface import Model
from mpsim.pipeline.systems.retrieving import retrieval_ranks

FEWEST_OF_EACH = 40  # held-out pairs of a yes, and of a no, that a calibration needs
FOLDS = 3
CALIBRATION = "calibration"  # among the inputs of a trial that `calibrate_model` calibrates
CALIBRATION_NOTE = "The calibration was fitted on"
_STRAY_LABELS = 4  # so many identical pairs that are labelled no may be mistakes
_SMOOTHING = 0.75  # labels alone give an unsteady threshold, and the curve alone a biased one where it fits badly
_IDENTICAL_PAIRS = 200
_LOW_QUANTILE = 0.02  # of their margins: a network's differ from sentence to sentence
_NOISE = 1e-4  # margins that spread less than this give scores that differ only by rounding
_DECIMALS = 6  # metrics come from the rounded scores, so stored predictions give them back exactly


class HeldOut(NamedTuple):
    """The margins and the labels of the pairs that a calibration was fitted on."""

    margins: Floats
    labels: Floats


@dataclass(frozen=True)
class CalibratedModel:
    """A system's model with its target and, where the kind of task has one, its calibration.

    `held_out` is known only where the calibration was just fitted, and is never saved.
    """

    model: Model
    target: Target
    calibration: Calibration | None
    held_out: HeldOut | None = None

    @property
    def kind(self) -> TaskKind:
        return kind_of(self.target)

    @explaining_memory("Scoring")
    def score(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.float64]:
        """For each pair: a graded or ranking score, the probability of a yes, or the classes' probabilities."""
        return self.scores_of(self.model.predict(pairs, tables))

    @explaining_memory("Scoring")
    def judged(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.float64]:
        """What the metrics of labelled pairs come from: their scores or, in retrieval, their ranks."""
        if self.target.kind == "retrieval":
            return retrieval_ranks(self.model, pairs, tables)
        return self.score(pairs, tables)

    def scores_of(self, outputs: ArrayLike) -> NDArray[np.float64]:
        """The scores that users see for these outputs of the model."""
        return np.round(self._on_scale(_finite(outputs)), _DECIMALS)

    def _on_scale(self, outputs: Floats) -> Floats:
        return self.kind.scores(outputs, self.calibration)

    def evaluate(self, scores: NDArray[np.float64], pairs: Pairs[Any]) -> dict[str, float]:
        """The metrics of these scores, by name."""
        return self.kind.evaluate(scores, pairs.gold, threshold_of(self.calibration), pairs.groups)

    def measure(self, scores: NDArray[np.float64], pairs: Pairs[Any]) -> dict[str, float]:
        """`evaluate`, with a binary model's precision if it says yes to any pair, and its recall if any is a yes."""
        metrics = self.evaluate(scores, pairs)
        if self.calibration:
            called, yes = scores > self.calibration.threshold, pairs.gold == 1
            shares = {"precision": yes[called], "recall": called[yes]}
            metrics |= {name: float(right.mean()) for name, right in shares.items() if len(right)}
        return metrics

    def confusion(self, scores: NDArray[np.float64], pairs: Pairs[Any]) -> list[list[int]] | None:
        """The number of pairs by true class and then by predicted class. None unless the task is one of classes."""
        return self.kind.histogram(scores, pairs.gold).tolist() if self.target.classes else None

    def judge(self, scores: NDArray[np.float64], pairs: Pairs[Any]) -> tuple[Judge, int]:
        """A function that gives the metrics on a resample of the pairs or groups, and the number of those."""
        return self.kind.judge(scores, pairs.gold, threshold_of(self.calibration), pairs.groups)

    def diagnose(self, scores: NDArray[np.float64], pairs: Pairs[Any], called: str) -> list[str]:
        """A sentence for each sign that the model has learnt nothing. `called` names the pairs."""
        return list(self.kind.diagnose(scores, pairs.gold, threshold_of(self.calibration), pairs.groups, called))


def rarer_count(labels: Floats) -> int:
    """How many pairs have the rarer of the answers yes and no."""
    return int(min(labels.sum(), len(labels) - labels.sum()))


def calibration_folds(task: Task) -> list[Fold]:
    """The folds of the training pairs that a calibration needs besides the dev pairs. Each takes a training."""
    if kind_of(task.target).default_calibration is None:
        return []
    labels, folds = task.dev.gold if task.dev else np.empty(0), []
    for fold in (Fold(index=index, count=FOLDS) for index in range(FOLDS)):
        if rarer_count(labels) >= FEWEST_OF_EACH:
            break
        try:
            held_out = task.held_out(fold)
        except UserError:  # too few pairs for folds
            break
        if rarer_count(task.train.gold[~held_out]):
            labels = np.concatenate([labels, task.train.gold[held_out]])
            folds.append(fold)
    return folds if rarer_count(labels) else []


def held_out_labels(task: Task, folds: Sequence[Fold]) -> Floats:
    """The labels of the dev pairs, if there are any, and then those of each fold."""
    dev = task.dev.gold if task.dev else np.empty(0)
    return np.concatenate([dev, *(task.train.gold[task.held_out(fold)] for fold in folds)])


def calibration_note(task: Task, folds: Sequence[Fold]) -> str:
    """The sentence for the card of a model that was calibrated on the dev pairs, if any, and on these folds."""
    labels = held_out_labels(task, folds)
    parts = ["the dev pairs"] if task.dev else []
    if folds:
        parts.append(f"{counted(len(folds), 'fold')} of the training pairs")
    size = f"{len(labels):,} held-out pairs, {labels.sum():,.0f} of them a yes"
    return f"{CALIBRATION_NOTE} {size}: {' and '.join(parts)}."


def calibrate_model(
    model: CalibratedModel, task: Task, tables: Tables, margins: Floats, labels: Floats
) -> CalibratedModel:
    """The binary model, calibrated on the margins of held-out pairs, and so that identical texts are a yes."""
    if np.ptp(margins) < _NOISE:  # the model has collapsed, and a threshold within its noise may say yes to all
        constant = HeldOut(np.full(len(margins), margins.mean()), labels)
        return replace(model, calibration=calibrate(*constant), held_out=constant)
    identical = _identical_margin(model.model, task, tables)
    # Where the model ranks them below the usual yes, a yes stands for something else than sameness.
    is_top = identical is not None and labels.any() and identical > np.median(margins[labels == 1])
    calibration = calibrate(margins, labels, identical if is_top else None, _SMOOTHING)
    return replace(model, calibration=calibration, held_out=HeldOut(margins, labels))


@explaining_memory("Scoring")
def margins_of(model: Model, pairs: Pairs[Sentence], tables: Tables) -> Floats:
    """A binary model's outputs, before any calibration."""
    return _finite(model.predict(pairs, tables))


def _finite(outputs: ArrayLike) -> Floats:
    if not np.isfinite(outputs).all():
        raise FloatingPointError("the model's scores are not finite")
    return np.asarray(outputs, np.float64)


def _identical_margin(model: Model, task: Task, tables: Tables) -> float | None:
    """A low quantile of the margins of sentences against themselves. None if the labels call such pairs a no."""
    train = task.train
    labelled = train.gold[[a.text == b.text for a, b in zip(train.a, train.b, strict=True)]]
    if np.sum(labelled == 0) > max(_STRAY_LABELS, labelled.sum()):
        return None
    # Held-out sentences first: a network may know a training sentence by heart as one of a no.
    sentences = [*_spread(task.dev.sentences if task.dev else []), *_spread(train.sentences)][:_IDENTICAL_PAIRS]
    try:
        return float(np.quantile(margins_of(model, Pairs(sentences, sentences), tables), _LOW_QUANTILE))
    except FloatingPointError:  # a user's measure may divide by their distance
        return None


def _spread(sentences: list[Sentence]) -> list[Sentence]:
    return sentences[:: max(len(sentences) // _IDENTICAL_PAIRS, 1)]
