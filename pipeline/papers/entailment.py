"""Entailment in the report: our runs on SICK's three classes, beside published ones."""

from mpsim.pipeline.report.formats.page import Block, Cell, Table
from mpsim.pipeline.report.paper import Paper
from mpsim.pipeline.report.results import ReportData
from mpsim.pipeline.report.tables.cells import NO_FIGURE, metric_title, score_cell
from mpsim.pipeline.report.tables.notes import origin_note, section

_TASK = "sick-entailment"
_METRICS = ("accuracy", "macro_f1")
_QUOTED = {"InferSent (Conneau et al. 2017)": "86.3%", "GenSen (Subramanian et al. 2018)": "87.8%"}
_LABELS = {"full": "MP-CNN on GloVe"}


class Entailment(Paper):
    """A section for the optional study of entailment."""

    name = "entailment"
    companions = ("entailment",)
    task_titles = {_TASK: "SICK entailment"}

    def overview(self, results: ReportData) -> list[Block]:
        if not (used := results.trials.where(study=[*self.companions], task=_TASK)):
            return []
        rows: list[list[str | Cell]] = [[model, "quoted", accuracy, NO_FIGURE] for model, accuracy in _QUOTED.items()]
        for variant, trials in used.by("variant").items():
            rows.append(
                [_LABELS.get(variant, variant), "ours", *(score_cell(trials, "test", name) for name in _METRICS)]
            )
        notes = [
            origin_note("On SICK's test pairs.", used, "NLP-progress's table of SentEval"),
            "Both quoted encoders first learnt from the far larger SNLI corpus. Ours learns from SICK alone.",
        ]
        table = Table(["Model", "Source", *map(metric_title, _METRICS)], rows, notes, labels=2, name="entailment")
        return section("Entailment", table, used)
