"""Spend a tuning's minutes in rounds: each learner as `train` would run it, and then searches of the promising ones.

A round is an ordinary study. Its starting points include all that have ended, so its sampler learns from them.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, cast

from mpsim.pipeline.core.resources import allowed_cores
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import PretrainedEncoder
from mpsim.pipeline.sweep.estimate import Deadline, Size, scoring_seconds
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.space import Point, settings_at
from mpsim.pipeline.sweep.study import MOST_TRIALS, InlineStudy
from mpsim.pipeline.systems import FINE_TUNED
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trained import auto
from mpsim.pipeline.trial.calibrated import FOLDS, calibration_folds
from mpsim.pipeline.trial.runtime import choose_runtime
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.prepared import load_task

from .folder import TuningFolder
from .learners import Learner, best_of_each, learner_of, search_space
from .options import MAX_MINUTES, Options
from .task import TuningTask

_STUDY = "tune"
_MOST_PROMISING = 3
_MOST_POINTS = 5000  # each round lists them all, and a study's lists are limited
_POINTS_PER_SLOT = 4  # in an early round. Each round starts new workers, and waits for its slowest trial.
_CLOSING_SECONDS = 10.0  # to stop Ray, and to load and save the winner


class Rounds:
    """The studies of one command, which tries the `learners` until `end`, a time of `time.time`."""

    def __init__(self, tuning: TuningTask, folder: TuningFolder, options: Options) -> None:
        self._tuning, self._folder = tuning, folder
        self.learners = [each for each in options.learners if each in folder.learners]
        self.end = 0.0
        self._slots = 1 if options.in_process else options.jobs or allowed_cores()
        self._offered: list[Point] = []
        self._closed: set[Learner] = set()  # those with a failed trial, or with no more points that fit

        params, task = load_params(folder.workspace.params), load_task(folder.workspace, tuning.task.name)
        self._recipes: dict[str, Point] = {each.system: {} for each in folder.learners}
        self.of_train: str | None = None  # the system that `train` would choose
        for name in self._recipes.keys() & FINE_TUNED:
            encoder, device = cast(PretrainedEncoder, task.tables[ENCODER]), choose_runtime("auto", None).device
            choices = auto.recipe_for(name, task, encoder, device)  # but a winner is retrained without dev pairs
            self._recipes[name] = {each.key: each.value for each in choices if each.key not in auto.BY_THE_DEV_PAIRS}
            self.of_train = auto.system_for(task, encoder).value
        if self.of_train:
            self.learners.sort(key=lambda each: (each.max_points == math.inf, each.system != self.of_train))
        self._defaults = {
            name: flatten(params.resolve(find_system(name, folder.workspace.root), task, merge(recipe)).settings)
            for name, recipe in self._recipes.items()
        }
        starts = [point for each in folder.learners for point in self._starts(each)]
        self._whole = self._plan(self._space(folder.learners), starts)

    def results(self) -> Schedule:
        """What all commands have tried, as one study of all their learners. It has no time to run anything."""
        return Schedule(self._whole, retry=False, deadline=Deadline(0, self._slots))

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
            schedule = Schedule(plan, retry=is_first, deadline=deadline, keep_weights=True)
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
        return self._tuning.retrains and (fits or bool(self._tuning.folds))

    def _starts(self, learner: Learner) -> list[Point]:
        system = learner.system
        return learner.starts(self._recipes[system], self._defaults[system], len(self._tuning.task.train))

    def _next_starts(self, results: Schedule) -> list[Point]:
        """Each learner's defaults if they fit in, or else lighter settings if it has no result yet."""
        ended = [each.point for each in results.candidates]
        starts: list[Point] = []
        busy = [0.0] * self._slots  # the seconds until each slot is free, as a heap
        for learner in self.learners:
            choices = self._starts(learner)
            if learner in map(learner_of, ended):
                choices = choices[:1]
            deadline = self._deadline([learner], results)
            for point in choices:
                if point in ended or point in self._offered or learner in self._closed:
                    continue
                trials = [job.trial for job in self._whole.tuning_jobs(point)]
                is_only_model = not (starts or results.best_trial)  # which is trained however little time there is
                if is_only_model or deadline.allows(results.costs, trials, results.best_trial, wait=busy[0]):
                    starts.append(point)
                    for trial in trials:
                        heapq.heapreplace(busy, busy[0] + results.costs.seconds(trial))
                    break
        self._offered += starts
        return starts

    def _next_learner(self, results: Schedule) -> Learner | None:
        """Of the best few learners that are not clearly behind the leader, the one that was searched least."""
        scores = {learner: self._tuning.dev_score(best) for learner, best in best_of_each(results.ranking).items()}
        tried = Counter(learner_of(each.point) for each in results.candidates)
        leader = next(iter(scores), None)
        unfinished = [each for each in self.learners if each in scores and tried[each] < each.max_points]
        rivals = sorted(unfinished, key=list(scores).index)
        promising = [each for each in rivals if leader and scores[each].against(scores[leader]).holds(0)]
        # Where the leaders have nothing to search, as an untrained encoder hasn't, the best network gets the time.
        promising = promising[:_MOST_PROMISING] or [each for each in rivals if each.max_points == math.inf][:1]
        # A draw may have half the epochs of the defaults.
        possible = [each for each in promising if each not in self._closed and self._turns(each, results) > 0.5]
        return min(possible, key=lambda each: tried[each], default=None)

    def _start_round(self, starts: list[Point], results: Schedule) -> tuple[Plan, Deadline]:
        """The round that runs these starting points. Its space is one of them, so it draws nothing."""
        space = {"system": {starts[0]["system"]: {key: [value] for key, value in settings_at(starts[0]).items()}}}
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
        plan = self._plan(self._space([learner]), ended, trials=len(ended) + unfinished + int(max(new, 0)))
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
            by_encoder = any(each.embeddings == ENCODER for each in winners)
            closing += scoring_seconds(Size.of(tuning.test), by_encoder=by_encoder)
        if tuning.folds or (retraining and tuning.retrains):
            trainings = 1 + len(task.dev or ()) / len(task.train)
        else:
            trainings = len(calibration_folds(task)) * (1 - 1 / FOLDS)
        return Deadline(self.end - closing, self._slots, reserve=trainings)

    def _space(self, learners: Sequence[Learner]) -> dict[str, Any]:
        return search_space(learners, self._recipes, self._defaults, ranks=self._tuning.task.target.kind == "ranking")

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
            "max_trials": MOST_TRIALS,
        }
        return Plan(workspace, InlineStudy(_STUDY, keys, workspace.root))
