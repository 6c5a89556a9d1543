"""How the points of a search compare on the held-out pairs, with intervals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.calibration import threshold_of
from mpsim.model.tasks.kinds import Judge, kind_of
from mpsim.model.tasks.metrics import mean_over_tracks
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.stats.inference import Estimate
from mpsim.pipeline.stats.resampling import jackknife_interval, leave_groups_out
from mpsim.pipeline.sweep.schedule import Candidate, Schedule
from mpsim.pipeline.trained.baseline import fit_baseline
from mpsim.pipeline.trial.record import Record

from .contenders import Contender, contender_of

_Scored = tuple[Fold | None, NDArray[np.float64], float]  # a fold, a model's scores of it, and its threshold


@dataclass(frozen=True, eq=False)
class DevScore:
    """A model's mean `metrics` on the held-out pairs, its `score` in the objective, and that score's jackknife."""

    metrics: dict[str, float]
    score: float
    left_out: NDArray[np.float64]

    @classmethod
    def of(cls, task: Task, scored: Sequence[_Scored], objective: str) -> Self:
        def judge(fold: Fold | None, scores: NDArray[np.float64], threshold: float) -> tuple[Judge, int]:
            pairs = held_out(task, fold)
            return kind_of(task.target).judge(scores, pairs.gold, threshold, pairs.groups)

        folds = [judge(*each) for each in scored]
        metrics = mean_over_tracks([judge(np.arange(pairs)) for judge, pairs in folds])
        return cls(metrics, metrics[objective], leave_groups_out(folds, objective))

    def against(self, other: "DevScore") -> Estimate:
        return jackknife_interval(self.score - other.score, self.left_out - other.left_out)


@dataclass(frozen=True, eq=False)
class RankedPoint:
    """A point whose trials have all finished."""

    candidate: Candidate
    records: list[Record]
    dev: DevScore

    @classmethod
    def of(cls, candidate: Candidate, schedule: Schedule) -> Self:
        plan, records = schedule.plan, [schedule.records[job.id] for job in candidate.jobs]
        scored = [
            (each.trial.fold, np.array(each.result.predictions["dev"]), threshold_of(each.result.calibration))
            for each in records
        ]
        return cls(candidate, records, DevScore.of(plan.task, scored, plan.objective))

    @property
    def id(self) -> str:
        return self.candidate.jobs[0].id

    @property
    def contender(self) -> Contender:
        return contender_of(self.candidate.point)

    @property
    def seconds(self) -> float:
        """The time of one of its trainings."""
        return fmean(record.result.seconds for record in self.records)


class Ranking:
    """The `best` point of each contender, the leader first, and how many points of each were `scored`."""

    def __init__(self) -> None:
        self.best: list[RankedPoint] = []
        self.scored: Counter[Contender] = Counter()

    def update(self, schedule: Schedule) -> None:
        best: dict[Contender, Candidate] = {}
        for candidate in (ranked := schedule.ranking):
            best.setdefault(contender_of(candidate.point), candidate)
        known = {each.candidate: each for each in self.best}
        self.best = [known.get(candidate) or RankedPoint.of(candidate, schedule) for candidate in best.values()]
        self.scored = Counter(contender_of(candidate.point) for candidate in ranked)

    def baseline(self, task: Task, objective: str) -> DevScore:
        scored = []
        for record in self.best[0].records:
            model = fit_baseline(task.target, task.split(fold := record.trial.fold)[0])
            scored.append((fold, model.score(held_out(task, fold), {}), threshold_of(model.calibration)))
        return DevScore.of(task, scored, objective)


def held_out(task: Task, fold: Fold | None) -> Pairs[Sentence]:
    pairs = task.split(fold)[1]
    assert pairs is not None  # a search has dev pairs or folds
    return pairs
