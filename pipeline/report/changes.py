"""Each variant of a study against its baseline: the change, its interval, and a verdict."""

from dataclasses import dataclass, replace
from statistics import fmean

from mpsim.pipeline.stats import inference

from . import paper
from .derived import NOT_DERIVED, paired
from .exports import Study
from .page import Cell
from .scores import MISSING, absence, headline_of, ids_of, over_seeds, seed_count, size_text, split_of


@dataclass(frozen=True)
class Change:
    """In the headline metric's own units. Without an `interval`, the `verdict` says why there is none.

    `p` has Holm's correction, and `quoted` is the paper's change.
    """

    task: str
    variant: str
    label: str
    metric: str
    by_seed: list[float]
    planned_seeds: int
    trials: list[str]
    quoted: float | None
    verdict: str
    interval: tuple[float, float] | None = None
    p: float | None = None

    @property
    def value(self) -> float | None:
        return fmean(self.by_seed) if self.by_seed else None

    @property
    def cell(self) -> Cell:
        if self.value is None:
            return Cell(self.verdict)
        spread = over_seeds(self.metric, self.by_seed, self.planned_seeds)
        return Cell(size_text(self.metric, self.value, sign="+z") + spread, self.trials)


def changes_of(study: Study, task: str) -> list[Change]:
    """Holm's family is all of these. One that cannot be tested still counts, so that a lost run eases no verdict."""
    changes = [_uncorrected(study, task, variant) for variant in study.variants(task)[1:]]
    adjusted = inference.holm([1.0 if change.p is None else change.p for change in changes])
    return [
        change
        if change.p is None
        else replace(
            change,
            p=p,
            verdict=inference.verdict(
                change.metric, fmean(change.by_seed), clear=inference.is_significant(p), quoted=change.quoted
            ),
        )
        for change, p in zip(changes, adjusted, strict=True)
    ]


def paper_tasks(study: Study) -> list[str]:
    """The study's tasks on which it runs only the paper's model and scores the test pairs, as the paper does."""
    return [
        task
        for task in paper.RESULTS
        if _varies_the_papers_model(study, task) and split_of(study.select(task)) == "test"
    ]


def _varies_the_papers_model(study: Study, task: str) -> bool:
    systems = {run.entry.system for run in study.select(task)}
    return systems == {paper.SYSTEM} and paper.BASELINE in study.variants(task)


def _uncorrected(study: Study, task: str, variant: str) -> Change:
    runs, baseline = study.select(task, variant), study.baseline(task)
    split, metric = split_of(study.select(task)), headline_of(study.select(task)) or "score"
    after, before = paired(runs, baseline)
    by_seed = [
        one.metrics(split)[metric] - base.metrics(split)[metric] for one, base in zip(after, before, strict=True)
    ]
    ablation = paper.ABLATIONS.get(variant) if _varies_the_papers_model(study, task) else None
    change = Change(
        task=task,
        variant=variant,
        label=ablation.component if ablation else variant,
        metric=metric,
        by_seed=by_seed,
        planned_seeds=seed_count(runs),
        trials=ids_of(after + before),
        quoted=ablation.change_on(task) if ablation and split == "test" else None,
        verdict=MISSING,
    )
    if not by_seed:
        return replace(change, verdict=absence(runs))
    if len(by_seed) < inference.FEWEST_SEEDS:
        return replace(change, verdict="too few seeds")
    if not (contrast := study.derived.contrast(runs, baseline)):
        return replace(change, verdict=NOT_DERIVED)
    if (sampling := contrast.sampling).pairs < inference.FEWEST_PAIRS:
        return replace(change, verdict="too few pairs")
    return replace(change, interval=inference.interval(by_seed, sampling)[1:], p=inference.p_value(by_seed, sampling))
