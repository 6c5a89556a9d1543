"""Each variant of a study against its baseline: the change, its interval, and a verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean
from typing import TYPE_CHECKING

from mpsim.pipeline.data.task import Task
from mpsim.pipeline.stats.inference import MARGINS, Verdict
from mpsim.pipeline.stats.noise import FEWEST_PAIRS, FEWEST_SEEDS
from mpsim.pipeline.stats.verdicts import Evidence, Family, Judgement
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.trial.record import Record

from .derived import NOT_DERIVED
from .results import Ablation, ReportData, ReportedStudy
from .trials import Trials

if TYPE_CHECKING:
    import pandas as pd

TOO_FEW_SEEDS = "too few seeds"
NO_SHARED_SEED = "no shared seed"

_judge = lru_cache(Family.judge)  # several tables and a figure ask for the same judgements


@dataclass(frozen=True)
class Change:
    """A variant's change from the baseline in a task's headline metric."""

    task: str
    variant: str
    ablation: Ablation | None
    metric: str
    trials: Trials  # the variant's
    compared: list[str]  # the ids of both sides' trials behind `by_seed`
    by_seed: list[float]
    verdict: str = ""  # the judgement's, or else why there is none
    judgement: Judgement | None = None

    @property
    def label(self) -> str:
        return self.ablation.component if self.ablation else self.variant

    @property
    def quoted(self) -> float | None:
        return self.ablation.quoted if self.ablation else None


def changes_of(study: ReportedStudy, task: str) -> list[Change]:
    """Each variant's change. They are judged together, since they share a seed variance and Holm's correction."""
    changes, evidence = {}, {}
    for variant in study.variants(task)[1:]:
        changes[variant], found = _measure(study, task, variant)
        if found:
            evidence[variant] = found
    if evidence:
        family = Family(study.tasks[task].headline, margin_of(study, task), len(changes))
        for variant, judgement in zip(evidence, _judge(family, tuple(evidence.values())), strict=True):
            changes[variant] = replace(changes[variant], verdict=judgement.verdict.value, judgement=judgement)
    return list(changes.values())


def margin_of(study: ReportedStudy, task: str) -> float:
    """The change in the task's headline metric below which a variant is negligible."""
    return (MARGINS | study.manifest.margin)[study.tasks[task].headline]


def changes_frame(manifest: Manifest, records: Mapping[str, Record], tasks: Mapping[str, Task]) -> "pd.DataFrame":
    """One study's tables of changes: a row for each task and variant but the baseline, and none for a grid or a search.

    `records` are by trial id. The prepared `tasks`, by name, give the gold labels that an interval takes. `mean` is
    the variant's score over its seeds, `interval` the two ends of the change's, and `p` has Holm's correction.
    """
    import pandas as pd

    rows = []
    for study in ReportData([manifest], records).with_labels(tasks).studies_of_variants:
        for task, trials in study.tasks.items():
            for change in changes_of(study, task):
                scores, judged = change.trials.scores(trials.split, change.metric), change.judgement
                means = [fmean(values) if values else None for values in (scores, change.by_seed)]
                interval, p, seeds = (judged.interval[1:], judged.p, judged.seeds_needed) if judged else [None] * 3
                rows.append([task, change.variant, change.metric, *means, interval, p, change.verdict, seeds])
    columns = ["task", "variant", "metric", "mean", "change", "interval", "p", "verdict", "seeds_needed"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(["mean", "change", "p", "seeds_needed"], float))


def _measure(study: ReportedStudy, task: str, variant: str) -> tuple[Change, Evidence | None]:
    """A variant's change, and the evidence for testing it. Without any, the change's verdict says why."""
    trials, baseline = study.select(task, variant), study.baseline(task)
    split, metric = study.tasks[task].split, study.tasks[task].headline
    after, before = trials.paired_with(baseline)
    by_seed = [one - base for one, base in zip(after.scores(split, metric), before.scores(split, metric), strict=True)]
    ablations = (paper.ablations(study, task) for paper in study.results.papers)
    ablation = next((each[variant] for each in ablations if variant in each), None)
    change = Change(task, variant, ablation, metric, trials, (after + before).ids, by_seed)
    contrast = study.results.derived.contrast(after, before)
    if not by_seed:
        reason = NO_SHARED_SEED if study.manifest.part and trials.finished and baseline.finished else trials.absence
    elif all(map(_predict_alike, after.records, before.records)):
        reason = Verdict.IDENTICAL.value  # its variance of zero would narrow the other variants' intervals
    elif len(by_seed) < FEWEST_SEEDS:
        reason = TOO_FEW_SEEDS
    elif not contrast:
        reason = NOT_DERIVED
    elif contrast.sampling.pairs < FEWEST_PAIRS:
        reason = f"too few {trials.units}"
    else:
        return change, Evidence(tuple(by_seed), contrast.sampling, change.quoted)
    return replace(change, verdict=reason), None


def _predict_alike(one: Record, other: Record) -> bool:
    """Whether two trials gave every pair the same score. The metrics tell if their thresholds differ to any effect."""
    ours, theirs = one.result, other.result
    return bool(ours.predictions) and ours.predictions == theirs.predictions and ours.metrics == theirs.metrics
