"""Spend a tuning's minutes: first on each contender's defaults, then on the promising ones, leaving time to finish."""

import math
import time
from collections import Counter

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.resources import allowed_cores
from mpsim.pipeline.sweep.estimate import CostModel, Size, scoring_seconds
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.space import Point
from mpsim.pipeline.trial.trial import Trial

from .contenders import Contender, contender_of
from .folder import TuningFolder
from .problem import Problem
from .request import Request
from .standings import Standings
from .winner import Winner

_MOST_PROMISING = 3
_CLOSING_SECONDS = 10.0  # to stop Ray, and to load and save the winner
_NOTE_SECONDS = 5.0  # how often the time spent is written down


class Budget:
    """The `Steering` of a tuning's search. It also keeps the leader saved, and notes the time spent."""

    standings: Standings

    def __init__(
        self, request: Request, problem: Problem, contenders: list[Contender], folder: TuningFolder, winner: Winner
    ) -> None:
        self._problem, self._folder, self._winner = problem, folder, winner
        self._starts = {each: each.starts for each in contenders}
        self._origin = request.started - folder.state.seconds
        self._deadline = self._origin + 60 * request.options.minutes
        self._slots = request.options.jobs or allowed_cores()
        self._sizes = {problem.task.name: Size.of(problem.task.train)}
        self._test_size = Size.of(problem.test) if problem.test else Size(0, 0)
        self._trials: dict[str, Trial] = {}  # by point: an idle slot asks about the same ones again and again
        self._records_seen = -1

    def has_leader(self) -> bool:
        return self._records_seen >= 0 and bool(self.standings.schedule.ranking)

    def allows_retraining(self) -> bool:
        """A model of some folds is always retrained: there was time set aside for that."""
        point = self.standings.entrants[0].candidate.point
        return bool(self._problem.folds) or 0 < self._retraining(point) <= self._left - self._closing(point)

    def focus(self, schedule: Schedule) -> list[Point]:
        """The few contenders that are not clearly behind the leader, the least searched first."""
        self._keep_up(schedule)
        entrants, tried = self.standings.entrants, self._tried(schedule)
        level = [each.contender for each in entrants if each.standing.against(entrants[0].standing).holds(0)]
        # Where the leaders have nothing to search, as an untrained encoder hasn't, those behind get the time.
        promising = [each for each in level if tried[each] < each.most_points][:_MOST_PROMISING]
        promising = promising or [each.contender for each in entrants if each.contender.most_points == math.inf][:1]
        return [each.defaults for each in sorted(promising, key=tried.__getitem__)]

    def admits(self, schedule: Schedule, point: Point) -> bool:
        self._keep_up(schedule)
        if not (schedule.ranking or schedule.running):
            return True  # however little time there is, there will be a model
        starts = self._starts[contender := contender_of(point)]
        if point in starts[1:] and self._tried(schedule)[contender]:
            return False
        finalists = [point, *(each.point for each in schedule.ranking[:1])]
        reserve = max(self._reserve(each, searching=point not in starts) for each in finalists)
        folds = self._problem.folds
        rounds, share = (math.ceil(folds / self._slots), 1 - 1 / folds) if folds else (1, 1.0)
        return rounds * self._training(point, share) + reserve <= self._left

    def is_over(self, schedule: Schedule) -> bool:
        self._keep_up(schedule)
        if (spent := time.time() - self._origin) > self._folder.state.seconds + _NOTE_SECONDS:
            self._folder.update(seconds=spent)
        return self._left <= self._leaders_reserve

    @property
    def _left(self) -> float:
        return self._deadline - time.time()

    def _keep_up(self, schedule: Schedule) -> None:
        """After each trial: save the leader, and delete the weights that can no longer win."""
        if self._records_seen < 0:
            self.standings, self._leaders_reserve = Standings(schedule), -math.inf
        if len(schedule.records) == self._records_seen:
            return
        self._records_seen = len(schedule.records)
        self._costs = CostModel(self._sizes, schedule.records.values())
        if entrants := self.standings.entrants:
            self._winner.keep(entrants[0])
            ranked = {job.id for candidate in schedule.ranking for job in candidate.jobs}
            self._folder.drop_weights(ranked - {each.id for each in entrants})
            self._leaders_reserve = self._reserve(entrants[0].candidate.point, searching=False)

    def _tried(self, schedule: Schedule) -> Counter[Contender]:
        return Counter(contender_of(each.point) for each in schedule.candidates)

    def _reserve(self, point: Point, *, searching: bool) -> float:
        """The time that this point would take as the winner.

        A tenth more pairs are worth less than another contender, but more than another draw.
        """
        closing, retraining = self._closing(point), self._retraining(point)
        is_due = self._problem.folds or (searching and closing + retraining <= self._left)
        return closing + (retraining if is_due else 0)

    def _closing(self, point: Point) -> float:
        return _CLOSING_SECONDS + scoring_seconds(self._test_size, by_encoder=contender_of(point).reads_encoder)

    def _retraining(self, point: Point) -> float:
        task = self._problem.task
        return self._training(point, 1 + len(task.dev or ()) / len(task.train)) * self._winner.gains_by_retraining

    def _training(self, point: Point, share: float) -> float:
        if (key := value_digest(point)) not in self._trials:
            self._trials[key] = self.standings.schedule.plan.tuning_jobs(point)[0].trial
        trial = self._trials[key]
        return self._costs.seconds(trial.system, trial.task, trial.settings, share)
