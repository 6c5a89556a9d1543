"""All that a report is made from: the studies, their trials, and the papers to set them against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.trial.record import Record

from .derived import DerivedStatistics
from .trials import Trials

if TYPE_CHECKING:
    from .paper import Paper


@dataclass(frozen=True, eq=False)
class ReportData:
    """The studies of one report, with their `records` by trial id. The first of the `papers` leads the report.

    `mislabelled` holds the ids of the trials that lack a setting which the running DVC experiment will show.
    `edited` holds the digests of the users' systems whose files have changed since they ran.
    """

    manifests: Sequence[Manifest]
    records: Mapping[str, Record]
    papers: Sequence["Paper"] = ()
    derived: DerivedStatistics = field(default_factory=DerivedStatistics)
    mislabelled: frozenset[str] = frozenset()
    edited: frozenset[str] = frozenset()

    @cached_property
    def studies(self) -> dict[str, "ReportedStudy"]:
        """Each study by its name: the main one first, then in alphabetical order."""
        ordered = sorted(self.manifests, key=lambda manifest: (manifest.study != self.main_study, manifest.study))
        return {
            one.study: ReportedStudy(one, Trials.of(one, self.records, self.task_titles, self.edited), self)
            for one in ordered
        }

    @cached_property
    def trials(self) -> Trials:
        return Trials.join(study.trials for study in self.studies.values())

    @property
    def studies_of_variants(self) -> list["ReportedStudy"]:
        return [study for study in self.studies.values() if study.manifest.kind == "variants"]

    @property
    def task_titles(self) -> dict[str, str]:
        return {task: title for paper in self.papers for task, title in paper.task_titles.items()}

    @property
    def main_study(self) -> str | None:
        return self.study_of(self.papers[0]) if self.papers else None

    def study_of(self, paper: "Paper") -> str | None:
        """The name of the study that fills a paper's tables: one that says so, or else the paper's own choice."""
        return next((manifest.study for manifest in self.manifests if manifest.paper == paper.name), paper.study)


@dataclass(frozen=True, eq=False)
class ReportedStudy:
    """One study of a report, with its trials. `results` is the whole that it is part of."""

    manifest: Manifest
    trials: Trials
    results: ReportData = field(repr=False)

    @property
    def name(self) -> str:
        return self.manifest.study

    @cached_property
    def tasks(self) -> dict[str, Trials]:
        return self.trials.by("task")

    def title_of(self, task: str) -> str:
        return self.results.task_titles.get(task, task)

    def select(self, task: str, variant: str) -> Trials:
        return self.trials.where(task=task, variant=variant)

    def variants(self, task: str) -> list[str]:
        """A task's variants. The first is its baseline: the study's, or else the first that the study names."""
        names = self.tasks[task].values("variant") if task in self.tasks else []
        return sorted(names, key=lambda name: name != self.manifest.baseline)

    def baseline(self, task: str) -> Trials:
        return self.select(task, self.variants(task)[0])
