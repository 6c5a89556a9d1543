"""The statistics that take gold labels to compute. They are exported, since the labels themselves never are."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np

from mpsim.model.tasks.calibration import threshold_of
from mpsim.model.tasks.kinds import Floats, kind_of
from mpsim.model.tasks.metrics import mean_over_tracks
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import Strict, Versioned
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.stats.noise import FEWEST_SEEDS, PairVariance, pair_variance

from .trials import Trials, joined

NOT_DERIVED = "not derived"


class Ensemble(Strict):
    """The scores of the mean of the seeds' predictions. It says yes above `threshold`, the mean of theirs.

    `counts` is a histogram, by gold label and then by prediction. `tracks` has the sizes of the tracks.
    """

    results: str
    split: str
    metrics: dict[str, float]
    threshold: float | None
    tracks: dict[str, int]
    counts: list[list[int]]


class Contrast(Strict):
    """How much the change between two variants' headline metric depends on the sample of pairs."""

    results: str
    sampling: PairVariance


class DerivedStatistics(Versioned):
    """The content of derived.json.

    A key lists trial ids by seed: a contrast's has the variant's, and then the baseline's. An entry's `results` is a
    digest of those trials' metrics, so it no longer counts once one of them has run again with other results.
    """

    ensembles: dict[str, Ensemble] = {}
    contrasts: dict[str, Contrast] = {}

    def ensemble(self, trials: Trials) -> Ensemble | None:
        found = self.ensembles.get(_key(trials.finished))
        return found if found and found.results == _digest(trials.finished) else None

    def contrast(self, after: Trials, before: Trials) -> Contrast | None:
        found = self.contrasts.get(_key(after + before))
        return found if found and found.results == _digest(after + before) else None


def derive(comparisons: list[list[Trials]], tasks: Mapping[str, Task], earlier: DerivedStatistics) -> DerivedStatistics:
    """Each baseline's ensemble and each variant's contrast with it.

    A comparison has the trials of each variant on one task, the baseline's first. Where `tasks` lacks the very pairs
    that they were scored on, the `earlier` statistics stay.
    """
    ensembles, contrasts = {}, {}
    for first, *variants in comparisons:
        task, split, baseline = tasks.get(first.rows[0].task), joined([first, *variants]).split, first.finished
        ensemble = earlier.ensemble(baseline)
        if baseline and task and _were_scored_on(task, baseline, split):
            ensemble = _ensemble(baseline, task, split)
        if ensemble:
            ensembles[_key(baseline)] = ensemble
        for variant in variants:
            after, before = variant.paired_with(baseline)
            contrast = earlier.contrast(after, before)
            if len(after) >= FEWEST_SEEDS and task and _were_scored_on(task, after + before, split):
                contrast = _contrast(after, before, task, split)
            if contrast:
                contrasts[_key(after + before)] = contrast
    return DerivedStatistics(ensembles=ensembles, contrasts=contrasts)


def _key(trials: Trials) -> str:
    return " ".join(row.trial_id for row in trials)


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
    kind = kind_of(first.trial.target)
    scores = _predictions(trials, split).mean(0)
    threshold = fmean(_thresholds(trials))
    by_track = [kind.evaluate(scores[rows], part.gold, threshold, part.groups) for rows, part in _tracks(task, split)]
    return Ensemble(
        results=_digest(trials),
        split=split,
        metrics={metric: _rounded(value) for metric, value in mean_over_tracks(by_track).items()},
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
    """An array of [seeds, pairs], or [seeds, pairs, classes]."""
    return np.array([record.result.predictions[split] for record in trials.records])


def _thresholds(trials: Trials) -> list[float]:
    return [threshold_of(one.result.calibration) for one in trials.records]


def _tracks(task: Task, split: str) -> list[tuple[slice, Pairs[Sentence]]]:
    pairs = task.splits[split]
    tracks = task.track_rows.values() if task.tracks and split == "test" else [slice(None)]
    return [(rows, pairs.take(range(len(pairs))[rows])) for rows in tracks]


def _rounded(value: float) -> float:
    """Round to eight digits. The last digits of a long sum differ between machines, and would show in a diff."""
    return float(f"{value:.8g}")
