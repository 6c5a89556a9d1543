"""What a study has done and what it runs next, worked out from its records alone. No Ray."""

import logging
import math
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from mpsim.pipeline.stats.ranking import best_first, mean_score, pareto_front
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.trial.record import Record

from . import space as spaces
from .plan import Job, Plan
from .search.draws import Search
from .search.journal import Journal
from .space import Point
from .steering import Steering
from .storage import StudyStorage

logger = logging.getLogger(__name__)

_MAX_FAILURES = 3  # failed trials, with no more recorded than that, end a search's sampling


@dataclass(eq=False)
class Candidate:
    """A point of a grid or a search, with its trials.

    `later_folds`, which are its other folds and seeds, run only if the first survives pruning.
    `score` and `second_score` are means over all of them, in the study's objective and in its second.
    """

    point: Point
    jobs: list[Job]
    later_folds: list[Job]
    score: float | None = None
    second_score: float | None = None
    ended: bool = False


@dataclass(frozen=True)
class Failure:
    """Why a trial has no outcome to record. The next command runs it again."""

    reason: str
    traceback: str = ""


class Schedule:
    """The state of a study: each trial is in `queue`, `running`, `records` or `failures`. Making one writes nothing.

    With `retry`, points that ran out of memory are queued again, since there may be more memory now.
    Once a `steering` has ended the search, the trials that were queued or running are in none of them.
    """

    def __init__(self, plan: Plan, *, retry: bool = True, steering: Steering | None = None) -> None:
        self.plan, self._retry, self._steering = plan, retry, steering
        self.storage = StudyStorage(plan.workspace, plan.name)
        self.queue: deque[Job] = deque()
        self.running: dict[str, Job] = {}
        self.records: dict[str, Record] = {}
        self.failures: dict[str, Failure] = {}
        self.candidates: list[Candidate] = []
        self.finals: list[Job] = []
        self.search: Search | None = None
        # Told of a point when one of its trials starts, with each epoch of its first, and when it has ended.
        self.on_change: Callable[[Candidate, dict[str, float] | None], None] = lambda candidate, epoch: None
        self._known: set[str] = set()
        self._read: Callable[[Collection[str]], dict[str, Record]] = self.storage.find_strictly
        self._unscored: list[Candidate] = []
        self._over = self._out_of_points = self._warned = False

        if plan.study.search:
            self.search = Search(plan, Journal(plan, self.storage.tracker))
            self.search.postponed = self._unfinished(self.search.points) if steering else []
            self._add_points([point for point in self.search.points if point not in self.search.postponed])
        elif plan.study.grid:
            self._add_points([point for branch in plan.branches for point in spaces.points(branch)])
        else:
            self.finals = plan.variant_jobs()
            self._enqueue(self.finals)
        self._advance()
        self._read = self.storage.find
        self._tell_steering()

    @property
    def jobs(self) -> list[Job]:
        jobs = [job for candidate in self.candidates for job in candidate.jobs] + self.finals
        return list(filter(self._ended, jobs)) if self._over else jobs

    @property
    def ranking(self) -> list[Candidate]:
        """The points that finished on every fold, best first. Of equals, the earlier wins."""
        return best_first(self.candidates, lambda one: one.score, self.plan.objective) if self.candidates else []

    @property
    def front(self) -> list[Candidate]:
        """The ranked points that no other beats in both objectives, best first. Empty without a second objective."""
        objectives = self.plan.objectives if self.plan.study.second_objective else None
        return pareto_front(self.ranking, lambda one: (one.score, one.second_score), objectives) if objectives else []

    @property
    def sampling(self) -> bool:
        hopeless = len(self.failures) >= max(_MAX_FAILURES, len(self.records))
        if self.search is None or hopeless or self._over or self._out_of_points:
            return False
        return self.search.open or bool(self.search.postponed)

    @property
    def unplanned(self) -> float:
        """At most how many trials are still to be decided on. Infinite while only time limits a search."""
        if self._over:
            return 0
        study, search = self.plan.study, self.search
        points = search.points_left + len(search.postponed) if search and self.sampling else 0
        later_folds = sum(len(candidate.later_folds) for candidate in self._unscored)
        finals = len(study.seeds) if self._unscored or self.sampling else 0
        return points * study.trials_per_point + later_folds + finals

    @property
    def time_limit(self) -> float | None:
        """The seconds within which a steering will end the search."""
        return max(self._steering.seconds_left, 0) if self._steering else None

    @property
    def sampling_seconds(self) -> float:
        if self.time_limit is not None:
            return self.time_limit
        return self.search.seconds_left if self.search and self.sampling else math.inf

    @property
    def largest_weights(self) -> int:
        """In bytes, of all the trials that may still run."""
        possible = [*self.queue, *(self.plan.extreme_jobs if self.unplanned else [])]
        return max((job.weight_bytes for job in possible), default=0)

    def has_next(self) -> bool:
        """Whether a trial can start now. A search draws a point if it must."""
        while not self.check_time() and not self.queue and self.search and self.sampling:
            if (point := self._ask(self.search)) is None:
                self._out_of_points = not self.running  # a result that is yet to come may change the steering's mind
                break
            self._add_points([point])
            self._advance()
            self._tell_steering()  # the point's trials may all have records
        if not self.queue:
            self._advance()
        return bool(self.queue)

    def check_time(self) -> bool:
        """Whether the steering has ended the search. What had not ended is then left for a later command."""
        if not self._over and self._steering is not None and self._steering.is_over(self):
            self._over = True
            self.queue.clear()
            self.running.clear()
        return self._over

    def start_next(self, job: Job | None = None) -> Job:
        """Start this job of the queue, or else its first."""
        self.queue.remove(job := job or self.queue[0])
        self.running[job.id] = job
        self._changed(job)
        return job

    def requeue(self, job: Job) -> None:
        if not self._over:
            self.queue.appendleft(self.running.pop(job.id))

    def record_time(self) -> None:
        if self.search:
            self.search.record_time()

    def should_prune(self, job: Job, epoch: dict[str, float]) -> bool:
        """Note an epoch of a running trial, and say whether to stop the trial there."""
        if self.search is None or self._over:
            return False
        self._changed(job, epoch)
        return job.judged and self.search.should_prune(job, epoch) and job.prunable

    def complete(self, job: Job, record: Record) -> None:
        self.storage.add(job, record)
        self.records[job.id] = record
        if self.search and job.prunable and record.result.outcome == "finished":
            self.search.check_curve(job, record.result.curve)
        self._end(job)

    def fail(self, job: Job, failure: Failure) -> None:
        if not self._over:  # being stopped is no failure
            self.failures[job.id] = failure
            self._end(job)

    def problems(self) -> list[str]:
        """Why the study is not complete, once nothing is left to run."""
        problems = []
        for job in self.jobs:
            if job.id in self.failures:
                problems.append(f"{job.label} ({job.id}) failed: {self.failures[job.id].reason}")
            elif job.trial.final and (result := self.records[job.id].result).outcome != "finished":
                problems.append(f"{job.label} ({job.id}) ended {result.outcome_in_words}: {result.problem}")
        lacks_winner = self.plan.study.seeds and not self.finals and not self._over
        if self.failures and lacks_winner:
            problems.append("no winner is picked while a point fails. If one always does, take it out of the space")
        if not problems and lacks_winner:
            problems.append("no point finished, so there is no winner to retrain. Try milder settings")
        return problems

    def manifest(self) -> Manifest:
        return self.plan.manifest(self.jobs, self.records)

    def _ask(self, search: Search) -> Point | None:
        if (steering := self._steering) is None:
            return search.ask()
        return search.ask_within(partial(steering.focus, self), partial(steering.admits, self))

    def _unfinished(self, points: list[Point]) -> list[Point]:
        """Those of the points that have a trial to run."""
        trials = [self.plan.tuning_jobs(point) for point in points]
        found = self._read([job.id for jobs in trials for job in jobs])

        def is_done(jobs: list[Job]) -> bool:
            first = found.get(jobs[0].id)
            needed = jobs[:1] if first and jobs[0].prunable and first.result.outcome != "finished" else jobs
            return all(job.id in found and self._is_reusable(found[job.id], job) for job in needed)

        return [point for point, jobs in zip(points, trials, strict=True) if not is_done(jobs)]

    def _end(self, job: Job) -> None:
        self.running.pop(job.id, None)  # one that was dropped may have ended all the same
        self.record_time()
        self._advance()
        self._tell_steering()

    def _tell_steering(self) -> None:
        if self._steering:
            self._steering.on_results(self)

    def _add_points(self, points: list[Point]) -> None:
        added = []
        for point in points:
            jobs = self.plan.tuning_jobs(point)
            jobs[0] = replace(jobs[0], keeps_weights=self._steering is not None)
            at_once = 1 if jobs[0].prunable else len(jobs)
            added.append(Candidate(point, jobs[:at_once], jobs[at_once:]))
        self.candidates += added
        self._unscored += added
        self._enqueue([job for candidate in added for job in candidate.jobs])
        for candidate in added:
            if self.search and (first := candidate.jobs[0]).judged and first.id in self.records:
                for epoch in self.records[first.id].result.curve:
                    self.search.should_prune(first, epoch)  # ASHA's rungs, as they were

    def _enqueue(self, jobs: list[Job]) -> None:
        """Queue the trials that have no reusable record, longest first so that no long one runs alone at the end."""
        new = {job.id: job for job in jobs if job.id not in self._known}
        new |= {job.id: job for job in jobs if job.keeps_weights and job.id in new}  # of two that are one trial
        self._known |= new.keys()
        found = self._read(new.keys())
        self.records |= {id_: record for id_, record in found.items() if self._is_reusable(record, new[id_])}
        open_jobs = [job for job in new.values() if job.id not in self.records and not self._over]
        self.queue += sorted(open_jobs, key=lambda job: (-self.plan.words[job.trial.task], -job.weight_bytes))

    def _advance(self) -> None:
        """Release folds, score the points whose trials have all ended, and at the last queue the winner's runs."""
        survivors = [c for c in self._unscored if c.later_folds and self._finished(c.jobs[0])]
        self._enqueue([job for candidate in survivors for job in candidate.later_folds])
        for candidate in survivors:
            candidate.jobs, candidate.later_folds = candidate.jobs + candidate.later_folds, []
        for candidate in list(self._unscored):
            if all(map(self._ended, candidate.jobs)):
                self._unscored.remove(candidate)
                self._score(candidate)
        # A failed trial might have won, and the test pairs must not see two winners.
        undecided = self._unscored or self.sampling or self.failures or self._over
        if not (self.finals or undecided) and (ranking := self.ranking):
            self.finals = self.plan.winner_jobs(ranking[0].point)
            self._enqueue(self.finals)

    def _score(self, candidate: Candidate) -> None:
        results = [self.records[job.id].result for job in candidate.jobs if self._finished(job)]
        # None also if a fold of one class has no ROC curve.
        values = ([result.value(name) for result in results] for name in self.plan.objectives)
        scores = [mean_score(each, planned=len(candidate.jobs)) for each in values]
        candidate.score, candidate.second_score, *_ = *scores, None
        candidate.ended = True
        if candidate.score is not None and None in scores and not self._warned:
            self._warned = True
            logger.warning(
                f"{self.plan.where}: some points have earlier records without {self.plan.objectives[1]}. They are "
                "ranked, but left out of the Pareto front. To measure them all, rank with another 'tuning_seed'."
            )
        if self.search:
            self.search.tell(candidate.point, scores)
        self.on_change(candidate, None)

    def _changed(self, job: Job, epoch: dict[str, float] | None = None) -> None:
        for candidate in self._unscored:
            if candidate.point is job.point and (epoch is None or job is candidate.jobs[0]):
                self.on_change(candidate, epoch)

    def _ended(self, job: Job) -> bool:
        return job.id in self.records or job.id in self.failures

    def _finished(self, job: Job) -> bool:
        return job.id in self.records and self.records[job.id].result.outcome == "finished"

    def _is_reusable(self, record: Record, job: Job) -> bool:
        """Whether an earlier record spares running the trial."""
        outcome = record.result.outcome
        if outcome == "finished" or job.trial.final:
            return outcome == "finished"
        return {"pruned": job.prunable, "diverged": True, "out_of_memory": not self._retry}[outcome]
