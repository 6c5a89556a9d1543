"""Each variant of a study against its baseline: the change, its interval, and a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean

import pandas as pd

from mpsim.pipeline.data.task import Task
from mpsim.pipeline.stats.inference import Verdict
from mpsim.pipeline.stats.noise import FEWEST_PAIRS, FEWEST_SEEDS
from mpsim.pipeline.stats.verdicts import MARGINS, Evidence, Judgement, Tests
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
    """A variant's change in the headline metric. Without a `judgement`, `obstacle` says why it was not tested.

    `trials` are the variant's, `compared` the ids of both sides' trials behind `by_seed`.
    """

    task: str
    variant: str
    ablation: Ablation | None
    metric: str
    trials: Trials
    compared: list[str]
    by_seed: list[float]
    obstacle: str = ""
    judgement: Judgement | None = None

    @property
    def label(self) -> str:
        return self.ablation.component if self.ablation else self.variant

    @property
    def quoted(self) -> float | None:
        return self.ablation.quoted if self.ablation else None

    @property
    def verdict(self) -> str:
        return str(self.judgement.verdict) if self.judgement else self.obstacle


def changes_of(study: ReportedStudy, task: str) -> list[Change]:
    """Each variant's change. They are judged together, since they share a seed variance and Holm's correction."""
    measured = [_measured(study, task, variant) for variant in study.variants(task)[1:]]
    if not (evidence := tuple(each for _, each in measured if each)):
        return [change for change, _ in measured]
    judgements = iter(_judge(Tests(study.tasks[task].headline, margin_of(study, task), len(measured)), evidence))
    return [replace(change, judgement=next(judgements)) if each else change for change, each in measured]


def margin_of(study: ReportedStudy, task: str) -> float:
    """The change in the task's headline metric below which a variant is negligible."""
    return (MARGINS | study.manifest.margin)[study.tasks[task].headline]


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
            (judged := change.judgement) and (judged.interval.low, judged.interval.high),
            judged and judged.p,
            change.verdict,
            judged and judged.seeds_needed,
        ]
        for study in results.studies_of_variants
        for task, trials in study.tasks.items()
        for change in changes_of(study, task)
    ]
    columns = ["task", "variant", "metric", "mean", "change", "interval", "p", "verdict", "seeds_needed"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(["mean", "change", "p", "seeds_needed"], float))


def _measured(study: ReportedStudy, task: str, variant: str) -> tuple[Change, Evidence | None]:
    trials, split, metric = study.select(task, variant), study.tasks[task].split, study.tasks[task].headline
    after, before = trials.paired_with(study.baseline(task))
    by_seed = [one - base for one, base in zip(after.scores(split, metric), before.scores(split, metric), strict=True)]
    ablation = next(filter(None, (paper.ablations(study, task).get(variant) for paper in study.results.papers)), None)
    change = Change(task, variant, ablation, metric, trials, (after + before).ids, by_seed)
    if not by_seed:
        unpaired = study.manifest.part and trials.finished and study.baseline(task).finished
        return replace(change, obstacle=NO_SHARED_SEED if unpaired else trials.absence), None
    if all(map(_predict_alike, after.records, before.records)):
        # It is no evidence either: its variance of zero would narrow the other variants' intervals.
        return replace(change, obstacle=Verdict.IDENTICAL.value), None
    if len(by_seed) < FEWEST_SEEDS:
        return replace(change, obstacle=TOO_FEW_SEEDS), None
    if not (contrast := study.results.derived.contrast(after, before)):
        return replace(change, obstacle=NOT_DERIVED), None
    if contrast.sampling.pairs < FEWEST_PAIRS:
        return replace(change, obstacle=f"too few {trials.units}"), None
    return change, Evidence(tuple(by_seed), contrast.sampling, change.quoted)


def _predict_alike(one: Record, other: Record) -> bool:
    """Whether two trials gave every pair the same score. The metrics tell if their thresholds differ to any effect."""
    ours, theirs = one.result, other.result
    return bool(ours.predictions) and ours.predictions == theirs.predictions and ours.metrics == theirs.metrics


@lru_cache  # several tables and a figure ask for the same ones
def _judge(tests: Tests, evidence: tuple[Evidence, ...]) -> list[Judgement]:
    return tests.judge(evidence)


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None
