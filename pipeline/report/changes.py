"""Each variant of a study against its baseline: the change, its interval, and a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import fmean

import pandas as pd

from mpsim.pipeline.data.task import Task
from mpsim.pipeline.stats import inference
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.trial.record import Record

from .derived import NOT_DERIVED, derive
from .paper import Ablation
from .results import ReportData, ReportedStudy
from .trials import Trials

TOO_FEW_SEEDS = "too few seeds"
NO_SHARED_SEED = "no shared seed"


@dataclass(frozen=True)
class Change:
    """A variant's change in the headline metric. Without an `interval`, the `verdict` says why there is none.

    `trials` are the variant's, `compared` the ids of both sides' trials behind `by_seed`. `p` has Holm's correction.
    """

    task: str
    variant: str
    ablation: Ablation | None
    metric: str
    trials: Trials
    compared: list[str]
    by_seed: list[float]
    verdict: str = ""
    interval: inference.Estimate | None = None
    p: float | None = None

    @property
    def label(self) -> str:
        return self.ablation.component if self.ablation else self.variant

    @property
    def quoted(self) -> float | None:
        return self.ablation.quoted if self.ablation else None


def changes_of(study: ReportedStudy, task: str) -> list[Change]:
    """Each variant's change. Holm's correction counts those without a test too, so a lost run eases no verdict."""
    changes = [_uncorrected(study, task, variant) for variant in study.variants(task)[1:]]
    adjusted = inference.holm([1.0 if change.p is None else change.p for change in changes])
    return [_judged(change, p) if change.interval else change for change, p in zip(changes, adjusted, strict=True)]


def changes_frame(manifest: Manifest, records: Mapping[str, Record], tasks: Mapping[str, Task]) -> pd.DataFrame:
    """One study's tables of changes: a row for each task and variant but the baseline, and none for a grid or a search.

    `records` are by trial id. The prepared `tasks`, by name, give the gold labels that an interval takes. `mean` is
    the variant's score over its seeds, `interval` the two ends of the change's, and `p` has Holm's correction.
    """
    results = ReportData([manifest], records)
    results = replace(results, derived=derive(results, tasks))
    rows = [
        [
            task,
            change.variant,
            change.metric,
            _mean(change.trials.scores(trials.split, change.metric)),
            _mean(change.by_seed),
            change.interval and (change.interval.low, change.interval.high),
            change.p,
            str(change.verdict),
        ]
        for study in results.studies_of_variants
        for task, trials in study.tasks.items()
        for change in changes_of(study, task)
    ]
    frame = pd.DataFrame(rows, columns=["task", "variant", "metric", "mean", "change", "interval", "p", "verdict"])
    return frame.astype(dict.fromkeys(["mean", "change", "p"], float))


def _uncorrected(study: ReportedStudy, task: str, variant: str) -> Change:
    trials, split, metric = study.select(task, variant), study.tasks[task].split, study.tasks[task].headline
    after, before = trials.paired_with(study.baseline(task))
    by_seed = [one - base for one, base in zip(after.scores(split, metric), before.scores(split, metric), strict=True)]
    ablation = next(filter(None, (paper.ablations(study, task).get(variant) for paper in study.results.papers)), None)
    change = Change(task, variant, ablation, metric, trials, (after + before).ids, by_seed)
    if not by_seed:
        unpaired = study.manifest.part and trials.finished and study.baseline(task).finished
        return replace(change, verdict=NO_SHARED_SEED if unpaired else trials.absence)
    if len(by_seed) < inference.FEWEST_SEEDS:
        return replace(change, verdict=TOO_FEW_SEEDS)
    if not (contrast := study.results.derived.contrast(after, before)):
        return replace(change, verdict=NOT_DERIVED)
    if (sampling := contrast.sampling).pairs < inference.FEWEST_PAIRS:
        return replace(change, verdict=f"too few {trials.units}")
    return replace(change, interval=inference.interval(by_seed, sampling), p=inference.p_value(by_seed, sampling))


def _judged(change: Change, p: float) -> Change:
    clear = inference.is_significant(p)
    verdict = inference.verdict(change.metric, fmean(change.by_seed), clear=clear, quoted=change.quoted)
    return replace(change, p=p, verdict=verdict)


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None
