"""A user's pairs as the task of a tuning: how they are split, and the metric that ranks the models."""

import logging
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import MAJORITY
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.preprocess import assemble_task
from mpsim.pipeline.data.settings import HOLDOUT
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.trained.adapt import FEW_PAIRS
from mpsim.pipeline.trained.calibration import FEWEST_OF_EACH, calibration_folds, rarer_count

from .ranking import held_out
from .request import Request

logger = logging.getLogger(__name__)

FEWEST_PAIRS = 30
FEWEST_GROUPS = 10
_FEW_GROUPS = 500  # a tenth of fewer would rank the models by luck
_FEW_FOR_THREE_FOLDS = 500


@dataclass(frozen=True)
class TuningTask:
    """What a tuning ranks its models on: the task's dev pairs, or `folds` of its training pairs.

    The `test` pairs stay out of the task, so no trial can see them. `spare` says that the dev pairs were held out of
    the training file, and may be learnt from at the end.
    """

    task: Task
    test: Pairs[Sentence] | None
    folds: int | None
    spare: bool
    objective: str

    @property
    def retrains(self) -> bool:
        """Whether the winner has more pairs to learn from. A calibration keeps the held-out pairs that it needs."""
        return bool(self.folds) or (self.spare and kind_of(self.task.target).default_calibration is None)

    @cached_property
    def calibration_trainings(self) -> int:
        """On how many folds the winner must be trained, to calibrate it, where too few dev pairs have an answer."""
        return 0 if self.folds else len(calibration_folds(self.task))

    @property
    def ranked_on(self) -> str:
        pairs, units = self.task.dev or self.task.train, kind_of(self.task.target).units
        count = len(set(pairs.groups)) if pairs.groups else len(pairs)
        if self.task.dev is None:
            return f"{self.folds} folds of the {count:,} {units}"
        return f"{count:,} {'held-out' if self.spare else 'dev'} {units}"

    def digest(self, request: Request) -> str:
        """Of all that makes a later command another tuning, rather than more of this one."""
        pairs, options = self.task.digests((), parse=False, with_test=False), request.options
        scale = [self.task.target.low, self.task.target.high, *self.task.target.classes]
        return value_digest([self.task.name, pairs, scale, self.objective, options.seed, options.settings])


def split_pairs(request: Request) -> TuningTask:
    readings, file = request.readings, Path(request.name)
    if (count := len(readings["train"].pairs)) < FEWEST_PAIRS:
        raise UserError(
            f"{file}: {count} pairs are too few to tell models apart, which takes at least {FEWEST_PAIRS}. "
            "Label more, or use `mpsim train --system cosine`, which needs few."
        )
    groups = len(set(readings["train"].pairs.groups or ()))
    if 0 < groups < FEWEST_GROUPS:
        raise UserError(
            f"{file}: {groups} groups are too few to tell models apart, which takes at least {FEWEST_GROUPS}. "
            "Label more, or check --group-column."
        )
    is_large = count >= FEW_PAIRS and not 0 < groups < _FEW_GROUPS and not _has_rare_answer(request)
    holdout = (HOLDOUT if is_large else 0) if request.holdout is None else request.holdout
    name = "-".join(re.findall(r"\w+", file.stem[:60])) or "pairs"
    by_split = {split: [reading] for split, reading in readings.items()}
    task = assemble_task(name, file.name, by_split, request.range, holdout, None, parse=False)
    if 2 * len(task.train) < FEWEST_PAIRS:
        raise UserError(f"--holdout {holdout:g} leaves only {len(task.train)} pairs to learn from. Hold out fewer.")
    folds = None if task.dev else 3 if count >= _FEW_FOR_THREE_FOLDS else 5
    if folds and (classes := kind_of(task.target).label_names):  # each fold needs every class
        folds = min(folds, max(2, min(int(np.sum(task.train.gold == label)) for label in range(len(classes)))))
    objective = _objective(task, folds, request.options.objective)
    return TuningTask(replace(task, test=None), task.test, folds, len(task.train) < count, objective)


def _has_rare_answer(request: Request) -> bool:
    """Whether the usual holdout would have too few of a yes or of a no to rank and to calibrate on."""
    reading = request.readings["train"]
    labels = reading.pairs.gold
    is_binary = request.range is None and not reading.classes and reading.pairs.groups is None
    return is_binary and bool(np.isin(labels, (0, 1)).all()) and HOLDOUT * rarer_count(labels) < FEWEST_OF_EACH


def _objective(task: Task, folds: int | None, asked: str | None) -> str:
    kind = kind_of(task.target)
    parts = [held_out(task, Fold(index=index, count=folds) if folds else None).gold for index in range(folds or 1)]
    everywhere = [name for name in kind.metric_names if all(name in kind.defined_metrics(labels) for labels in parts)]
    if np.ptp(np.concatenate(parts)) == 0:
        only = kind.label_text(parts[0][0])
        raise UserError(f"The labels of the pairs that would rank the models are all {only}. They must vary.")
    if asked and asked not in everywhere:
        others = [name for name in everywhere if name != MAJORITY]
        raise UserError(f"--objective: these labels give no '{asked}'. {suggestion(asked, others)}")
    if not asked and (usual := kind.validation_metrics[0]) not in everywhere:
        logger.warning(f"A class has too few pairs for each fold to hold one, so {usual} can't rank the models.")
    return asked or next(filter(everywhere.__contains__, kind.validation_metrics))
