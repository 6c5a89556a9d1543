"""Optuna's sampler and ASHA, resumed from a journal of the points drawn so far."""

import logging
import math
import time
from collections.abc import Iterator
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from mpsim.pipeline.core.environment import logger_level
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.trial.manifest import Range

from . import space as spaces
from .plan import Plan
from .space import Point
from .storage import Draw, Journal
from .study import MOST_TRIALS

logger = logging.getLogger(__name__)

_TPE_TRIES = 5  # TPE returns to its favourites, so after a few repeats chance takes over
_TRIES = 50


class Search:
    """An Optuna study, run by ask and tell. Points go to the journal before they run, and results to the records."""

    def __init__(self, plan: Plan, journal: Journal) -> None:
        self._plan, self._journal, self._budget = plan, journal, plan.study.budget
        self._distributions = {key: _distribution(axis) for key, axis in plan.space.items()}
        with logger_level("optuna", logging.WARNING):  # it announces each new study
            self._optuna = optuna.create_study(
                direction="minimize" if plan.minimises else "maximize", pruner=self._pruner
            )
        self._trials: dict[str, optuna.Trial] = {}
        self._clock: float | None = None
        self._exhausted = self._warned = False
        self._pruned_by = f"dev_{plan.objective}"

        # Draws made with other code, data or settings stay in the journal, in case those come back.
        self._draws: list[Draw] = []
        self._inactive: list[Draw] = []
        for draw in journal.read():
            current = self.open and self._plan.first_trial(draw.point) == draw.trial_id
            (self._draws if current else self._inactive).append(draw)
        self.points = [{key: draw.point[key] for key in plan.space} for draw in self._draws]
        for point in self.points:
            self._register(point)

    @property
    def open(self) -> bool:
        """Whether another point may be drawn."""
        return not self._exhausted and self.points_left > 0 and self.seconds_left > 0

    @property
    def points_left(self) -> float:
        return min(self._budget.trials or math.inf, spaces.size(self._plan.space)) - len(self._draws)

    @property
    def seconds_left(self) -> float:
        unrecorded = 0.0 if self._clock is None else time.monotonic() - self._clock
        return 60 * (self._budget.minutes or math.inf) - sum(draw.seconds for draw in self._draws) - unrecorded

    def record_time(self) -> None:
        """Write down the time since the last call. The clock runs from the first call until the search closes."""
        now = time.monotonic()
        if self._clock is not None and self._draws:
            last = self._draws[-1]
            self._draws[-1] = last.model_copy(update={"seconds": last.seconds + now - self._clock})
            self._save()
        self._clock = None
        if self.open:
            self._clock = now

    def ask(self) -> Point | None:
        """A point not tried before, or None when the budget or the space is used up."""
        if self._clock is not None:
            self.record_time()
        if not self.open:
            return None
        drawn = {draw.trial_id for draw in self._draws}
        for point, asked in self._suggestions():
            if (trial_id := self._plan.first_trial(point)) and trial_id not in drawn:
                self._register(point, asked)
                self._draws.append(Draw(point=point, trial_id=trial_id))
                self._save()
                return point
            if asked:
                self._optuna.tell(asked, state=TrialState.FAIL)
        self._exhausted = True
        return None

    def should_prune(self, point: Point, epoch: dict[str, float]) -> bool:
        """Note an epoch of a point's first trial, and say whether ASHA would stop it there."""
        trial, step = self._trials[value_digest(point)], int(epoch["epoch"])
        score = epoch.get(self._pruned_by)
        reported: dict[str, Any] = trial.user_attrs
        if score is None or step <= reported.get("epoch", 0):
            return False
        trial.set_user_attr("epoch", step)
        trial.report(score, step)
        return trial.should_prune()

    def check_curve(self, curve: list[dict[str, float]]) -> None:
        """Warn, once, of a finished trial that gave ASHA nothing to judge."""
        if self._warned or self._pruned_by in (keys := {key for epoch in curve for key in epoch}):
            return
        self._warned = True
        given = f"only {', '.join(sorted(keys))}" if keys else "nothing"
        logger.warning(
            f"{self._plan.where}: pruning has no effect. It needs '{self._pruned_by}' after each epoch, and "
            f"{self._plan.study.system} gives `on_epoch` {given}. Report the score under that key, or remove 'pruning'."
        )

    def tell(self, point: Point, score: float | None) -> None:
        """A point without a score counts as pruned: TPE ranks those last, where it would forget a failed one."""
        state = TrialState.PRUNED if score is None else TrialState.COMPLETE
        self._optuna.tell(self._trials[value_digest(point)], score, state)

    @property
    def _pruner(self) -> optuna.pruners.BasePruner:
        if (pruning := self._plan.study.pruning) is None:
            return optuna.pruners.NopPruner()
        return optuna.pruners.SuccessiveHalvingPruner(min_resource=pruning.after, reduction_factor=pruning.factor)

    def _suggestions(self) -> Iterator[tuple[Point, optuna.Trial | None]]:
        study = self._plan.study
        random_start = min(10, max(3, (self._budget.trials or 30) // 3))
        for attempt in range(_TRIES):
            # A seed for each draw: one sampler seeded anew would repeat its first draws after every resume.
            seed = int(value_digest([study.tuning_seed, len(self._draws), attempt])[:8], 16)
            if study.sampler == "tpe" and attempt < _TPE_TRIES:
                self._optuna.sampler = optuna.samplers.TPESampler(n_startup_trials=random_start, seed=seed)
            else:
                self._optuna.sampler = optuna.samplers.RandomSampler(seed)
            asked = self._optuna.ask(self._distributions)
            drawn = asked.params
            yield {k: v[drawn[k]] if isinstance(v, list) else drawn[k] for k, v in self._plan.space.items()}, asked
        if spaces.size(self._plan.space) <= MOST_TRIALS:  # chance misses the last untried points of a small space
            for point in spaces.points(self._plan.space):
                yield point, None

    def _register(self, point: Point, asked: optuna.Trial | None = None) -> None:
        if asked is None:
            space = self._plan.space
            self._optuna.enqueue_trial(
                {k: v.index(point[k]) if isinstance(v, list) else point[k] for k, v in space.items()}
            )
            asked = self._optuna.ask(self._distributions)
        self._trials[value_digest(point)] = asked

    def _save(self) -> None:
        current = {draw.trial_id for draw in self._draws}
        self._journal.write(self._draws + [draw for draw in self._inactive if draw.trial_id not in current])


def _distribution(axis: list[Any] | Range) -> BaseDistribution:
    if isinstance(axis, list):
        return CategoricalDistribution(range(len(axis)))  # by position, since a choice may be a list
    if axis.integer:
        return IntDistribution(int(axis.low), int(axis.high), log=axis.log)
    return FloatDistribution(axis.low, axis.high, log=axis.log)
