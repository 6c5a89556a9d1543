"""The optional studies in the report, beside published figures: answer selection, entailment and other languages."""

from statistics import fmean

from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.report.formats.page import Block, Line, Table
from mpsim.pipeline.report.results import Paper, ReportData
from mpsim.pipeline.report.tables.cells import NO_FIGURE, metric_title, score_cell
from mpsim.pipeline.report.tables.notes import inputs_of, origin_note, section
from mpsim.pipeline.report.trials import Trials, joined

from . import semeval


class AnswerSelection(Paper):
    """Our runs on TrecQA and WikiQA, beside those of Rao, He and Lin (2016)."""

    name = "answer-selection"
    companions = ("answer-selection", "answer-encoders")
    recipes = ("trecqa-recipe", "wikiqa-recipe")
    task_titles = {"trecqa": "TrecQA", "trecqa-clean": "TrecQA, clean", "wikiqa": "WikiQA"}
    # MAP and MRR on each of those tasks, under the variant that has the same kind of loss.
    quoted = {
        "full": ("0.762", "0.830", "0.777", "0.836", "0.693", "0.709"),
        "pairwise": ("0.780", "0.835", "0.801", "0.877", "0.701", "0.718"),
    }
    labels = {
        "full": "MP-CNN, pointwise",
        "pairwise": "MP-CNN, pairwise",
        "cosine-encoder": "Cosine of an encoder",
        "cross-encoder": "Cross-encoder",
    }

    def overview(self, results: ReportData) -> list[Block]:
        used = results.trials.where(study=[*self.companions], task=[*self.task_titles]).of_one_version()
        if not used:
            return []
        columns = [(task, metric) for task in self.task_titles for metric in ("map", "mrr")]
        rows: list[Line] = []
        for variant, trials in used.by("variant").items():
            label, tasks = self.labels.get(variant, variant), trials.by("task")
            if ENCODER in inputs_of(trials):
                label += " †"
            if variant in self.quoted:
                rows.append([label, "quoted", "GloVe", *self.quoted[variant]])
            scores = [
                score_cell(tasks[task], "test", metric) if task in tasks else NO_FIGURE for task, metric in columns
            ]
            rows.append([label, "ours", inputs_of(trials), *scores])
        titles = [f"{self.task_titles[task]}: {metric.upper()}" for task, metric in columns]
        table = Table(["Model", "Source", "Vectors", *titles], rows, self._notes(used), labels=3, name=self.name)
        return section("Answer selection", table, used)

    def _notes(self, used: Trials) -> list[str]:
        notes = [
            "On the test questions. Ours: mean ± standard deviation over the seeds, or one seed alone. Tied answers "
            "count by the mean over their orders, and a question with no right answer counts as 0.",
            "Quoted: Rao, He and Lin (2016), from the README of their code, and not run here. They train on TrecQA's "
            "TRAIN-ALL, which is far larger than the training set used here. Their pairwise loss is a hinge on the "
            "hardest wrong answers, and ours is logistic, on random ones.",
        ]
        on_dev = {name: own.scores("dev", "map") for name, own in used.where(task="wikiqa").by("variant").items()}
        means = {self.labels.get(name, name): fmean(scores) for name, scores in on_dev.items() if scores}
        if means:
            ranked = "; ".join(f"{label} {means[label]:.4f}" for label in sorted(means, key=lambda one: -means[one]))
            notes.append(f"The best system is the first by MAP on WikiQA's dev questions: {ranked}.")
        if ENCODER in inputs_of(used):
            notes.append(
                "† The default encoder, all-MiniLM-L6-v2, was trained on question-answer data, some of it from "
                "Wikipedia. These rows have seen far more such pairs than the task's own."
            )
        return notes


class Entailment(Paper):
    """Our runs on SICK's three classes, beside two published encoders."""

    name = "entailment"
    companions = ("entailment",)
    recipes = ("entailment-recipe",)
    task_titles = {"sick-entailment": "SICK entailment"}

    def overview(self, results: ReportData) -> list[Block]:
        used, metrics = results.trials.where(study=self.name, task="sick-entailment"), ("accuracy", "macro_f1")
        if not used:
            return []
        rows: list[Line] = [
            ["InferSent (Conneau et al. 2017)", "quoted", "86.3%", NO_FIGURE],
            ["GenSen (Subramanian et al. 2018)", "quoted", "87.8%", NO_FIGURE],
        ]
        for variant, trials in used.by("variant").items():
            label = "MP-CNN on GloVe" if variant == "full" else variant
            rows.append([label, "ours", *(score_cell(trials, "test", metric) for metric in metrics)])
        notes = [
            origin_note("On SICK's test pairs.", used, "NLP-progress's table of SentEval"),
            "Both quoted encoders first learnt from the far larger SNLI corpus. Ours learns from SICK alone.",
        ]
        table = Table(["Model", "Source", *map(metric_title, metrics)], rows, notes, labels=2, name=self.name)
        return section("Entailment", table, used)


class OtherLanguages(Paper):
    """The 2017 tracks in their own languages, beside the SemEval paper's way of translating them into English first."""

    name = "languages"
    companions = ("languages",)
    languages = ("ar-ar", "ar-en", "es-es", "es-en", "es-en", "en-en", "tr-en")  # of semeval.TRACKS
    mteb = ("0.7888", "0.8087", "0.8527", "0.8332", NO_FIGURE, "0.8711", "0.7702", NO_FIGURE)
    # The study and the variant of each system that reads the translations.
    translating = {
        "Multilingual encoder": (name, "cosine-multilingual"),
        "English encoder": ("transformers", "cosine-encoder"),
        "MP-CNN on GloVe": (semeval.SYSTEMS_STUDY, "full"),
    }

    def overview(self, results: ReportData) -> list[Block]:
        studies = [study for study, _ in self.translating.values()]
        trials = results.trials.where(study=studies, task=["sts2017-original", semeval.TASK]).of_one_version(self.name)
        used = [trials.where(study=self.name, task="sts2017-original", variant="cosine-multilingual")]
        if not used[0]:
            return []
        rows: list[Line] = [
            ["Multilingual encoder", "original", "quoted", *self.mteb],
            ["Multilingual encoder", "original", "ours", *semeval.track_scores(used[0])],
        ]
        for model, (study, variant) in self.translating.items():
            used.append(trials.where(study=study, task=semeval.TASK, variant=variant))
            if used[-1]:
                rows.append([model, "translated", "ours", *semeval.track_scores(used[-1])])
        rows.append(["The paper's LSTM", "translated", "quoted", *semeval.TWINS["twin-lstm"]])
        tracks = [f"{track}: {languages}" for track, languages in zip(semeval.TRACKS, self.languages, strict=True)]
        notes = [
            "Pearson's r on each test track of 2017. Track 5 is English either way, and the translations are "
            "machine-made. An encoder's score is the cosine of its two sentence vectors, with no fine-tuning here. It "
            "may have seen some of these sentences.",
            "MTEB's row is its STS17 result for paraphrase-multilingual-MiniLM-L12-v2, which lacks track 4b.",
            origin_note("", joined(used), f"MTEB's results and {semeval.CITATION}"),
        ]
        table = Table(["Model", "Text", "Source", *tracks, "Mean"], rows, notes, labels=3, name=self.name)
        return section("The 2017 tracks in their own languages", table, joined(used))
