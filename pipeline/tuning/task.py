"""A user's pairs as the task of a tuning: how they are split, how models are scored on them, and by which metric."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.calibration import threshold_of
from mpsim.model.tasks.kinds import Floats, kind_of
from mpsim.model.tasks.metrics import MAJORITY, mean_over_tracks
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.preprocess import RawTask
from mpsim.pipeline.data.settings import HOLDOUT
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.stats.inference import Estimate
from mpsim.pipeline.stats.ranking import Candidate
from mpsim.pipeline.stats.resampling import jackknife_interval, leave_groups_out
from mpsim.pipeline.trained.auto import with_holdout
from mpsim.pipeline.trained.baseline import fit_baseline
from mpsim.pipeline.trial.calibrated import FEWEST_OF_EACH, rarer_count
from mpsim.pipeline.workspace.params import FEW_PAIRS

logger = logging.getLogger(__name__)

_FEWEST_PAIRS = 30
_FEWEST_GROUPS = 10
_FEW_GROUPS = 500  # a tenth of fewer would rank the models by luck
_FEW_FOR_THREE_FOLDS = 500


@dataclass(frozen=True, eq=False)
class DevScore:
    """A model's mean `metrics` on the held-out pairs, its `score` in the objective, and that score's jackknife."""

    metrics: dict[str, float]
    score: float
    left_out: NDArray[np.float64]

    def against(self, other: "DevScore") -> Estimate:
        return jackknife_interval(self.score - other.score, self.left_out - other.left_out)


@dataclass(frozen=True)
class TuningTask:
    """What a tuning ranks its models on: the task's dev pairs, or `folds` of its training pairs.

    The `test` pairs stay out of the task, so no trial can see them. `is_holdout` says that the dev pairs come from the
    training file, and may be learnt from at the end. `positive` is the label that the user named as a yes.
    """

    task: Task
    test: Pairs[Sentence] | None
    folds: list[Fold]
    is_holdout: bool
    objective: str
    positive: str | None

    @property
    def retrains(self) -> bool:
        """Whether the winner has more pairs to learn from. A calibration keeps the held-out pairs that it needs."""
        return bool(self.folds) or (self.is_holdout and kind_of(self.task.target).default_calibration is None)

    @cached_property
    def held_out(self) -> list[Pairs[Sentence]]:
        """The pairs that score each trial of a candidate."""
        return _held_out(self.task, self.folds)

    @property
    def ranked_on(self) -> str:
        count, units = (self.task.dev or self.task.train).unit_count, kind_of(self.task.target).units
        if self.folds:
            return f"{len(self.folds)} folds of the {count:,} {units}"
        return f"{count:,} {'held-out' if self.is_holdout else 'dev'} {units}"

    def dev_score(self, candidate: Candidate) -> DevScore:
        return self._dev_score(predictions(candidate), [threshold_of(r.result.calibration) for r in candidate.records])

    def baseline_score(self) -> DevScore:
        """The score of word overlap, fitted as each trial of a candidate is."""
        training = [self.task.split(fold)[0] for fold in self.folds] or [self.task.train]
        models = [fit_baseline(self.task.target, pairs) for pairs in training]
        scores = [model.judged(pairs, {}) for model, pairs in zip(models, self.held_out, strict=True)]
        return self._dev_score(scores, [threshold_of(model.calibration) for model in models])

    def _dev_score(self, scores: Sequence[Floats], thresholds: Sequence[float]) -> DevScore:
        judges = [
            kind_of(self.task.target).judge(own, pairs.gold, threshold, pairs.groups)
            for own, pairs, threshold in zip(scores, self.held_out, thresholds, strict=True)
        ]
        metrics = mean_over_tracks([judge(np.arange(count)) for judge, count in judges])
        return DevScore(metrics, metrics[self.objective], leave_groups_out(judges, self.objective))


def predictions(candidate: Candidate) -> list[Floats]:
    """What each of a candidate's trials gave its held-out pairs."""
    return [np.array(record.result.predictions["dev"]) for record in candidate.records]


def split_pairs(raw: RawTask, objective: str | None) -> TuningTask:
    """Hold out a part of the pairs, or leave a small file whole, to be ranked by folds."""
    pairs = raw.readings["train"][0].pairs
    count, groups = len(pairs), len(set(pairs.groups or ()))
    if count < _FEWEST_PAIRS:
        raise UserError(
            f"{raw.source}: {count} pairs are too few to tell models apart, which takes at least {_FEWEST_PAIRS}. "
            "Label more, or use `mpsim train --system cosine`, which needs few."
        )
    if 0 < groups < _FEWEST_GROUPS:
        raise UserError(
            f"{raw.source}: {groups} groups are too few to tell models apart, which takes at least {_FEWEST_GROUPS}. "
            "Label more, or check --group-column."
        )
    if raw.readings["train"][0].retrieval:
        if raw.holdout == 0 and "dev" not in raw.readings:
            raise UserError("--holdout 0 leaves nothing to retrieve from. Hold out a share, or give --dev.")
        raw = with_holdout(raw)
    elif raw.holdout is None and (count < FEW_PAIRS or 0 < groups < _FEW_GROUPS or _has_rare_answer(raw)):
        raw = replace(raw, holdout=0)
    folder_name = "-".join(re.findall(r"\w+", raw.name[:60])) or "pairs"
    task = replace(raw, name=folder_name).prepare()
    if 2 * len(task.train) < _FEWEST_PAIRS:
        raise UserError(f"--holdout {raw.holdout:g} leaves only {len(task.train)} pairs to learn from. Hold out fewer.")
    folds = [] if task.dev else _folds(task)
    objective = _objective(task, folds, objective)
    return TuningTask(replace(task, test=None), task.test, folds, len(task.train) < count, objective, raw.positive)


def _has_rare_answer(raw: RawTask) -> bool:
    """Whether the usual holdout would have too few of a yes or of a no to rank and to calibrate on."""
    reading = raw.readings["train"][0]
    labels = reading.pairs.gold
    is_binary = raw.range is None and not reading.classes and reading.pairs.groups is None
    return is_binary and bool(np.isin(labels, (0, 1)).all()) and HOLDOUT * rarer_count(labels) < FEWEST_OF_EACH


def _folds(task: Task) -> list[Fold]:
    count = 3 if len(task.train) >= _FEW_FOR_THREE_FOLDS else 5
    for label, _ in enumerate(kind_of(task.target).label_names):  # each fold needs every class
        count = min(count, max(2, int(np.sum(task.train.gold == label))))
    return [Fold(index=index, count=count) for index in range(count)]


def _held_out(task: Task, folds: Sequence[Fold]) -> list[Pairs[Sentence]]:
    return [task.dev] if task.dev else [task.train.take(np.flatnonzero(task.held_out(fold))) for fold in folds]


def _objective(task: Task, folds: Sequence[Fold], asked: str | None) -> str:
    kind, parts = kind_of(task.target), [pairs.gold for pairs in _held_out(task, folds)]
    defined = [name for name in kind.metric_names if all(name in kind.defined_metrics(labels) for labels in parts)]
    if np.ptp(np.concatenate(parts)) == 0 and task.target.kind != "retrieval":
        only = kind.label_text(parts[0][0])
        raise UserError(f"The labels of the pairs that would rank the models are all {only}. They must vary.")
    if asked and asked not in defined:
        others = [name for name in defined if name != MAJORITY]
        raise UserError(f"--objective: these labels give no '{asked}'. {suggestion(asked, others)}")
    usual = kind.validation_metrics[0]
    if not asked and usual not in defined:
        logger.warning(f"A class has too few pairs for each fold to hold one, so {usual} can't rank the models.")
    return asked or next(name for name in kind.validation_metrics if name in defined)
