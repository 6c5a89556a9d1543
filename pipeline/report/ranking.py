"""The points that a grid or a search tried on one task, best first."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.stats.ranking import best_first, direction, mean_score, pareto_front
from mpsim.pipeline.trial.manifest import CHANGE

from .results import ReportedStudy
from .trials import Trials, mean_curve


@dataclass(frozen=True, eq=False)
class RankedPoint:
    """A point of a grid or a search with its folds and seeds. It has a `score` only if all of them finished.

    `point` has a value for each key of its space, also where a starting point names none.
    """

    id: str
    point: dict[str, Any]
    trials: Trials
    score: float | None
    second_score: float | None

    @cached_property
    def curve(self) -> list[dict[str, float]]:
        return mean_curve(self.trials.records)

    @property
    def seconds(self) -> float:
        return fmean([record.result.seconds for record in self.trials.records] or [0.0])

    @property
    def pruned(self) -> bool:
        return {record.result.outcome for record in self.trials.records} - {"finished"} == {"pruned"}


class Ranking:
    """The points that a grid or a search tried on one task.

    `candidates` has them best first, and `trials` their trials. `finals` trained the winner again, for test scores.
    With a `system`, it has just that one's points, of a study that spans several.
    """

    def __init__(self, study: ReportedStudy, task: str, system: str | None = None) -> None:
        self._study, self.manifest = study, study.manifest
        self.task, self.system, self.title = task, system, study.title_of(task)
        self.space = self.manifest.space_of(system) if system else self.manifest.space
        self.objective = self.manifest.objective or study.tasks[task].headline
        self.curve_key = f"dev_{self.objective}"
        trials = study.tasks[task].where(system=system) if system else study.tasks[task]
        tuning, self.finals = (trials.where(final=final) for final in (False, True))
        tried = [self._candidate(*point) for point in tuning.by("point_id").items()]
        ranked = best_first(tried, lambda one: one.score, self.objective)
        self.scores = {one: one.score for one in ranked if one.score is not None}
        self.candidates = ranked + sorted((one for one in tried if one.score is None), key=self._progress, reverse=True)
        self.trials = tuning.where(point_id=[one.id for one in self.candidates])
        # The point that the sweep chose is the best one, unless trials have gone missing since.
        chosen = [one for one in tried if one.id in self.finals.values("point_id")] if self.finals else ranked
        self.winner = next(iter(chosen), None)

    @property
    def listed_changes(self) -> list[dict[str, Any]]:
        """The settings that each point changes, if the study is a grid that lists its points."""
        listed = self.manifest.space.get(CHANGE)
        return listed if isinstance(listed, list) else []

    @cached_property
    def by_system(self) -> list["Ranking"]:
        """The ranking of each system, that with the best point first. Empty unless the study spans systems."""
        systems = self.trials.values("system") if self.manifest.branches and not self.system else []
        return [Ranking(self._study, self.task, system) for system in systems]

    @cached_property
    def front(self) -> list[RankedPoint]:
        """The points that no other beats in both objectives, best first. Empty without a second objective."""
        if (second := self.manifest.second_objective) is None:
            return []
        return pareto_front(self.scores, lambda one: (one.score, one.second_score), [self.objective, second])

    def _candidate(self, point_id: str, trials: Trials) -> RankedPoint:
        planned, second = max(len(trials), self.manifest.trials_per_point), self.manifest.second_objective
        score = mean_score(trials.scores("dev", self.objective), planned)
        values = [record.result.value(second) for record in trials.finished.records] if second else []
        settings = flatten(trials.records[0].trial.settings) if trials.records else {}
        point = self.manifest.filled(trials.frame.point.iloc[0], settings)
        return RankedPoint(point_id, point, trials, score, mean_score(values, planned))

    def _progress(self, candidate: RankedPoint) -> tuple[int, float]:
        """A pruned point ranks by the epochs that it reached, and then by its last score. Failed ones come last."""
        reached = candidate.curve if candidate.pruned else []
        return len(reached), direction(self.objective) * (reached[-1].get(self.curve_key, 0.0) if reached else 0.0)
