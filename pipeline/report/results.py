"""What a report is made from: the studies, their trials, and the papers that they are set against."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from mpsim.pipeline.data.task import Task
from mpsim.pipeline.stats.inference import default_margin
from mpsim.pipeline.trial.manifest import PLUS, Manifest
from mpsim.pipeline.trial.record import Record

from .comparison import Comparison
from .derived import DerivedStatistics, derive
from .factorial import Factorial
from .formats.page import Block
from .trials import Row, Trials, joined


@dataclass(frozen=True, eq=False)
class ReportData:
    """The studies of one report, with their `records` by trial id. The first of the `papers` leads the report."""

    manifests: Sequence[Manifest]
    records: Mapping[str, Record]
    papers: Sequence["Paper"] = ()
    derived: DerivedStatistics = field(default_factory=DerivedStatistics)
    mislabelled: frozenset[str] = frozenset()  # ids of trials that lack a setting which the DVC experiment will show
    edited: frozenset[str] = frozenset()  # digests of users' systems whose files have changed since they ran

    @cached_property
    def studies(self) -> dict[str, "ReportedStudy"]:
        """Each study by its name: the main one first, then in alphabetical order."""
        ordered = sorted(self.manifests, key=lambda manifest: (manifest.study != self.main_study, manifest.study))
        return {manifest.study: ReportedStudy(manifest, self) for manifest in ordered}

    @cached_property
    def trials(self) -> Trials:
        return joined(study.trials for study in self.studies.values())

    @property
    def studies_of_variants(self) -> list["ReportedStudy"]:
        return [study for study in self.studies.values() if study.manifest.kind == "variants"]

    @property
    def main_study(self) -> str | None:
        return self.study_of(self.papers[0]) if self.papers else None

    def study_of(self, paper: "Paper") -> str | None:
        """The name of the study that fills a paper's tables: one that says so, or else the paper's own choice."""
        return next((manifest.study for manifest in self.manifests if manifest.paper == paper.name), paper.study)

    def with_labels(self, tasks: Mapping[str, Task]) -> "ReportData":
        """A copy with the statistics that follow from the gold labels of these prepared tasks, given by name."""
        places = [(study, task) for study in self.studies_of_variants for task in study.tasks]
        baselines = [(study.baseline(task), study.tasks[task].split) for study, task in places]
        comparisons = [each for study, task in places for each in study.all_comparisons(task)]
        return replace(self, derived=derive(baselines, comparisons, tasks, self.derived))


class ReportedStudy:
    """One study of a report. It has its `trials`, those of each of its `tasks`, and the report's `results`."""

    def __init__(self, manifest: Manifest, results: ReportData) -> None:
        self.manifest, self.name, self.results = manifest, manifest.study, results
        self._titles = {task: title for paper in results.papers for task, title in paper.task_titles.items()}
        self._titles |= manifest.labels
        rows = []
        for entry in manifest.entries:
            record = results.records.get(entry.trial_id)
            edited = record is not None and record.trial.code in results.edited
            place = entry.trial_id, entry.system, entry.task, entry.variant, entry.seed, entry.final
            rows.append(Row(self.name, *place, self.title_of(entry.task), record, edited))
        self.trials = Trials(rows)
        scored = self.trials.where(final=True) if manifest.factors else self.trials  # their folds only choose
        self.tasks: dict[str, Trials] = scored.by("task")
        self._variants = {task: trials.by("variant") for task, trials in self.tasks.items()}

    def title_of(self, task: str) -> str:
        return self._titles.get(task, task)

    def label_of(self, variant: str) -> str:
        """What tables call a variant or a factor. A combination without a label of its own lists its factors'."""
        labels = self.manifest.labels
        if variant in labels or not self.manifest.factors:
            return labels.get(variant, variant)
        return " + ".join(labels.get(name, name) for name in variant.split(PLUS))

    def metric(self, task: str) -> str:
        """The metric in which the variants are judged on a task."""
        trials = self.tasks[task]
        return next((name for name in self.manifest.metric if name in trials.metrics(trials.split)), trials.headline)

    def margin(self, task: str) -> float:
        """The change in that metric below which a variant is negligible."""
        metric, records = self.metric(task), self.tasks[task].records
        return self.manifest.margin.get(metric, default_margin(metric, records[0].trial.target)) if records else 0

    def select(self, task: str, variant: str) -> Trials:
        """The trials of one variant on one task, both given by name. There may be none."""
        return self._variants.get(task, {}).get(variant, Trials())

    def variants(self, task: str) -> list[str]:
        """A task's variants. The first is its baseline: the study's, or else the first that the study names."""
        return sorted(self._variants.get(task, {}), key=lambda name: name != self.manifest.baseline)

    def baseline(self, task: str) -> Trials:
        return self.select(task, self.variants(task)[0])

    @cached_property
    def factorials(self) -> dict[str, Factorial]:
        """In a study of factors, each task that has all the combinations."""
        return {
            task: Factorial(self.manifest, trials, self.metric(task), self.margin(task))
            for task, trials in self.trials.by("task").items()
            if len(self.variants(task)) == self.manifest.combinations
        }

    def comparisons(self, task: str, split: str | None = None) -> dict[str, Comparison]:
        """Each variant against the baseline, on a task or on its track `split`.

        Of the many combinations of factors, only those are compared that apply one, and the simplest that suffices.
        """
        variants = self.variants(task)[1:]
        if task in self.factorials:
            simplest = self.factorials[task].simplest
            variants = [name for name in variants if PLUS not in name or name == simplest]
        baseline, metric, split = self.baseline(task), self.metric(task), split or self.tasks[task].split
        return {name: Comparison.of([self.select(task, name)], [baseline], metric, split) for name in variants}

    def all_comparisons(self, task: str) -> Iterator[Comparison]:
        """Those of the variants and of the factors, on a task and on each of its tracks."""
        for split in [self.tasks[task].split, *self.tasks[task].tracks]:
            yield from self.comparisons(task, split).values()
            if task in self.factorials:
                yield from self.factorials[task].contrasts(split).values()


class Ablation(NamedTuple):
    """A variant of a paper's model that lacks one component.

    Args:
        component: What it removes, as the tables name it.
        quoted: The change in the task's main metric that the paper reports, or None. Accuracy is a fraction.
        citation: The source of that figure.
    """

    component: str
    quoted: float | None
    citation: str


class Paper:
    """What one paper adds to the report. A subclass overrides what it needs; docs/reports.md has an example."""

    name: str  # by which a study's `paper` key names it
    study: str | None = None  # fills its tables on the front page, unless another study claims them
    title: str = ""  # of its part of the front page
    companions: Sequence[str] = ()  # the other studies that come with it
    recipes: Sequence[str] = ()  # studies that only chose its settings, to which the front page just links
    system: str | None = None  # its model, whose test predictions are exported
    metrics: Mapping[str, Sequence[str]] = {}  # those that it reports for its model, by task
    task_titles: Mapping[str, str] = {}

    def findings(self, results: ReportData) -> list[Block]:
        """The blocks that open the report, and end the text in a terminal.

        Args:
            results: All the report's studies.
        """
        return []

    def tables(self, study: ReportedStudy) -> list[Block]:
        """The paper's tables, with a study's results in them.

        Args:
            study: A study of variants. Each is offered in turn.
        """
        return []

    def shown(self, study: ReportedStudy, task: str) -> Collection[str]:
        """The variants whose scores are in those tables, and so need no generic one.

        Args:
            study: A study of variants.
            task: The name of one of its tasks.
        """
        return ()

    def ablations(self, study: ReportedStudy, task: str) -> Mapping[str, Ablation]:
        """The paper's ablations, by variant. Their verdicts say whether the quoted change is confirmed.

        Args:
            study: A study of variants.
            task: The name of one of its tasks.
        """
        return {}

    def overview(self, results: ReportData) -> list[Block]:
        """Sections that draw on several studies. They follow all the papers' tables.

        Args:
            results: All the report's studies.
        """
        return []
