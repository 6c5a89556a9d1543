"""What a study has done and what it runs next, worked out from its records alone. No Ray."""

import math
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass

from mpsim.pipeline.stats.ranking import best_first, mean_score
from mpsim.pipeline.trial.manifest import Manifest, results_digest
from mpsim.pipeline.trial.record import Record

from . import space as spaces
from .plan import Job, Plan
from .search import Search
from .space import Point
from .steering import Steering
from .storage import Journal, StudyStorage

_MAX_FAILURES = 3  # failed trials, with no more recorded than that, end a search's sampling


@dataclass(eq=False)
class Candidate:
    """A point of a grid or a search, with its trials. `later_folds` run only if the first survives pruning."""

    point: Point
    jobs: list[Job]
    later_folds: list[Job]
    score: float | None = None


@dataclass(frozen=True)
class Failure:
    """Why a trial has no outcome to record. The next command runs it again."""

    reason: str
    traceback: str = ""


class Schedule:
    """The state of a study: each trial is in `queue`, `running`, `records` or `failures`. Making one writes nothing.

    With `retry`, points that ran out of memory are queued again, since there may be more memory now.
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
        self._known: set[str] = set()
        self._read: Callable[[Collection[str]], dict[str, Record]] = self.storage.find_strictly
        self._unscored: list[Candidate] = []

        if plan.study.search:
            self.search = Search(plan, Journal(plan, self.storage.tracker))
            self._add_points(self.search.points)
        elif plan.study.grid:
            self._add_points(list(spaces.points(plan.space)))
        else:
            self.finals = plan.variant_jobs()
            self._enqueue(self.finals)
        self._advance()
        self._read = self.storage.find

    @property
    def jobs(self) -> list[Job]:
        return [job for candidate in self.candidates for job in candidate.jobs] + self.finals

    @property
    def ranking(self) -> list[Candidate]:
        """The points that finished on every fold, best first. Of equals, the earlier wins."""
        return best_first(self.candidates, lambda one: one.score, self.plan.objective) if self.candidates else []

    @property
    def sampling(self) -> bool:
        hopeless = len(self.failures) >= max(_MAX_FAILURES, len(self.records))
        return self.search is not None and self.search.open and not hopeless

    @property
    def unplanned(self) -> float:
        """At most how many trials are still to be decided on. Infinite while only time limits a search."""
        study = self.plan.study
        undrawn = self.search.points_left * (study.folds or 1) if self.search and self.sampling else 0
        later_folds = sum(len(candidate.later_folds) for candidate in self._unscored)
        return undrawn + later_folds + (len(study.seeds) if self._unscored or self.sampling else 0)

    @property
    def sampling_seconds(self) -> float:
        return self.search.seconds_left if self.search and self.sampling else math.inf

    @property
    def largest_weights(self) -> int:
        """In bytes, of all the trials that may still run."""
        possible = [*self.queue, *(self.plan.extreme_jobs if self.unplanned else [])]
        return max((job.weight_bytes for job in possible), default=0)

    def has_next(self) -> bool:
        """Whether a trial can start now. A search draws a point if it must."""
        while not self.queue and self.search and self.sampling:
            if (point := self.search.ask()) is not None:
                self._add_points([point])
            self._advance()
        if not self.queue:
            self._advance()
        return bool(self.queue)

    def check_time(self) -> bool:
        """Whether the steering has ended the search. What had not ended is then left for a later command."""
        return self._steering is not None and self._steering.is_over(self)

    def start_next(self) -> Job:
        job = self.queue.popleft()
        self.running[job.id] = job
        return job

    def requeue(self, job: Job) -> None:
        self.queue.appendleft(self.running.pop(job.id))

    def record_time(self) -> None:
        if self.search:
            self.search.record_time()

    def should_prune(self, job: Job, epoch: dict[str, float]) -> bool:
        return self.search is not None and job.prunable and self.search.should_prune(job.point, epoch)

    def complete(self, job: Job, record: Record) -> None:
        self.storage.add(job, record)
        self.records[job.id] = record
        if self.search and job.prunable and record.result.outcome == "finished":
            self.search.check_curve(record.result.curve)
        self._end(job)

    def fail(self, job: Job, failure: Failure) -> None:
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
        if self.failures and self.plan.study.seeds and not self.finals:
            problems.append("no winner is picked while a point fails. If one always does, take it out of the space")
        if not problems and self.plan.study.seeds and not self.finals:
            problems.append("no point finished, so there is no winner to retrain. Try milder settings")
        return problems

    def manifest(self) -> Manifest:
        """The study's manifest. Its bytes depend on neither the order in which trials ended nor how long they took."""
        plan, jobs = self.plan, self.jobs
        return Manifest(
            study=plan.name,
            description=plan.study.description,
            kind=plan.study.kind,
            baseline=plan.study.baseline,
            paper=plan.study.paper,
            objective=plan.objective if plan.space else None,
            folds=plan.study.folds,
            space=plan.space,
            entries=[job.entry for job in jobs],
            results=results_digest(self.records),
        )

    def _end(self, job: Job) -> None:
        del self.running[job.id]
        self.record_time()
        self._advance()

    def _add_points(self, points: list[Point]) -> None:
        added = []
        for point in points:
            jobs = self.plan.tuning_jobs(point)
            at_once = 1 if jobs[0].prunable else len(jobs)
            added.append(Candidate(point, jobs[:at_once], jobs[at_once:]))
        self.candidates += added
        self._unscored += added
        self._enqueue([job for candidate in added for job in candidate.jobs])
        for candidate in added:
            if record := self.records.get(candidate.jobs[0].id):
                for epoch in record.result.curve:
                    self.should_prune(candidate.jobs[0], epoch)  # ASHA's rungs, as they were

    def _enqueue(self, jobs: list[Job]) -> None:
        """Queue the trials that have no reusable record, longest first so that no long one runs alone at the end."""
        new = {job.id: job for job in sorted(jobs, key=lambda job: job.keeps_weights) if job.id not in self._known}
        self._known |= new.keys()
        found = self._read(new.keys())
        self.records |= {id_: record for id_, record in found.items() if self._is_reusable(record, new[id_])}
        open_jobs = [job for job in new.values() if job.id not in self.records]
        self.queue += sorted(open_jobs, key=lambda job: (-self.plan.words[job.trial.task], -job.weight_bytes))

    def _advance(self) -> None:
        """Release folds, score the points whose trials have all ended, and at the last queue the winner's runs."""
        survivors = [c for c in self._unscored if c.later_folds and self._finished(c.jobs[0])]
        self._enqueue([job for candidate in survivors for job in candidate.later_folds])
        for candidate in survivors:
            candidate.jobs, candidate.later_folds = candidate.jobs + candidate.later_folds, []
        for candidate in list(self._unscored):
            if all(job.id in self.records or job.id in self.failures for job in candidate.jobs):
                self._unscored.remove(candidate)
                self._score(candidate)
        # A failed trial might have won, and the test pairs must not see two winners.
        if not (self.finals or self._unscored or self.sampling or self.failures) and (ranking := self.ranking):
            self.finals = self.plan.winner_jobs(ranking[0].point)
            self._enqueue(self.finals)

    def _score(self, candidate: Candidate) -> None:
        if all(map(self._finished, candidate.jobs)):
            scores = [self.records[job.id].result.metrics["dev"].get(self.plan.objective) for job in candidate.jobs]
            candidate.score = mean_score(scores)  # None if a fold of one class has no ROC curve
        if self.search:
            self.search.tell(candidate.point, candidate.score)

    def _finished(self, job: Job) -> bool:
        return job.id in self.records and self.records[job.id].result.outcome == "finished"

    def _is_reusable(self, record: Record, job: Job) -> bool:
        """Whether an earlier record spares running the trial."""
        outcome = record.result.outcome
        if outcome == "finished" or job.trial.final:
            return outcome == "finished"
        return {"pruned": job.prunable, "diverged": True, "out_of_memory": not self._retry}[outcome]
