"""What a study has done and what it runs next, worked out from its records. It knows nothing of Ray."""

import logging
import math
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mpsim.pipeline.stats.ranking import Candidate, Ranking
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.trial import Trial
from mpsim.pipeline.workspace.paths import Workspace

from . import space as spaces
from .estimate import CostModel, Deadline
from .manifests import make_manifest
from .plan import Job, Plan
from .space import Point

if TYPE_CHECKING:
    from .search import Search

logger = logging.getLogger(__name__)

_MAX_FAILURES = 3  # a search draws no more once this many trials have failed, and no more than that have records
_ENDED = "ended-v1.txt"


def ended_trials(workspace: Workspace) -> set[str]:
    """The ids of the trials that this workspace's sweeps have recorded, in whichever store."""
    path = workspace.state / _ENDED
    return set(path.read_text("ascii", "replace").split()) if path.exists() else set()


@dataclass(frozen=True)
class Failure:
    """Why a trial has no outcome to record. The next command runs it again."""

    reason: str
    traceback: str = ""


class Schedule:
    """The state of a study: each trial is in `queue`, `running`, `records` or `failures`. Making one writes nothing.

    Args:
        plan: The study.
        retry: Whether to queue again the points that ran out of memory, since there may be more memory now.
        deadline: When a search must end. It holds from the first score on, so that there always is one. The trials
            for which it leaves no time are in none of the four collections.
        keep_weights: Whether to keep the weights of each point's first trial.
        rerank: Changes the order of a new ranking's `scored`.
    """

    def __init__(
        self,
        plan: Plan,
        *,
        retry: bool = True,
        deadline: Deadline | None = None,
        keep_weights: bool = False,
        rerank: Callable[[Ranking], None] = lambda _: None,
    ) -> None:
        self.plan, self.tracker = plan, plan.tracker
        self._retry, self._deadline, self._keep_weights, self._rerank = retry, deadline, keep_weights, rerank
        self.queue: deque[Job] = deque()
        self.running: dict[str, Job] = {}
        self.records: dict[str, Record] = {}
        self.failures: dict[str, Failure] = {}
        self.finals: list[Job] = []
        self.costs = CostModel(plan.sizes, [])  # how long trials take, as corrected by `records`
        self.search: Search | None = None
        self.best_trial: Trial | None = None  # the first trial of the best point so far
        # Called when a trial of a point starts or its first trial ends an epoch, and when all its trials have ended.
        self.on_progress: list[Callable[[Candidate, dict[str, float]], None]] = []
        self.on_end: list[Callable[[Candidate], None]] = []

        # A point of a grid or a search is known here by its first job.
        self._point_jobs: dict[Job, list[Job]] = {}
        self._open: list[Job] = []
        self._candidates: dict[Job, Candidate] = {}
        self._known: set[str] = set()
        self._timed_out = self._warned = False

        self.tracker.check()
        self._ended_before = ended_trials(plan.workspace)
        if plan.study.search:
            from . import search  # late, since only a search needs Optuna

            self.search = search.Search(plan)
            self._add_points(self.search.points)
        elif plan.study.grid:
            self._add_points([point for branch in plan.branches for point in spaces.points(branch)])
        else:
            self.finals = plan.variant_jobs()
            self._enqueue(self.finals)
        self._advance()
        self._ended_before = set()  # once trials run, a store that goes away must not stop them
        self._drop([first for first in self._open if not self._fits(first.point)])

    @property
    def jobs(self) -> list[Job]:
        """The trials that have been decided on, in the study's order."""
        return [job for first in self._point_jobs for job in self._released(first)] + self.finals

    @property
    def candidates(self) -> list[Candidate]:
        """The points whose trials have all ended, in the order in which they were tried."""
        return [self._candidates[first] for first in self._point_jobs if first in self._candidates]

    @property
    def ranking(self) -> Ranking:
        ranking = Ranking(self.candidates, self.plan.objectives if self.plan.space else [])
        self._rerank(ranking)
        return ranking

    @property
    def sampling(self) -> bool:
        """Whether a search may still draw points."""
        hopeless = len(self.failures) >= max(_MAX_FAILURES, len(self.records))
        return self.search is not None and self.search.open and not (hopeless or self._timed_out)

    @property
    def points_left(self) -> float:
        """At most how many points a search will still draw. Infinite while only time limits it."""
        return self.search.points_left if self.search and self.sampling else 0

    @property
    def unplanned(self) -> float:
        """At most how many trials are still to be decided on."""
        study = self.plan.study
        held_back = sum(study.trials_per_point - len(self._released(first)) for first in self._open)
        finals = len(study.seeds) if self._open or self.sampling else 0
        return self.points_left * study.trials_per_point + held_back + finals

    @property
    def time_limit(self) -> float | None:
        """The seconds until the deadline, if there is one."""
        return max(self._deadline.seconds_left(self.costs, self.best_trial), 0) if self._deadline else None

    @property
    def sampling_seconds(self) -> float:
        """What is left of a search's budget of time."""
        return self.search.seconds_left if self.search and self.sampling else math.inf

    @property
    def largest_weights(self) -> int:
        """The size in bytes of the largest model among the trials that may still run."""
        possible = [*self.queue, *(self.plan.extreme_jobs if self.unplanned else [])]
        return max((job.weight_bytes for job in possible), default=0)

    def has_next(self) -> bool:
        """Whether a trial can start now. A search draws a point if it must."""
        while not self.check_time() and not self.queue and self.search and self.sampling:
            point = self.search.ask(self._fits)
            if point is not None:
                self._add_points([point])
            self._advance()
        if not self.queue:
            self._advance()
        return bool(self.queue)

    def check_time(self) -> bool:
        """Whether the deadline has passed. What has not ended by then is dropped, and left for a later command."""
        if self.best_trial and self.time_limit == 0:
            self._timed_out = True
            self._drop(list(self._open))
        return self._timed_out

    def start_next(self, job: Job | None = None) -> Job:
        """Start this job of the queue, or else its first."""
        job = job or self.queue[0]
        self.queue.remove(job)
        self.running[job.id] = job
        self._report_progress(job, {})
        return job

    def requeue(self, job: Job) -> None:
        if self.running.pop(job.id, None):
            self.queue.appendleft(job)

    def record_time(self) -> None:
        if self.search:
            self.search.record_time()

    def should_prune(self, job: Job, epoch: dict[str, float]) -> bool:
        """Note an epoch of a running trial, and say whether to stop the trial there."""
        if self.search is None or job not in self._open:
            return False
        self._report_progress(job, epoch)
        return job.judged and self.search.should_prune(job, epoch) and job.prunable

    def complete(self, job: Job, record: Record) -> None:
        self._store(job, record)
        self.records[job.id] = record
        self.costs.add_record(record)
        if self.search and job.prunable and record.result.outcome == "finished":
            self.search.check_curve(job, record.result.curve)
        self._end(job)

    def fail(self, job: Job, failure: Failure) -> None:
        if not self._timed_out:  # being stopped is no failure
            self.failures[job.id] = failure
            self._end(job)

    def flush(self) -> None:
        """Return once MLflow has every record, and lists under this study those that came from another."""
        self.tracker.flush()
        listed = self.tracker.read_study(self.plan.name)
        for job in self.jobs:
            if job.id in self.records and job.id not in listed:
                self._store(job, self.records[job.id])
        self.tracker.flush()

    def problems(self) -> list[str]:
        """Why the study is not complete, once nothing is left to run."""
        problems = []
        for job in self.jobs:
            if job.id in self.failures:
                problems.append(f"{job.label} ({job.id}) failed: {self.failures[job.id].reason}")
            elif job.trial.final and not self._finished(job):
                result = self.records[job.id].result
                problems.append(f"{job.label} ({job.id}) ended {result.outcome_in_words}: {result.problem}")
        lacks_winner = self.plan.study.seeds and not self.finals
        if self.failures and lacks_winner:
            problems.append("no winner is picked while a configuration fails. If one always does, take it out")
        if not problems and lacks_winner:
            problems.append("no configuration finished, so there is no winner to retrain. Try milder settings")
        return problems

    def manifest(self) -> Manifest:
        return make_manifest(self.plan, self.jobs, self.records)

    def _add_points(self, points: list[Point]) -> None:
        firsts = []
        for point in points:
            first, *others = self.plan.tuning_jobs(point)
            first = replace(first, keeps_weights=self._keep_weights)
            self._point_jobs[first] = [first, *others]
            firsts.append(first)
        self._open += firsts
        self._enqueue([job for first in firsts for job in self._released(first)])
        for first in firsts:
            if self.search and first.judged and first.id in self.records:
                for epoch in self.records[first.id].result.curve:
                    self.search.should_prune(first, epoch)  # restores ASHA's rungs

    def _released(self, first: Job) -> list[Job]:
        """A point's trials that may run. Its other folds and seeds wait until the first has survived pruning."""
        return [first] if first.prunable and not self._finished(first) else self._point_jobs[first]

    def _enqueue(self, jobs: list[Job]) -> None:
        """Queue the trials that have no reusable record, longest first so that no long one runs alone at the end."""
        new = {job.id: job for job in jobs if job.id not in self._known}
        new |= {job.id: job for job in jobs if job.keeps_weights and job.id in new}  # of two that are one trial
        self._known |= new.keys()
        for trial_id, record in self._read(new.keys()).items():
            if self._is_reusable(record, new[trial_id]):
                self.records[trial_id] = record
                self.costs.add_record(record)
        to_run = [job for job in new.values() if job.id not in self.records]
        self.queue += sorted(to_run, key=lambda job: (-self.plan.sizes[job.trial.task].words, -job.weight_bytes))

    def _read(self, ids: Collection[str]) -> dict[str, Record]:
        """Records by id. If MLflow is away, this raises rather than let a trial that ended here run again."""
        records = self.tracker.read(ids, strict=False) if ids else {}
        missing = self._ended_before.intersection(ids) - records.keys()
        return records | self.tracker.read(missing) if missing else records

    def _store(self, job: Job, record: Record) -> None:
        self.tracker.record(record, study=self.plan.name, variant=job.variant)
        with (self.plan.workspace.state / _ENDED).open("a", encoding="ascii") as file:
            file.write(f"{job.id}\n")

    def _end(self, job: Job) -> None:
        self.running.pop(job.id, None)  # one that was dropped may have ended all the same
        self.record_time()
        self._advance()

    def _advance(self) -> None:
        """Release folds, score the points whose trials have all ended, and at the last queue the winner's runs."""
        self._enqueue([job for first in self._open for job in self._released(first)])
        ended = [first for first in self._open if all(map(self._has_ended, self._released(first)))]
        for first in ended:
            self._open.remove(first)
            self._score(first)
        best = self.ranking.best if ended else None
        if best:
            self.best_trial = best.records[0].trial
        # A failed trial might have won, and the test pairs must not see two winners.
        if self.finals or self._open or self.sampling or self.failures or self._timed_out:
            return
        best = self.ranking.best
        if best:
            self.finals = self.plan.winner_jobs(best.point)
            self._enqueue(self.finals)

    def _score(self, first: Job) -> None:
        candidate = self._candidates[first] = self._candidate(first)
        scores = [candidate.score, candidate.second_score][: len(self.plan.objectives)]
        if candidate.score is not None and None in scores and not self._warned:
            self._warned = True
            logger.warning(
                f"{self.plan.where}: some configurations have earlier records without {self.plan.objectives[1]}. They "
                "are ranked, but left out of the Pareto front. To measure them all, rank with another 'tuning_seed'."
            )
        if self.search:
            self.search.tell(candidate.point, scores)
        for listener in self.on_end:
            listener(candidate)

    def _candidate(self, first: Job) -> Candidate:
        trial_ids = [job.id for job in self._released(first)]
        return Candidate.of(first.point, trial_ids, self.records, self.plan.objectives, len(self._point_jobs[first]))

    def _report_progress(self, job: Job, epoch: dict[str, float]) -> None:
        for listener in self.on_progress:
            for first in self._open:
                if first.point is job.point:
                    listener(self._candidate(first), epoch)

    def _fits(self, point: Point) -> bool:
        """Whether the deadline leaves time for a point's trials."""
        if self._deadline is None or not (self.best_trial or self.running):
            return True
        return self._deadline.allows(self.costs, [job.trial for job in self.plan.tuning_jobs(point)], self.best_trial)

    def _drop(self, firsts: list[Job]) -> None:
        """Give up these open points. A later command finds the records that they have."""
        for first in firsts:
            self._open.remove(first)
            for job in self._point_jobs.pop(first):
                self.running.pop(job.id, None)
                if job in self.queue:
                    self.queue.remove(job)

    def _has_ended(self, job: Job) -> bool:
        return job.id in self.records or job.id in self.failures

    def _finished(self, job: Job) -> bool:
        return job.id in self.records and self.records[job.id].result.outcome == "finished"

    def _is_reusable(self, record: Record, job: Job) -> bool:
        """Whether an earlier record spares running the trial."""
        outcome = record.result.outcome
        if outcome == "finished" or job.trial.final:
            return outcome == "finished"
        return {"pruned": job.prunable, "diverged": True, "out_of_memory": not self._retry}[outcome]
