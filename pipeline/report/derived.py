"""The statistics that take gold labels to compute. They are exported, since the labels themselves never are."""

from collections.abc import Mapping
from statistics import fmean
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from mpsim.model.tasks.calibration import threshold_of
from mpsim.model.tasks.kinds import Floats, kind_of
from mpsim.model.tasks.metrics import mean_over_tracks
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import Strict, Versioned
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.stats.noise import FEWEST_SEEDS, PairVariance, pair_variance

from .trials import Trials

if TYPE_CHECKING:
    from .results import ReportData

NOT_DERIVED = "not derived"


class Derivation(Strict):
    """Statistics that were computed from some trials and the gold labels.

    `results` digests the trials' metrics, which change if a trial is run again under its id.
    """

    results: str


class Ensemble(Derivation):
    """The mean of the seeds' predictions. It says yes above `threshold`, the mean of theirs.

    `counts` is the kind's histogram, by gold label and then by prediction. `tracks` has the sizes of the tracks.
    """

    split: str
    metrics: dict[str, float]
    threshold: float | None
    tracks: dict[str, int]
    counts: list[list[int]]


class Contrast(Derivation):
    """A variant's trials against the baseline's of the same seeds, in the headline metric."""

    sampling: PairVariance


class DerivedStatistics(Versioned):
    """The content of derived.json: the statistics that take gold labels to compute.

    Keys list trial ids, by seed; a contrast's has the variant's and then the baseline's.
    """

    ensembles: dict[str, Ensemble] = {}
    contrasts: dict[str, Contrast] = {}

    def ensemble(self, trials: Trials) -> Ensemble | None:
        return _current(self.ensembles, trials.finished)

    def contrast(self, after: Trials, before: Trials) -> Contrast | None:
        return _current(self.contrasts, after + before)


def derive(results: "ReportData", tasks: Mapping[str, Task]) -> DerivedStatistics:
    """Compute what the tables need. Where `tasks` lacks the pairs that a trial scored, earlier statistics stay."""
    ensembles: dict[str, Ensemble] = {}
    contrasts: dict[str, Contrast] = {}
    for study, name in ((one, name) for one in results.studies_of_variants for name in one.tasks):
        task, split, baseline = tasks.get(name), study.tasks[name].split, study.baseline(name).finished
        if baseline and task and _were_scored_on(task, baseline, split):
            ensembles[_key(baseline)] = _ensemble(baseline, task, split)
        elif ensemble := results.derived.ensemble(baseline):
            ensembles[_key(baseline)] = ensemble
        for variant in study.variants(name)[1:]:
            after, before = study.select(name, variant).paired_with(baseline)
            if len(after) >= FEWEST_SEEDS and task and _were_scored_on(task, after + before, split):
                contrasts[_key(after + before)] = _contrast(after, before, task, split)
            elif contrast := results.derived.contrast(after, before):
                contrasts[_key(after + before)] = contrast
    return DerivedStatistics(ensembles=ensembles, contrasts=contrasts)


DerivationT = TypeVar("DerivationT", bound=Derivation)


def _current(stored: Mapping[str, DerivationT], trials: Trials) -> DerivationT | None:
    found = stored.get(_key(trials))
    return found if found and found.results == _digest(trials) else None


def _key(trials: Trials) -> str:
    return " ".join(trials.frame.trial_id)


def _digest(trials: Trials) -> str:
    return value_digest([[one.result.metrics.get(split, {}) for split in ("dev", "test")] for one in trials.records])


def _were_scored_on(task: Task, trials: Trials, split: str) -> bool:
    digests = task.digests([], parse=False, with_test=split == "test")
    parts = [split, "tracks"] if split == "test" else [split]
    return split in digests and all(
        record.trial.inputs.get(part) == digests.get(part) for record in trials.records for part in parts
    )


def _ensemble(trials: Trials, task: Task, split: str) -> Ensemble:
    first, pairs = trials.records[0], task.splits[split]
    kind, scores = kind_of(first.trial.target), _predictions(trials, split).mean(0)
    threshold = fmean(_thresholds(trials))
    parts = _tracks(task, split)
    metrics = mean_over_tracks([kind.evaluate(scores[rows], part.gold, threshold, part.groups) for rows, part in parts])
    return Ensemble(
        results=_digest(trials),
        split=split,
        metrics={metric: _rounded(value) for metric, value in metrics.items()},
        threshold=threshold if first.result.calibration else None,
        tracks=dict(task.tracks) if split == "test" else {},
        counts=kind.histogram(scores, pairs.gold, pairs.groups).tolist(),
    )


def _contrast(after: Trials, before: Trials, task: Task, split: str) -> Contrast:
    kind = kind_of(after.records[0].trial.target)

    def influence(side: Trials, rows: slice, part: Pairs[Sentence]) -> Floats:
        return kind.influence(_predictions(side, split)[:, rows], part.gold, _thresholds(side), part.groups)

    exact = pair_variance([influence(after, *track) - influence(before, *track) for track in _tracks(task, split)])
    sampling = PairVariance(exact.pairs, _rounded(exact.shared), _rounded(exact.total))
    return Contrast(results=_digest(after + before), sampling=sampling)


def _predictions(trials: Trials, split: str) -> Floats:
    return np.array(
        [record.result.predictions[split] for record in trials.records]
    )  # [seeds, pairs] and, if any, [classes]


def _thresholds(trials: Trials) -> list[float]:
    return [threshold_of(one.result.calibration) for one in trials.records]


def _tracks(task: Task, split: str) -> list[tuple[slice, Pairs[Sentence]]]:
    pairs = task.splits[split]
    tracks = task.track_rows.values() if task.tracks and split == "test" else [slice(None)]
    return [(rows, pairs.take(range(len(pairs))[rows])) for rows in tracks]


def _rounded(value: float) -> float:
    """The last digits of a long sum differ between machines, and would show as changes in the export."""
    return float(f"{value:.8g}")
