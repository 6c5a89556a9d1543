"""The statistics that take gold labels to compute. They are exported, since the labels themselves never are."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from mpsim.model.tasks.calibration import threshold_of
from mpsim.model.tasks.kinds import Floats, Groups, kind_of
from mpsim.model.tasks.metrics import mean_over_tracks
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import Strict, Versioned
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.stats.noise import FEWEST_SEEDS, Links, PairVariance, links, pair_variance
from mpsim.pipeline.trial.record import Record

from .comparison import Comparison
from .trials import Trials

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
    """How much the change in a comparison depends on the sample of pairs."""

    results: str
    sampling: PairVariance


class DerivedStatistics(Versioned):
    """The content of derived.json.

    A key lists trial ids by seed: a contrast's has those after the change, and then those before. Its metric and
    split come first, unless they are the task's main ones. An entry's `results` is a digest of those trials' metrics,
    so it no longer counts once one of them has run again with other results.
    """

    ensembles: dict[str, Ensemble] = {}
    contrasts: dict[str, Contrast] = {}

    def ensemble(self, trials: Trials) -> Ensemble | None:
        found = self.ensembles.get(_key(trials.finished))
        return found if found and found.results == _digest(trials.finished) else None

    def contrast(self, comparison: Comparison) -> Contrast | None:
        found = self.contrasts.get(_comparison_key(comparison))
        return found if found and found.results == _digest(comparison.trials) else None


def derive(
    baselines: Sequence[tuple[Trials, str]],
    comparisons: Sequence[Comparison],
    tasks: Mapping[str, Task],
    earlier: DerivedStatistics,
) -> DerivedStatistics:
    """The ensemble of each baseline on its split, and the contrast of each comparison.

    Where `tasks` lacks the very pairs that the trials were scored on, the `earlier` statistics stay.
    """
    labels, ensembles, contrasts = _Labels(tasks), {}, {}
    for trials, split in baselines:
        task = labels.task_of(trials.finished, split)
        ensemble = _ensemble(trials.finished, task, split) if task else earlier.ensemble(trials)
        if ensemble:
            ensembles[_key(trials.finished)] = ensemble
    for comparison in comparisons:
        if len(comparison.by_seed) >= FEWEST_SEEDS:
            contrast = labels.contrast(comparison) or earlier.contrast(comparison)
            if contrast:
                contrasts[_comparison_key(comparison)] = contrast
    return DerivedStatistics(ensembles=ensembles, contrasts=contrasts)


class _Labels:
    """The prepared tasks, by name. A trial is in many comparisons, so what follows from its predictions is kept."""

    def __init__(self, tasks: Mapping[str, Task]) -> None:
        self._tasks = tasks
        self._influences: dict[tuple[str, str], dict[str, Floats]] = {}
        self._links: dict[Pairs[Sentence], Links] = {}

    def task_of(self, trials: Trials, split: str) -> Task | None:
        """The task, if it has the very pairs of this split that all these trials were scored on."""
        task = self._tasks.get(trials.rows[0].task) if trials else None
        return task if task and all(one.trial.was_scored_on(task, split) for one in trials.records) else None

    def contrast(self, comparison: Comparison) -> Contrast | None:
        split = comparison.split.partition("-")[0]
        task = self.task_of(comparison.trials, split)
        if task is None:
            return None

        def mean_influence(side: Trials, track: str) -> Floats:
            each = np.array([self._influence(one, task, split, comparison.metric)[track] for one in side.records])
            return np.asarray(each.reshape(side.seed_count, -1, each.shape[-1]).mean(axis=1))

        tracks = {name: rows for name, rows in _tracks(task, split).items() if comparison.split in (split, name)}
        kind, pairs = kind_of(task.target), task.splits[split]
        if pairs not in self._links:
            self._links[pairs] = None if pairs.groups else links(pairs.a, pairs.b)
        linked = self._links[pairs]
        exact = pair_variance(
            [mean_influence(comparison.after, one) - mean_influence(comparison.before, one) for one in tracks],
            [] if linked is None else [linked[rows] for rows in tracks.values()],
        )
        sizes = (kind.effective_size(pairs.gold[at], _groups(pairs, at), comparison.metric) for at in tracks.values())
        sampling = PairVariance(sum(sizes), _rounded(exact.shared), _rounded(exact.total))
        return Contrast(results=_digest(comparison.trials), sampling=sampling)

    def _influence(self, record: Record, task: Task, split: str, metric: str) -> dict[str, Floats]:
        """By track, each unit's influence on a trial's score."""
        key = record.trial.id, metric
        if key not in self._influences:
            kind, pairs = kind_of(record.trial.target), task.splits[split]
            scores, thresholds = np.array([record.result.predictions[split]]), [threshold_of(record.result.calibration)]
            self._influences[key] = {
                name: kind.influence(metric, scores[:, rows], pairs.gold[rows], thresholds, _groups(pairs, rows))[0]
                for name, rows in _tracks(task, split).items()
            }
        return self._influences[key]


def _comparison_key(comparison: Comparison) -> str:
    is_usual = comparison.metric == comparison.trials.headline and "-" not in comparison.split
    return _key(comparison.trials) if is_usual else f"{comparison.metric} {comparison.split} {_key(comparison.trials)}"


def _key(trials: Trials) -> str:
    return " ".join(row.trial_id for row in trials)


def _digest(trials: Trials) -> str:
    return value_digest([[one.result.metrics.get(split, {}) for split in ("dev", "test")] for one in trials.records])


def _ensemble(trials: Trials, task: Task, split: str) -> Ensemble:
    first, pairs = trials.records[0], task.splits[split]
    kind = kind_of(first.trial.target)
    scores = np.mean([record.result.predictions[split] for record in trials.records], axis=0)
    threshold = fmean(threshold_of(record.result.calibration) for record in trials.records)
    tracks = _tracks(task, split).values()
    by_track = [kind.evaluate(scores[rows], pairs.gold[rows], threshold, _groups(pairs, rows)) for rows in tracks]
    return Ensemble(
        results=_digest(trials),
        split=split,
        metrics={metric: _rounded(value) for metric, value in mean_over_tracks(by_track).items()},
        threshold=threshold if first.result.calibration else None,
        tracks=dict(task.tracks) if split == "test" else {},
        counts=kind.histogram(scores, pairs.gold, pairs.groups).tolist(),
    )


def _tracks(task: Task, split: str) -> dict[str, slice]:
    """The rows of each track of a split, under the name of its scores. A split without tracks is its own."""
    if task.tracks and split == "test":
        return {f"test-{name}": rows for name, rows in task.track_rows.items()}
    return {split: slice(None)}


def _groups(pairs: Pairs[Sentence], rows: slice) -> Groups:
    return pairs.groups and pairs.groups[rows]


def _rounded(value: float) -> float:
    """Round to eight digits. The last digits of a long sum differ between machines, and would show in a diff."""
    return float(f"{value:.8g}")
