"""Spend a tuning's minutes in rounds: each learner as `train` would run it, and then searches of the promising ones.

A round is an ordinary study. Its starting points include all that have ended, so its sampler learns from them.
"""

import heapq
import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from mpsim.pipeline.core.resources import allowed_cores
from mpsim.pipeline.stats.ranking import Candidate, direction
from mpsim.pipeline.sweep.estimate import Deadline, Size, on_encoder
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.ray.session import cluster_address
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.search import read_journal
from mpsim.pipeline.sweep.space import Point, settings_at
from mpsim.pipeline.sweep.study import MOST_TRIALS, InlineStudy
from mpsim.pipeline.systems import FINE_TUNED
from mpsim.pipeline.systems.share import SHARE
from mpsim.pipeline.trial.calibrated import FOLDS, calibration_folds
from mpsim.pipeline.trial.runtime import choose_runtime
from mpsim.pipeline.trial.trial import Trial

from .folder import TuningFolder
from .learners import ON_OTHER_ENCODERS, Learner, best_of_each, learner_of, only
from .lineup import Lineup
from .options import MAX_MINUTES, Options
from .task import TuningTask

logger = logging.getLogger(__name__)

_STUDY = "tune"
_MOST_PROMISING = 3
_MOST_POINTS = 5000  # each round lists them all, and a study's lists are limited
_POINTS_PER_SLOT = 4  # in an early round. Each round starts new workers, and waits for its slowest trial.
_CLOSING_SECONDS = 10.0  # to stop Ray, and to load and save the winner


class Rounds:
    """The studies of one command, which tries its `lineup` until `end`, a time of `time.time`."""

    def __init__(self, tuning: TuningTask, folder: TuningFolder, options: Options) -> None:
        self._tuning, self._folder, runtime = tuning, folder, choose_runtime("auto", None)
        self.lineup = Lineup(options.learners, folder, tuning, runtime.device)
        self.end = 0.0
        self._offered: list[Point] = []
        self._closed: set[Learner] = set()  # those with a failed trial, or hopeless, or with no more points that fit

        # On one core, a trial might not end in a time in which `train` does.
        fine_tunes = any(each.system in FINE_TUNED for each in self.lineup.learners)
        self._threads = 1
        if fine_tunes and runtime.device == "cpu" and not cluster_address():
            self._threads = max(1, min(runtime.threads, allowed_cores() // (options.jobs or 1)))
        self._slots = 1 if options.in_process else options.jobs or allowed_cores() // self._threads
        self.needs_no_ray = options.in_process or (self._slots == 1 and not cluster_address())

    def results(self) -> Schedule:
        """What all commands have tried, as one study of all their learners. It has no time to run anything."""
        learners = self._folder.learners
        starts = [point for each in learners for point in self.lineup.starts(each)]
        for draw in read_journal(self._folder.workspace, _STUDY):  # those on other encoders lie outside its space
            if learner_of(draw.point) in set(learners) & set(ON_OTHER_ENCODERS) and draw.point not in starts:
                starts.append(draw.point)
        plan = self._plan(self.lineup.usual_space(), starts)
        return Schedule(plan, retry=False, deadline=Deadline(0, self._slots), rerank=self.lineup.rerank)

    def __iter__(self) -> Iterator[Schedule]:
        """Each round that there is time for. The caller runs one before it asks for the next."""
        is_first = True
        while True:
            results = self.results()
            starts = self._next_starts(results)
            learner = None if starts else self._next_learner(results)
            if learner:
                plan, deadline = self._search_round(learner, results)
            elif starts:
                plan, deadline = self._start_round(starts, results)
            else:
                return
            schedule = Schedule(plan, retry=is_first, deadline=deadline, keep_weights=True, rerank=self.lineup.rerank)
            yield schedule
            is_first = False
            self._closed |= {learner_of(job.point) for job in schedule.jobs if job.id in schedule.failures}
            if learner and len(schedule.candidates) <= len(results.candidates):
                self._closed.add(learner)

    def has_time_to_retrain(self, results: Schedule) -> bool:
        """Whether the winner can still learn from all the pairs. After folds, time was set aside for that."""
        deadline = self._deadline([], results, retraining=True)
        # A search that was cut short has used some of the closing time to stop.
        fits = deadline.seconds_left(results.costs, results.best_trial) > -_CLOSING_SECONDS / 2
        had_time_for_all = all(SHARE not in each.point for each in results.ranking.scored[:1])
        return self._tuning.retrains and had_time_for_all and (fits or bool(self._tuning.folds))

    def _next_starts(self, results: Schedule) -> list[Point]:
        """Each learner's slowest open start that fits in. A single slot gets one, whose time then tells of the next."""
        starts: list[Point] = []
        busy = [0.0] * self._slots  # the seconds until each slot is free, as a heap
        for learner in list(self.lineup.learners):
            deadline = self._deadline([learner], results)
            if learner in self._closed or not self._is_at_hand(learner, results, deadline, busy[0]):
                continue
            for point in self._open_starts(learner, results):
                if point in self._offered:
                    continue
                trials = _trials(point, results)
                is_only_model = not (starts or results.best_trial)  # which is trained however little time there is
                if is_only_model or deadline.allows(results.costs, trials, results.best_trial, wait=busy[0]):
                    starts.append(point)
                    self._offered.append(point)
                    for trial in trials:
                        heapq.heapreplace(busy, busy[0] + results.costs.seconds(trial))
                    break
            if starts and self.needs_no_ray:
                break
        return starts

    def _is_at_hand(self, learner: Learner, results: Schedule, deadline: Deadline, wait: float) -> bool:
        """Whether it has its encoder. That is fetched once this machine's pace shows time for an epoch of all pairs."""
        if self.lineup.has_fetched(learner):
            return True
        usual = self.lineup.starts(learner_of({"system": learner.system}))
        lightest = [point for point in usual if SHARE not in point][-1]
        trials = [on_encoder(trial, str(learner.inputs)) for trial in _trials(lightest, results)]
        is_timed = any(each.system in FINE_TUNED for each in best_of_each(results.ranking))
        fits = is_timed and deadline.allows(results.costs, trials, results.best_trial, wait)
        return fits and self.lineup.fetch(learner)

    def _open_starts(self, learner: Learner, results: Schedule) -> list[Point]:
        """The starts that are slower than any that has ended. A rival of `train`'s choice must first pass its pilot."""
        ended = [each.point for each in results.candidates]
        starts = list(takewhile(lambda point: point not in ended, self.lineup.starts(learner)))
        default, pilot = self.lineup.of_train, self.lineup.pilot(learner)
        if not (starts and default and pilot) or learner == default:
            return starts
        if pilot in starts:
            return starts[starts.index(pilot) :]
        reference = self.lineup.pilot(default)
        if reference and reference not in ended:
            return [reference]
        pilots = [each for point in (pilot, reference) for each in results.ranking.scored if each.point == point]
        if len(pilots) == 2 and self._is_hopeless(pilots[0], pilots[1], best_of_each(results.ranking)[default]):
            logger.info(f"Dropping {learner.name}: on a tenth of the pairs, it is far behind {default.name}.")
            self._closed.add(learner)
            return []
        return starts

    def _is_hopeless(self, pilot: Candidate, reference: Candidate, best: Candidate) -> bool:
        """Whether a pilot clearly trails the `reference` by more than that gained from more pairs, as the `best`."""
        own, theirs, later = map(self._tuning.dev_score, (pilot, reference, best))
        lead, sign = theirs.against(own), direction(self._tuning.objective)
        return min(sign * lead.low, sign * lead.high) > sign * (later.score - theirs.score)

    def _next_learner(self, results: Schedule) -> Learner | None:
        """Of the best few learners that are not clearly behind the leader, the one that was searched least."""
        scores = {learner: self._tuning.dev_score(best) for learner, best in best_of_each(results.ranking).items()}
        tried = Counter(learner_of(each.point) for each in results.candidates)
        leader = next(iter(scores), None)
        unfinished = [each for each in self.lineup.learners if each in scores and tried[each] < each.max_points]
        rivals = sorted(unfinished, key=list(scores).index)
        promising = [each for each in rivals if leader and scores[each].against(scores[leader]).holds(0)]
        # Where the leaders have nothing to search, as an untrained encoder hasn't, the best network gets the time.
        promising = promising[:_MOST_PROMISING] or [each for each in rivals if each.max_points == math.inf][:1]
        possible = [each for each in promising if each not in self._closed and self._has_time_to_draw(each, results)]
        return min(possible, key=lambda each: tried[each], default=None)

    def _has_time_to_draw(self, learner: Learner, results: Schedule) -> bool:
        """Whether its lightest draw may fit in. A search takes many seconds to find that none does."""
        if learner.system not in FINE_TUNED:  # a draw may have half the epochs
            return self._turns(learner, results) > 0.5
        deadline = self._deadline([learner], results, retraining=self.has_time_to_retrain(results))
        return deadline.allows(results.costs, _trials(self.lineup.starts(learner)[0], results), results.best_trial)

    def _start_round(self, starts: list[Point], results: Schedule) -> tuple[Plan, Deadline]:
        """The round that runs these starting points. Its space is one of them, so it draws nothing."""
        space = {"system": {starts[0]["system"]: only(settings_at(starts[0]))}}
        plan = self._plan(space, [*(each.point for each in results.candidates), *starts])
        return plan, self._deadline(list(map(learner_of, starts)), results)

    def _search_round(self, learner: Learner, results: Schedule) -> tuple[Plan, Deadline]:
        """The round that searches one learner. It leaves time for the others, and grows as the search goes on."""
        assert results.search is not None
        ended = [each.point for each in results.candidates]
        drawn = [point for point in results.search.points if learner_of(point) == learner]
        unfinished = sum(point not in ended for point in drawn)
        turns = max(1, int(self._turns(learner, results) / _MOST_PROMISING))
        fitting = math.ceil(turns * self._slots / results.plan.study.trials_per_point)
        allowed = min(learner.max_points - len(drawn), _MOST_POINTS - len(results.search.points))
        new = min(fitting, allowed, max(_POINTS_PER_SLOT * self._slots, len(drawn)))
        plan = self._plan(self.lineup.space([learner]), ended, trials=len(ended) + unfinished + int(max(new, 0)))
        # A drawn point must leave time to retrain with the held-out pairs, where a starting point need not.
        return plan, self._deadline([learner], results, retraining=self.has_time_to_retrain(results))

    def _turns(self, learner: Learner, results: Schedule) -> float:
        """How many trials like the learner's best one could still run, one after another."""
        left = self._deadline([learner], results).seconds_left(results.costs, results.best_trial)
        return left / results.costs.seconds(best_of_each(results.ranking)[learner].records[0].trial)

    def _deadline(self, learners: Sequence[Learner], results: Schedule, *, retraining: bool = False) -> Deadline:
        """The deadline that leaves time to calibrate, retrain, test and save the leader or one of these learners."""
        tuning, task = self._tuning, self._tuning.task
        closing = _CLOSING_SECONDS
        if tuning.test:
            winners = [*learners, *list(best_of_each(results.ranking))[:1]]
            size = Size.of(tuning.test)
            closing += max((results.costs.scoring_seconds(size, each.embeddings) for each in winners), default=0)
        if tuning.folds or (retraining and tuning.retrains):
            trainings = 1 + len(task.dev or ()) / len(task.train)
        else:
            trainings = len(calibration_folds(task)) * (1 - 1 / FOLDS)
        return Deadline(self.end - closing, self._slots, reserve=trainings)

    def _plan(self, space: dict[str, Any], starts: list[Point], trials: int | None = None) -> Plan:
        tuning, workspace = self._tuning, self._folder.workspace
        keys = {
            "description": f"`mpsim tune` on {tuning.task.source}",
            "tasks": [tuning.task.name],
            "seeds": [],
            "set": self._folder.state.pinned,
            "search": space,
            "start": starts,
            "objective": tuning.objective,
            "folds": len(tuning.folds) or None,
            "tuning_seed": self._folder.state.seed,
            "budget": {"trials": trials, "minutes": MAX_MINUTES},  # the deadline keeps the time
            "resources": {"cpus": self._threads},
            "max_trials": MOST_TRIALS,
        }
        return Plan(workspace, InlineStudy(_STUDY, keys, workspace.root))


def _trials(point: Point, results: Schedule) -> list[Trial]:
    return [job.trial for job in results.plan.tuning_jobs(point)]
