"""Spend a tuning's minutes: first on each contender's defaults, then on the promising ones, leaving time to finish."""

import math
from collections import Counter
from collections.abc import Callable

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.resources import allowed_cores
from mpsim.pipeline.sweep.estimate import CostModel, Size, scoring_seconds
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.space import Point
from mpsim.pipeline.trained.calibration import FOLDS
from mpsim.pipeline.trial.trial import Trial

from .contenders import Contender, contender_of
from .ranking import Ranking
from .request import Request
from .task import TuningTask

_MOST_PROMISING = 3
_SAFETY = 1.25  # on a trial's expected time: one that misses the end is lost whole
_CLOSING_SECONDS = 10.0  # to stop Ray, and to load and save the winner


class TimeBudget:
    """The `Steering` of a tuning's search, which may try these `contenders` until the tuning has had its `seconds`.

    After each trial, it updates its `ranking` and calls `on_ranking`.
    """

    def __init__(
        self,
        request: Request,
        tuning: TuningTask,
        contenders: list[Contender],
        seconds: float,
        on_ranking: Callable[[Ranking, Schedule], None],
    ) -> None:
        self.ranking = Ranking()
        self.schedule: Schedule | None = None
        self._tuning, self._contenders, self._on_ranking = tuning, contenders, on_ranking
        self._folder, self._seconds = request.folder, seconds
        self._slots = request.options.jobs or allowed_cores()
        self._sizes = {tuning.task.name: Size.of(tuning.task.train)}
        self._test_size = Size.of(tuning.test) if tuning.test else Size(0, 0)
        self._costs = CostModel(self._sizes, [])
        self._trials: dict[str, Trial] = {}  # by point: an idle slot asks about the same ones again and again

    @property
    def seconds_left(self) -> float:
        return self._seconds - self._folder.seconds

    def on_results(self, schedule: Schedule) -> None:
        self.schedule, self._costs = schedule, CostModel(self._sizes, schedule.records.values())
        self.ranking.update(schedule)
        self._on_ranking(self.ranking, schedule)

    def focus(self, schedule: Schedule) -> list[Point]:
        """The few contenders that are not clearly behind the leader, the least searched first."""
        best, tried = self.ranking.best, _tried(schedule)
        rivals = [each for each in best if each.contender in self._contenders]
        level = [each.contender for each in rivals if each.dev.against(best[0].dev).holds(0)]
        promising = [each for each in level if tried[each] < each.most_points][:_MOST_PROMISING]
        # Where the leaders have nothing to search, as an untrained encoder hasn't, the best network gets the time.
        promising = promising or [each.contender for each in rivals if each.contender.most_points == math.inf][:1]
        return [each.defaults for each in sorted(promising, key=tried.__getitem__)]

    def admits(self, schedule: Schedule, point: Point) -> bool:
        if (contender := contender_of(point)) not in self._contenders:
            return False
        if not (self.ranking.best or schedule.running):
            return True  # however little time there is, there will be a model
        is_start = point in schedule.plan.starts
        if is_start and point != contender.defaults and _tried(schedule)[contender]:
            return False
        finalists = [point, *(each.candidate.point for each in self.ranking.best[:1])]
        reserve = max(self._reserve(schedule, each, optional=not is_start) for each in finalists)
        folds = self._tuning.folds
        rounds, share = (math.ceil(folds / self._slots), 1 - 1 / folds) if folds else (1, 1.0)
        return _SAFETY * rounds * self._training(schedule, point, share) + reserve <= self.seconds_left

    def is_over(self, schedule: Schedule) -> bool:
        leaders = [each.candidate.point for each in self.ranking.best[:1]]
        return any(self.seconds_left <= self._reserve(schedule, point, optional=False) for point in leaders)

    def has_more_to_try(self) -> bool:
        """Whether more time would be of use."""
        return any(self.ranking.scored[each] < each.most_points for each in self._contenders)

    def allows_retraining(self, schedule: Schedule) -> bool:
        """A model of some folds is always retrained: there was time set aside for that."""
        point = self.ranking.best[0].candidate.point
        return bool(self._tuning.folds) or (self._tuning.retrains and self._fits_retraining(schedule, point))

    def _reserve(self, schedule: Schedule, point: Point, *, optional: bool) -> float:
        """The time that a point would take after the search, as its winner.

        Retraining with the held-out pairs is `optional`. A drawn point must leave time for it, and a start need not.
        """
        tuning = self._tuning
        retrains = tuning.folds or (optional and tuning.retrains and self._fits_retraining(schedule, point))
        calibrating = tuning.calibration_trainings * self._training(schedule, point, 1 - 1 / FOLDS)
        return self._closing(point) + calibrating + (self._retraining(schedule, point) if retrains else 0)

    def _fits_retraining(self, schedule: Schedule, point: Point) -> bool:
        return self._closing(point) + self._retraining(schedule, point) <= self.seconds_left

    def _closing(self, point: Point) -> float:
        return _CLOSING_SECONDS + scoring_seconds(self._test_size, by_encoder=contender_of(point).reads_encoder)

    def _retraining(self, schedule: Schedule, point: Point) -> float:
        task = self._tuning.task
        return self._training(schedule, point, 1 + len(task.dev or ()) / len(task.train))

    def _training(self, schedule: Schedule, point: Point, share: float) -> float:
        if (key := value_digest(point)) not in self._trials:
            self._trials[key] = schedule.plan.tuning_jobs(point)[0].trial
        trial = self._trials[key]
        return self._costs.seconds(trial.system, trial.task, trial.settings, share)


def _tried(schedule: Schedule) -> Counter[Contender]:
    """How many points of each contender have run, or are running."""
    return Counter(contender_of(each.point) for each in schedule.candidates)
