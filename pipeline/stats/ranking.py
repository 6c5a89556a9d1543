"""Score the hyperparameters that a grid or a search has tried, and rank them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self, TypeVar

from mpsim.model.tasks.metrics import metric_named
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.trial.manifest import Entry, Manifest
from mpsim.pipeline.trial.record import Record

ItemT = TypeVar("ItemT")

# What a second objective may be besides a metric, each with its direction.
COSTS = {"scored_pairs_per_second": 1, "model_bytes": -1, "train_seconds": -1}
TIMES = COSTS.keys() - {"model_bytes"}  # those that depend on the machine


@dataclass(frozen=True, eq=False)
class Candidate:
    """One choice of hyperparameters, with its trials: one for each fold and seed.

    `point` is the choice as the study gives it. `records` are those that the trials have so far. `score` and
    `second_score` are means in the study's objectives, and None unless every trial has finished and has that value.
    """

    point: dict[str, Any]
    trial_ids: list[str]
    records: list[Record]
    score: float | None
    second_score: float | None

    @classmethod
    def of(
        cls,
        point: dict[str, Any],
        trial_ids: list[str],
        records: Mapping[str, Record],
        objectives: Sequence[str],
        planned: int,
    ) -> Self:
        """Score a point that takes `planned` trials, from `records` by trial id."""
        own = [records[trial_id] for trial_id in trial_ids if trial_id in records]
        finished = [record.result for record in own if record.result.outcome == "finished"]
        scores = [mean_score([result.value(name) for result in finished], planned) for name in objectives]
        return cls(point, trial_ids, own, scores[0], scores[1] if len(scores) > 1 else None)

    @property
    def id(self) -> str:
        """The id of its first trial."""
        return self.trial_ids[0]

    @property
    def seconds(self) -> float:
        """The mean time of one of its trials."""
        return fmean([record.result.seconds for record in self.records] or [0.0])

    @property
    def pruned(self) -> bool:
        return {record.result.outcome for record in self.records} - {"finished"} == {"pruned"}

    def hyperparameters(self, manifest: Manifest) -> dict[str, Any]:
        """Its point with a value for each key of the space, also where a starting point names none."""
        settings = flatten(self.records[0].trial.settings) if self.records else {}
        return manifest.filled(self.point, settings)

    def curve(self, objective: str) -> dict[int, float]:
        """The objective after each epoch of its first trial, which is the one that pruning judges."""
        epochs = self.records[0].result.curve if self.records else []
        return {int(epoch["epoch"]): epoch[f"dev_{objective}"] for epoch in epochs if f"dev_{objective}" in epoch}


class Ranking:
    """Candidates in the order of the first of their `objectives`.

    `scored` has those with a score, best first; of equals, the earlier wins. `candidates` has them all: pruned ones
    follow by the epochs that they reached, and failed ones come last.
    """

    def __init__(self, candidates: Sequence[Candidate], objectives: Sequence[str]) -> None:
        self.objectives, self.objective = objectives, objectives[0] if objectives else ""
        self.scored = best_first(candidates, lambda one: one.score, self.objective)
        unscored = [one for one in candidates if one.score is None]
        self.candidates = self.scored + sorted(unscored, key=self._progress, reverse=True)

    @property
    def best(self) -> Candidate | None:
        return self.scored[0] if self.scored else None

    @property
    def front(self) -> list[Candidate]:
        """The Pareto front of the two objectives, best first. It is empty without a second objective."""
        if len(self.objectives) < 2:
            return []
        return pareto_front(self.scored, lambda one: (one.score, one.second_score), self.objectives)

    def _progress(self, candidate: Candidate) -> tuple[int, float]:
        scores = list(candidate.curve(self.objective).values()) if candidate.pruned else []
        return len(scores), direction(self.objective) * scores[-1] if scores else 0.0


def recorded_candidates(
    manifest: Manifest, records: Mapping[str, Record], system: str | None = None
) -> list[Candidate]:
    """The candidates of a grid or a search, in the order in which they were tried. A `system` keeps only its own."""
    groups: dict[str, list[Entry]] = defaultdict(list)
    for entry in manifest.entries:
        if not entry.final and system in (None, entry.system):
            groups[value_digest(entry.point)].append(entry)
    candidates = []
    for entries in groups.values():
        trial_ids = [entry.trial_id for entry in entries]
        planned = max(len(entries), manifest.trials_per_point)
        candidates.append(Candidate.of(entries[0].point, trial_ids, records, manifest.objectives, planned))
    return candidates


def direction(metric: str) -> int:
    """1 if higher is better in this metric or cost, and -1 if lower is."""
    return COSTS.get(metric) or (-1 if metric_named(metric).lower_is_better else 1)


def mean_score(folds: Sequence[float | None], planned: int = 1) -> float | None:
    """The mean over folds, or None if any fold lacks a score, or they are fewer than `planned`."""
    scores = [score for score in folds if score is not None]
    return fmean(scores) if len(scores) == len(folds) >= planned else None


def best_first(items: Iterable[ItemT], score: Callable[[ItemT], float | None], metric: str) -> list[ItemT]:
    """The items that have a score, best first. Of equals, the earlier wins."""
    scored = [item for item in items if score(item) is not None]
    return sorted(scored, key=lambda item: -direction(metric) * (score(item) or 0.0))


def pareto_front(
    items: Iterable[ItemT], scores: Callable[[ItemT], tuple[float | None, float | None]], objectives: Sequence[str]
) -> list[ItemT]:
    """The items that no other betters in one objective and at least equals in the other, best first in the first.

    An item that lacks either score is left out.
    """
    signs = [direction(objective) for objective in objectives]
    scored = ((item, *scores(item)) for item in items)
    signed = [((signs[0] * a, signs[1] * b), item) for item, a, b in scored if a is not None and b is not None]
    front: list[tuple[tuple[float, float], ItemT]] = []
    for pair, item in sorted(signed, key=lambda each: each[0], reverse=True):
        if not front or pair[1] > front[-1][0][1] or pair == front[-1][0]:
            front.append((pair, item))
    return [item for _, item in front]
