"""Derive what needs gold labels from the prepared tasks, for the export in derived.py."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.stats.inference import FEWEST_SEEDS, Sampling, sampling_of
from mpsim.pipeline.trial.record import Record

from .derived import Contrast, Derived, Ensemble, finished, key_of, paired, results_of
from .exports import Run, Study, records_of
from .scores import split_of

_BINS = 20


def derive(studies: Sequence[Study], tasks: Mapping[str, Task]) -> Derived:
    """All that the studies' tables need. Where `tasks` lacks the pairs that a trial scored, earlier figures stay."""
    ensembles: dict[str, Ensemble] = {}
    contrasts: dict[str, Contrast] = {}
    for study, name in ((one, name) for one in studies if one.manifest.kind == "variants" for name in one.tasks):
        task, split, baseline = tasks.get(name), split_of(study.select(name)), finished(study.baseline(name))
        if baseline and task and _were_scored_on(task, baseline, split):
            ensembles[key_of(baseline)] = _ensemble(baseline, task, split)
        elif ensemble := study.derived.ensemble(baseline):
            ensembles[key_of(baseline)] = ensemble
        for variant in study.variants(name)[1:]:
            after, before = paired(study.select(name, variant), baseline)
            if len(after) >= FEWEST_SEEDS and task and _were_scored_on(task, after + before, split):
                contrasts[key_of(after + before)] = _contrast(after, before, task, split)
            elif contrast := study.derived.contrast(after, before):
                contrasts[key_of(after + before)] = contrast
    return Derived(ensembles=ensembles, contrasts=contrasts)


def _were_scored_on(task: Task, runs: Sequence[Run], split: str) -> bool:
    digests = task.digests([], parse=False, with_test=split == "test")
    return split in digests and all(
        record.trial.inputs.get(part) == digests.get(part)
        for record in records_of(runs)
        for part in ([split, "tracks"] if split == "test" else [split])
    )


def _ensemble(runs: Sequence[Run], task: Task, split: str) -> Ensemble:
    records, gold = records_of(runs), task.splits[split].gold
    target = records[0].trial.target
    scores = np.mean([record.result.predictions[split] for record in records], axis=0)
    threshold = fmean(map(_threshold, records))
    by_track = defaultdict(list)
    for rows in (tracks := _tracks(task, split)):
        for metric, value in kind_of(target).evaluate(scores[rows], gold[rows], threshold).items():
            by_track[metric].append(value)
    return Ensemble(
        results=results_of(runs),
        split=split,
        metrics={metric: _rounded(fmean(values)) for metric, values in by_track.items() if len(values) == len(tracks)},
        threshold=threshold if records[0].result.calibration else None,
        tracks=dict(task.tracks) if split == "test" else {},
        counts=_counts(target, scores, gold),
    )


def _counts(target: Target, scores: NDArray[np.float64], gold: NDArray[np.float64]) -> list[list[int]]:
    ends = (target.low, target.high)
    bins = (len(kind_of(target).classes) or _BINS, _BINS)
    counts, *_ = np.histogram2d(gold.clip(*ends), scores.clip(*ends), bins, (ends, ends))
    return [[int(count) for count in row] for row in counts]


def _contrast(after: Sequence[Run], before: Sequence[Run], task: Task, split: str) -> Contrast:
    gold = task.splits[split].gold
    exact = sampling_of(
        [_influence(after, split, rows, gold) - _influence(before, split, rows, gold) for rows in _tracks(task, split)]
    )
    sampling = Sampling(exact.pairs, _rounded(exact.shared), _rounded(exact.total))
    return Contrast(results=results_of([*after, *before]), sampling=sampling)


def _influence(runs: Sequence[Run], split: str, rows: slice, gold: NDArray[np.float64]) -> NDArray[np.float64]:
    records = records_of(runs)
    scores = np.array([record.result.predictions[split][rows] for record in records])  # [seeds, pairs]
    return kind_of(records[0].trial.target).influence(scores, gold[rows], list(map(_threshold, records)))


def _tracks(task: Task, split: str) -> list[slice]:
    return list(task.track_rows.values()) if task.tracks and split == "test" else [slice(None)]


def _threshold(record: Record) -> float:
    return record.result.calibration.threshold if record.result.calibration else 0.0


def _rounded(value: float) -> float:
    """The last digits of a long sum differ between machines, and would show as changes in the export."""
    return float(f"{value:.8g}")
