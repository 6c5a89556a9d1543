"""Optuna's sampler and ASHA on one system's space, by ask and tell."""

import logging
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from mpsim.pipeline.core.environment import logger_level
from mpsim.pipeline.stats.ranking import direction
from mpsim.pipeline.trial.manifest import Range

from ..space import Point, Space, on_axis
from ..study import Pruning


class Sampler:
    """Suggests values in a space, from the scores that it is told. Points are known to it by a name of the caller's."""

    def __init__(self, space: Space, objectives: Sequence[str], pruning: Pruning | None = None) -> None:
        self._space = space
        self._distributions = {key: _distribution(axis) for key, axis in space.items()}
        pruner: optuna.pruners.BasePruner = optuna.pruners.NopPruner()
        if pruning:
            pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=pruning.after, reduction_factor=pruning.factor)
        with logger_level("optuna", logging.WARNING):  # it announces each new study
            self._asha = optuna.create_study(directions=directions(objectives[:1]), pruner=pruner)
            # Optuna can't prune a study that has two objectives.
            self._study = optuna.create_study(directions=directions(objectives)) if objectives[1:] else self._asha
        self._trials: dict[str, optuna.Trial] = {}
        self._curves: dict[str, optuna.Trial] = {}

    def suggest(self, fixed: Point, seed: int, random_start: int | None) -> Point:
        """A point with the `fixed` values: by TPE once `random_start` points have ended, or by chance if it is None."""
        if random_start is None:
            self._study.sampler = optuna.samplers.RandomSampler(seed)
        else:
            self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=random_start, seed=seed)
        self._study.enqueue_trial(self._params(fixed))
        with logger_level("optuna", logging.ERROR):  # it remarks on settings that a starting point lacks
            asked = self._study.ask(self._distributions)
        self._study.tell(asked, state=TrialState.FAIL)  # which samplers ignore: only `add` makes a point count
        drawn = asked.params
        return {
            key: axis[drawn[key]] if isinstance(axis, list) else axis.rounded(drawn[key])
            for key, axis in self._space.items()
        }

    def add(self, name: str, values: Point) -> None:
        """Note a point that is being tried, with those of its values that lie in the space."""
        self._study.enqueue_trial(params := self._params(values))
        self._trials[name] = self._study.ask({key: self._distributions[key] for key in params})
        self._curves[name] = self._trials[name] if self._study is self._asha else self._asha.ask()

    def should_prune(self, name: str, epoch: int, score: float) -> bool:
        trial = self._curves[name]
        if epoch <= trial.user_attrs.get("epoch", 0):
            return False
        trial.set_user_attr("epoch", epoch)
        trial.report(score, epoch)
        return trial.should_prune()

    def tell(self, name: str, scores: Sequence[float | None]) -> None:
        """TPE ranks a point without a score last, as pruned. It forgets one that lacks only the second, as failed."""
        if len(known := [score for score in scores if score is not None]) == len(scores):
            self._study.tell(self._trials[name], known)
        else:
            self._study.tell(self._trials[name], state=TrialState.PRUNED if scores[0] is None else TrialState.FAIL)

    def _params(self, values: Point) -> dict[str, Any]:
        inside = {key: axis for key, axis in self._space.items() if key in values and on_axis(axis, values[key])}
        return {key: axis.index(values[key]) if isinstance(axis, list) else values[key] for key, axis in inside.items()}


def directions(objectives: Sequence[str]) -> list[optuna.study.StudyDirection]:
    ways = optuna.study.StudyDirection
    return [ways.MAXIMIZE if direction(objective) > 0 else ways.MINIMIZE for objective in objectives]


def _distribution(axis: list[Any] | Range) -> BaseDistribution:
    if isinstance(axis, list):
        return CategoricalDistribution(range(len(axis)))  # by position, since a choice may be a list
    if axis.integer:
        return IntDistribution(int(axis.low), int(axis.high), log=axis.log, step=int(axis.step or 1))
    return FloatDistribution(axis.low, axis.high, log=axis.log, step=axis.step)
