"""Calibrate a user's binary model on enough held-out pairs of each answer, and so that identical texts are a yes."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mpsim.model.tasks.calibration import Calibration, calibrate
from mpsim.model.tasks.kinds import Floats, kind_of
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Fold, Tables, Task
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import SystemSpec
from mpsim.pipeline.trained.train import fit_with_progress
from mpsim.pipeline.trial.calibrated import CalibratedModel
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.trial import Trial, plan_trial

from .storage.card import CALIBRATION_NOTE

logger = logging.getLogger(__name__)

FEWEST_OF_EACH = 40  # held-out pairs of a yes, and of a no, that a calibration needs
FOLDS = 3
_STRAY_LABELS = 4  # so many identical pairs that are labelled no may be mistakes
_IDENTICAL_PAIRS = 200
_LOW_QUANTILE = 0.02  # of their margins: a network's differ from sentence to sentence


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


def train_folds(system: SystemSpec, trial: Trial, task: Task, runtime: Runtime) -> list[Record]:
    """Train as in `trial` without each of the `calibration_folds`, and score that fold."""
    folds, records = calibration_folds(task), []
    for number, fold in enumerate(folds, 1):
        logger.info(f"Too few held-out pairs to calibrate on, so training on folds too: {number} of {len(folds)}.")
        on_fold = plan_trial(system, trial.settings, task, seed=trial.seed, fold=fold)
        records.append(fit_with_progress(system.build(trial.settings), on_fold, task, runtime)[0])
    return records


def held_out_margins(record: Record) -> Floats:
    """What a trial's model gave its dev pairs or its fold, before its calibration."""
    assert record.result.calibration is not None
    return record.result.calibration.margins(record.result.predictions["dev"])


def held_out_labels(records: Sequence[Record], task: Task) -> Floats:
    splits = (task.split(record.trial.fold)[1] for record in records)
    return np.concatenate([pairs.gold for pairs in splits if pairs])


def recalibrated(
    model: CalibratedModel, tables: Tables, records: Sequence[Record], task: Task
) -> tuple[CalibratedModel, str]:
    """The model, calibrated on all that these trials of its settings held out, and a note for its card."""
    margins, labels = np.concatenate(list(map(held_out_margins, records))), held_out_labels(records, task)
    folds = sum(record.trial.fold is not None for record in records)
    parts = ["the dev pairs"] if folds < len(records) else []
    if folds:
        parts.append(f"{counted(folds, 'fold')} of the training pairs")
    size = f"{len(labels):,} held-out pairs, {labels.sum():,.0f} of them a yes"
    note = f"{CALIBRATION_NOTE} {size}: {' and '.join(parts)}."
    logger.info(note)
    identical = _identical_margin(model, tables, task)
    # Where the model ranks them below the usual yes, a yes stands for something else than sameness.
    is_top = identical is not None and labels.any() and identical > np.median(margins[labels == 1])
    return replace(model, calibration=calibrate(margins, labels, sure_yes=identical if is_top else None)), note


def _identical_margin(model: CalibratedModel, tables: Tables, task: Task) -> float | None:
    """A low quantile of the margins of sentences against themselves. None if the labels call such pairs a no."""
    train = task.train
    labelled = train.gold[[a.text == b.text for a, b in zip(train.a, train.b, strict=True)]]
    if np.sum(labelled == 0) > max(_STRAY_LABELS, labelled.sum()):
        return None
    # Held-out sentences first: a network may know a training sentence by heart as one of a no.
    sentences = [*_spread(task.dev.sentences if task.dev else []), *_spread(train.sentences)][:_IDENTICAL_PAIRS]
    plain = Calibration()
    try:
        scores = replace(model, calibration=plain).score(Pairs(sentences, sentences), tables)
    except FloatingPointError:  # a user's measure may divide by their distance
        return None
    return float(np.quantile(plain.margins(scores), _LOW_QUANTILE))


def _spread(sentences: list[Sentence]) -> list[Sentence]:
    return sentences[:: max(len(sentences) // _IDENTICAL_PAIRS, 1)]
