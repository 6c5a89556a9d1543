"""The points that a grid or a search tried on one task, best first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from mpsim.model.tasks.metrics import LOWER_IS_BETTER
from mpsim.pipeline.core.files import value_digest

from .exports import Run, Study, records_of
from .scores import absence, headline_of


@dataclass(frozen=True, eq=False)
class Candidate:
    """One point with its folds and seeds. It has a `score` only if all of them finished."""

    runs: list[Run]
    score: float | None

    @property
    def point(self) -> dict[str, Any]:
        return self.runs[0].entry.point

    @cached_property
    def curve(self) -> list[dict[str, float]]:
        return mean_curve(self.runs)

    @property
    def seconds(self) -> float:
        return fmean([record.result.seconds for record in records_of(self.runs)] or [0.0])

    @property
    def fate(self) -> str:
        """What became of a point without a score."""
        return absence(self.runs)

    @property
    def pruned(self) -> bool:
        return self.fate == "pruned"


@dataclass(frozen=True)
class Ranking:
    """`finals` are the runs that trained the winner again. Only they have test scores."""

    task: str
    objective: str
    candidates: list[Candidate]
    finals: list[Run]

    @property
    def sign(self) -> int:
        """Times a score, higher is better."""
        return -1 if self.objective in LOWER_IS_BETTER else 1

    @property
    def curve_key(self) -> str:
        return f"dev_{self.objective}"

    @cached_property
    def scores(self) -> dict[Candidate, float]:
        return {candidate: candidate.score for candidate in self.candidates if candidate.score is not None}

    @cached_property
    def winner(self) -> Candidate | None:
        """The point that the sweep chose, which is the best one unless runs have gone missing since."""
        if self.finals:
            return next((one for one in self.candidates if _key(one.runs[0]) == _key(self.finals[0])), None)
        return next(iter(self.scores), None)

    @property
    def runs(self) -> list[Run]:
        return [run for candidate in self.candidates for run in candidate.runs]


def rank(study: Study, task: str) -> Ranking:
    runs = study.select(task)
    objective = study.manifest.objective or headline_of(runs) or "score"
    points = defaultdict(list)
    for run in runs:
        if not run.entry.final:
            points[_key(run)].append(run)
    candidates = [Candidate(tried, _score(tried, objective, study.manifest.folds)) for tried in points.values()]
    ranking = Ranking(task, objective, candidates, [run for run in runs if run.entry.final])

    def merit(candidate: Candidate) -> tuple[int, int, float]:
        if candidate.score is not None:
            return 1, 0, ranking.sign * candidate.score
        reached = candidate.curve if candidate.pruned else []
        return 0, len(reached), ranking.sign * (reached[-1].get(ranking.curve_key, 0.0) if reached else 0.0)

    candidates.sort(key=merit, reverse=True)  # stable: of two equals, the one tried first leads
    return ranking


def mean_curve(runs: Sequence[Run]) -> list[dict[str, float]]:
    """The mean of the recorded curves, over the epochs that all of them reached."""
    curves = [record.result.curve for record in records_of(runs)]
    return [
        {"epoch": epoch}
        | {key: fmean(point[key] for point in points) for key in points[0] if all(key in point for point in points)}
        for epoch, points in enumerate(zip(*curves, strict=False), 1)
    ]


def _score(runs: list[Run], objective: str, folds: int | None) -> float | None:
    scores = [metrics[objective] for run in runs if objective in (metrics := run.metrics("dev"))]
    return fmean(scores) if len(scores) == len(runs) >= (folds or 1) else None


def _key(run: Run) -> str:
    return value_digest(run.entry.point)
