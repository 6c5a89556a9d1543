"""Each variant's change from the baseline, and each factor's effect: the size, an interval, and a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from mpsim.pipeline.stats.factorial import Factors
from mpsim.pipeline.stats.inference import Estimate, Verdict
from mpsim.pipeline.stats.noise import FEWEST_PAIRS, FEWEST_SEEDS
from mpsim.pipeline.stats.verdicts import Evidence, Family, Judgement

from .comparison import Comparison
from .derived import NOT_DERIVED
from .results import Ablation, ReportedStudy
from .trials import Trials

TOO_FEW_SEEDS = "too few seeds"
NO_SHARED_SEED = "no shared seed"
CONFOUNDED = "confounded"
NO_EFFECT = Judgement(Estimate(0.0, 0.0, 0.0), 1.0, Verdict.NEGLIGIBLE, None)  # of a term that changes no prediction

_judge = lru_cache(Family.judge)  # several tables and a figure ask for the same judgements


@dataclass(frozen=True)
class Change:
    """A variant's change from the baseline, or the effect of a term. `variant` then names that, as `a` or `a:b`."""

    task: str
    variant: str
    label: str
    trials: Trials  # the variant's, or all the combinations'
    comparison: Comparison
    ablation: Ablation | None = None
    verdict: str = ""  # the judgement's, or else why there is none
    judgement: Judgement | None = None

    @property
    def metric(self) -> str:
        return self.comparison.metric

    @property
    def split(self) -> str:
        return self.comparison.split

    @property
    def by_seed(self) -> list[float]:
        return self.comparison.by_seed

    @property
    def compared(self) -> list[str]:
        """The ids of both sides' trials behind `by_seed`."""
        return self.comparison.trials.ids

    @property
    def quoted(self) -> float | None:
        return self.ablation.quoted if self.ablation else None


def changes_of(study: ReportedStudy, task: str, split: str | None = None) -> list[Change]:
    """Each variant's change on a task, or on the track `split`."""
    if task not in study.tasks:
        return []
    papers = reversed(study.results.papers) if split is None else ()
    ablations = {name: each for paper in papers for name, each in paper.ablations(study, task).items()}
    changes = []
    for variant, comparison in study.comparisons(task, split).items():
        ablation = ablations.get(variant)
        label = ablation.component if ablation else study.label_of(variant)
        changes.append(Change(task, variant, label, study.select(task, variant), comparison, ablation))
    return _judged(study, task, changes)


def effects_of(study: ReportedStudy, task: str, split: str | None = None) -> list[Change]:
    """Each main effect and each pair's interaction on a task, or on the track `split`. Empty without factors."""
    factorial, trials = study.factorials.get(task), study.tasks[task]
    if factorial is None:
        return []
    contrasts = factorial.contrasts(split or trials.split)
    judged = _judged(study, task, [Change(task, "", "", trials, comparison) for comparison in contrasts.values()])
    effects: dict[Factors, Change] = {}
    for first, effect in zip(contrasts, judged, strict=True):
        if effect.verdict == Verdict.IDENTICAL:
            effect = replace(effect, verdict=NO_EFFECT.verdict.value, judgement=NO_EFFECT)
        elif effect.verdict in (Verdict.BETTER, Verdict.WORSE) and factorial.confounded(first):
            effect = replace(effect, verdict=CONFOUNDED)
        effects |= dict.fromkeys([first, *factorial.confounded(first)], effect)
    return [
        replace(effects[term], variant=":".join(term), label=" × ".join(map(study.label_of, term)))
        for term in factorial.aliases
    ]


def _judged(study: ReportedStudy, task: str, changes: Sequence[Change]) -> list[Change]:
    """The changes with their verdicts. Judged together, they share a seed variance and Holm's correction."""
    found = [_evidence(study, change) for change in changes]
    evidence = tuple(each for each in found if isinstance(each, Evidence))
    judgements = iter(_judge(Family(study.metric(task), study.margin(task), len(changes)), evidence))
    judged = []
    for change, each in zip(changes, found, strict=True):
        if isinstance(each, Evidence):
            judgement = next(judgements)
            judged.append(replace(change, verdict=judgement.verdict.value, judgement=judgement))
        else:
            judged.append(replace(change, verdict=each))
    return judged


def _evidence(study: ReportedStudy, change: Change) -> Evidence | str:
    """The evidence for testing a change, or else the reason why there is none."""
    comparison = change.comparison
    if not comparison.trials:
        ran_apart = study.manifest.part and all(one.finished for one in comparison.planned.by("variant").values())
        return NO_SHARED_SEED if ran_apart else change.trials.absence
    if not change.by_seed:
        return "undefined"
    if comparison.is_identical:
        return Verdict.IDENTICAL.value  # its variance of zero would narrow the others' intervals
    if len(change.by_seed) < FEWEST_SEEDS:
        return TOO_FEW_SEEDS
    contrast = study.results.derived.contrast(comparison)
    if not contrast:
        return NOT_DERIVED
    if contrast.sampling.pairs < FEWEST_PAIRS:
        return f"too few {change.trials.units}"
    return Evidence(tuple(change.by_seed), contrast.sampling, change.quoted)
