"""The interface through which a paper adds its figures and tables to the report."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from .formats.page import Block
from .results import ReportData, ReportedStudy


class Ablation(NamedTuple):
    """A variant that removes a `component`. `quoted` is the change that the paper reports, if it does."""

    component: str
    quoted: float | None
    citation: str


class Paper:
    """What one paper adds to the report: nothing, but for what it overrides. docs/reports.md has an example."""

    name: str  # by which a study's `paper` key names it
    study: str | None = None  # fills its tables on the front page, unless another study claims them
    companions: Sequence[str] = ()  # the other studies that come with it
    system: str | None = None  # its model, whose test predictions are exported
    metrics: Mapping[str, Sequence[str]] = {}  # those that it reports for its model, by task
    task_titles: Mapping[str, str] = {}

    def findings(self, results: ReportData) -> list[Block]:
        """What opens the report, and ends the text in a terminal."""
        return []

    def tables(self, study: ReportedStudy) -> list[Block]:
        """Its tables with a study's results in them. Every study of variants is offered."""
        return []

    def shown(self, study: ReportedStudy, task: str) -> Collection[str]:
        """The variants whose scores on a task are in those tables, and so need no other."""
        return ()

    def ablations(self, study: ReportedStudy, task: str) -> Mapping[str, Ablation]:
        """Its ablations, by variant. Their verdicts say whether the quoted change is confirmed."""
        return {}

    def overview(self, results: ReportData) -> list[Block]:
        """Sections that draw on several studies. They follow all the papers' tables."""
        return []
