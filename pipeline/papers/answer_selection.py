"""Answer selection in the report: our runs on TrecQA and WikiQA, beside those of Rao, He and Lin (2016)."""

from statistics import fmean

from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.report.formats.page import Block, Cell, Table
from mpsim.pipeline.report.paper import Paper
from mpsim.pipeline.report.results import ReportData
from mpsim.pipeline.report.tables.cells import NO_FIGURE, score_cell
from mpsim.pipeline.report.tables.notes import inputs_of, section
from mpsim.pipeline.report.trials import Trials

_MPCNN_STUDY, _ENCODERS_STUDY = "answer-selection", "answer-encoders"
_METRICS = ("map", "mrr")
_TASKS = {"trecqa": "TrecQA", "trecqa-clean": "TrecQA, clean", "wikiqa": "WikiQA"}
# MAP and MRR on each of those tasks, under the variant that has the same kind of loss.
_QUOTED = {
    "full": ("0.762", "0.830", "0.777", "0.836", "0.693", "0.709"),
    "pairwise": ("0.780", "0.835", "0.801", "0.877", "0.701", "0.718"),
}
_LABELS = {
    "full": "MP-CNN, pointwise",
    "pairwise": "MP-CNN, pairwise",
    "cosine-encoder": "Cosine of an encoder",
    "cross-encoder": "Cross-encoder",
}
_NOTES = [
    "On the test questions. Ours: mean ± standard deviation over the seeds, or one seed alone. Tied answers count by "
    "the mean over their orders, and a question with no right answer counts as 0.",
    "Quoted: Rao, He and Lin (2016), from the README of their code, and not run here. They train on TrecQA's "
    "TRAIN-ALL, which is far larger than the training set used here. Their pairwise loss is a hinge on the hardest "
    "wrong answers, and ours is logistic, on random ones.",
]
_LEAK = (
    "† The default encoder, all-MiniLM-L6-v2, was trained on question-answer data, some of it from Wikipedia. These "
    "rows have seen far more such pairs than the task's own."
)


class AnswerSelection(Paper):
    """A section for the optional studies of answer selection."""

    name = "answer-selection"
    companions = (_MPCNN_STUDY, _ENCODERS_STUDY)
    task_titles = _TASKS

    def overview(self, results: ReportData) -> list[Block]:
        if not (used := results.trials.where(study=[*self.companions], task=[*_TASKS]).of_one_version()):
            return []
        rows: list[list[str | Cell]] = []
        for variant, trials in used.by("variant").items():
            label = _LABELS.get(variant, variant) + " †" * (ENCODER in inputs_of(trials))
            if variant in _QUOTED:
                rows.append([label, "quoted", "GloVe", *_QUOTED[variant]])
            rows.append([label, "ours", inputs_of(trials), *_scores(trials)])
        scores = [f"{title}: {metric.upper()}" for title in _TASKS.values() for metric in _METRICS]
        notes = [*_NOTES, *_best_on_dev(used.where(task="wikiqa")), *[_LEAK] * (ENCODER in inputs_of(used))]
        table = Table(["Model", "Source", "Vectors", *scores], rows, notes, labels=3, name="answer-selection")
        return section("Answer selection", table, used)


def _scores(trials: Trials) -> list[str | Cell]:
    on_tasks = (trials.where(task=task) for task in _TASKS)
    return [score_cell(own, "test", metric) if own else NO_FIGURE for own in on_tasks for metric in _METRICS]


def _best_on_dev(trials: Trials) -> list[str]:
    means = {name: fmean(maps) for name, own in trials.by("variant").items() if (maps := own.scores("dev", "map"))}
    ranked = [f"{_LABELS.get(name, name)} {means[name]:.4f}" for name in sorted(means, key=lambda name: -means[name])]
    return [f"The best system is the first by MAP on WikiQA's dev questions: {'; '.join(ranked)}."] if ranked else []
