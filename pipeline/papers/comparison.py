"""The papers' systems side by side: their scores on each task, and what they cost."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from matplotlib.figure import Figure

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.embeddings.settings import ENCODERS
from mpsim.pipeline.report.figures.drawing import BLUE, GREY, SLATE, metric_axis, picture, shortened
from mpsim.pipeline.report.formats.page import Block, Caution, Cell, Gallery, Heading, Line, Picture, Table
from mpsim.pipeline.report.results import Paper, ReportData
from mpsim.pipeline.report.tables.cells import NO_FIGURE, metric_title, score_cell, score_text
from mpsim.pipeline.report.tables.notes import inputs_of, sample_caution, with_sources
from mpsim.pipeline.report.trials import Trials, joined
from mpsim.pipeline.stats.ranking import best_first, pareto_front
from mpsim.pipeline.trial.record import Record

from . import semeval
from .mpcnn import ADDITIONS_STUDY

_ENCODERS_STUDY = "transformers"
_TUNED_ON_THE_POOL = {"twin_rnn", "doc2vec_mlp"}
_TASK_ORDER = ("sick", "msrvid", "msrp", "stsb", semeval.TASK)
_LABELS = {
    "full": "MP-CNN",
    "twin-ours-glove": "Twin RNN, our variant",
    "doc2vec-ours": "doc2vec MLP, our variant",
    "aligner-ours-glove": "Aligner, our variant",
    "cosine-glove": "Cosine of mean vectors",
    "cosine-encoder": "Cosine of an encoder",
    "mpcnn-encoder": "MP-CNN on an encoder",
    "cross-encoder": "Cross-encoder",
    "cross-encoder-base": "Cross-encoder, base-sized",
    "cross-encoder-nli": "Cross-encoder on an NLI model",
    "cross-encoder-mpnet": "Cross-encoder on MPNet",
}
_LEAK = "† A pretrained encoder may have seen these sentences, even the test pairs, so its scores may be too high."
_LEAST_SECONDS = 0.1  # a logarithmic axis has no place for 0
_KEY_LINE = 0.17  # inches

# By a system's label, and then by task.
Entrants = dict[str, dict[str, Trials]]


class _Column(NamedTuple):
    """A column of scores in the table of systems: one task, split and metric."""

    task: str
    title: str
    split: str
    metric: str


class SystemsCompared(Paper):
    """A section that spans the papers. It quotes nothing, and so has no study to fill tables."""

    name = "systems"
    companions = (semeval.SYSTEMS_STUDY, _ENCODERS_STUDY, "base-encoder")  # in the order of the rows
    recipes = ("encoder-recipe", "sick-fine-tuning", "msrp-fine-tuning", "sick-encoders")
    task_titles = {"stsb": "STS Benchmark"}

    def overview(self, results: ReportData) -> list[Block]:
        entrants: Entrants = {}
        studies = {study.name: study for study in results.studies_of_variants}
        names = [name for name in self.companions if name in studies]
        comparable = results.trials.where(study=names).of_one_version()
        for study in (studies[name] for name in names):
            for task in study.tasks:
                main = results.trials.where(study=[results.main_study, ADDITIONS_STUDY], task=task)
                for variant in study.variants(task):
                    trials = _with_more_seeds(comparable.where(study=study.name, task=task, variant=variant), main)
                    entrants.setdefault(_LABELS.get(variant, variant), {})[task] = trials
        if not entrants:
            return []
        used = joined(trials for tasks in entrants.values() for trials in tasks.values())
        columns = [_column(trials) for trials in used.by("task").values()]
        columns.sort(key=lambda column: (*_TASK_ORDER, column.task).index(column.task))
        blocks = [Heading("The systems compared"), *sample_caution(used)]
        if _reads_an_encoder(used):
            blocks.append(Caution(_LEAK))
        blocks.append(_table(entrants, columns, used, with_encoders=_ENCODERS_STUDY in results.studies))
        pictures = [one for column in columns for one in _pictures(entrants, column, used)]
        caption = (
            "Each task's test scores against the time of training on it. No system that trained faster beats a blue "
            "one. A figure has only the systems that ran on the machine which its axis names."
        )
        return [*blocks, Gallery(pictures, caption)] if pictures else blocks


def _with_more_seeds(trials: Trials, others: Trials) -> Trials:
    """Add the finished `others` that differ from these in nothing but the seed."""

    def unseeded(record: Record) -> object:
        return record.trial.model_dump(exclude={"seed", "id"})

    wanted = list(map(unseeded, trials.records))
    alike = [record.trial.id for record in others.finished.records if unseeded(record) in wanted]
    return (trials + others.where(trial_id=alike)).distinct


def _column(trials: Trials) -> _Column:
    [task], [title], split = trials.values("task"), trials.values("task_title"), trials.split
    if task == semeval.TASK:
        title, split = "2017 track 5", semeval.ENGLISH
    return _Column(task, f"{title} (dev)" if split == "dev" else title, split, trials.headline)


def _table(entrants: Entrants, columns: Sequence[_Column], used: Trials, *, with_encoders: bool) -> Table:
    timed = max(columns, key=lambda column: len(_timed(entrants, column.task)[1]))
    machine, alike = _timed(entrants, timed.task)
    rows: list[Line] = []
    for label, tasks in entrants.items():
        trials = joined(tasks.values())
        scores = [_score(tasks[column.task], column) if column.task in tasks else NO_FIGURE for column in columns]
        marked = f"{label} †" if _reads_an_encoder(trials) else label
        rows.append([marked, inputs_of(trials), *scores, *_costs(alike.get(label), tasks.get(timed.task))])
    header = ["System", "Vectors", *(column.title for column in columns), "Training, s", "Pairs/s", "Size, MB"]
    notes = [_scores_note(columns, used), _costs_note(timed, machine)]
    if _TUNED_ON_THE_POOL.intersection(used.values("system")) and not used.is_sample:
        notes.append(
            "The defaults of twin_rnn and doc2vec_mlp were chosen on the dev pairs of sts2017. Those hold no 2017 "
            "track, but some test pairs of MSRVID, MSRP and the STS Benchmark, which may flatter these two a little."
        )
    if not with_encoders:
        notes.append(
            f"Systems on a pretrained encoder join this table once the optional study {_ENCODERS_STUDY} has run."
        )
    return with_sources(Table(header, rows, notes, labels=2, name="systems"), used)


def _score(trials: Trials, column: _Column) -> Cell:
    cell = score_cell(trials, column.split, column.metric)
    return Cell(f"{cell} ({len(trials)})", cell.trials) if len(trials.finished) == len(trials) > 1 else cell


def _timed(entrants: Entrants, task: str) -> tuple[str, dict[str, Trials]]:
    """The kind of machine that timed the most systems on a task, and each of those systems' trials there."""
    found: dict[str, dict[str, Trials]] = defaultdict(lambda: defaultdict(Trials))
    for label, tasks in entrants.items():
        for row in tasks.get(task, Trials()).finished:
            if row.record and row.record.result.cost:
                found[row.record.provenance.machine][label] += Trials([row])
    return max(found.items(), key=lambda each: len(each[1]), default=("", {}))


def _costs(timed: Trials | None, trials: Trials | None) -> list[Cell]:
    """Seconds of training and pairs scored a second, from the `timed` trials, and megabytes, from any."""
    if trials and not trials.finished:
        return [Cell(trials.absence)] * 3
    cells = []
    for of, name, unit in (
        (timed, "train_seconds", 1),
        (timed, "scored_pairs_per_second", 1),
        (trials, "model_bytes", 1e6),
    ):
        cost = of.cost(name) if of else None
        cells.append(Cell(_rough(cost / unit), of.finished.ids) if of and cost is not None else Cell(NO_FIGURE))
    return cells


def _rough(figure: float) -> str:
    if figure >= 10:
        return f"{float(f'{figure:.3g}'):,.0f}"
    return f"{figure:.1f}" if figure >= 0.1 else "<0.1"


def _reads_an_encoder(trials: Trials) -> bool:
    return any(record.provenance.sources.keys() & ENCODERS for record in trials.records)


def _scores_note(columns: Sequence[_Column], used: Trials) -> str:
    others = [column.title for column in columns if column.metric == "accuracy"]
    measure = metric_title("pearson") + (f" (accuracy for {', '.join(others)})" if others else "")
    seeds = "Mean ± standard deviation (seeds); any other figure" if used.seed_count > 1 else "Each figure"
    return (
        f"{measure} on the test split, each system trained on that task's own training pairs. "
        f"{seeds} is from 1 seed, so small differences are noise."
    )


def _clock(machine: str) -> str:
    if machine in ("cpu", ""):
        return "CPU seconds, on CPUs of unrecorded models"
    return f"{'CPU seconds' if machine.startswith('cpu') else 'Seconds'} on {machine}"


def _costs_note(timed: _Column, machine: str) -> str:
    return (
        f"Training time, scoring speed and size are those on {timed.title}. {_clock(machine)}: a system that ran "
        "elsewhere has no time. Times leave out tokenising and building embeddings. Size leaves out the embeddings "
        "that a system reads, a frozen encoder too."
    )


def _pictures(entrants: Entrants, column: _Column, used: Trials) -> list[Picture]:
    """A task's figure, if some system has both a score and a time on it."""
    scores, seconds = {}, {}
    machine, alike = _timed(entrants, column.task)
    for label, timed in alike.items():
        if by_seed := entrants[label][column.task].scores(column.split, column.metric):
            scores[label], seconds[label] = fmean(by_seed), max(timed.cost("train_seconds") or 0, _LEAST_SECONDS)
    name = f"systems-{safe_name(column.title.lower().replace(' ', '-'))}"
    drawn = score_against_cost, scores, seconds, column.metric, _clock(machine)
    return [picture(name, column.title, used, *drawn)] if scores else []


def score_against_cost(
    figure: Figure, scores: dict[str, float], seconds: dict[str, float], metric: str, clock: str
) -> None:
    """Draw each system as its rank, which a key explains. A line joins those that no cheaper one beats."""
    ranked = best_first(scores, scores.get, metric)
    front = pareto_front(ranked, lambda name: (scores[name], seconds[name]), [metric, "train_seconds"])
    key_height = _KEY_LINE * len(ranked)
    figure.set_figheight(figure.get_figheight() + key_height)
    panel, key = figure.subplots(2, height_ratios=[2.3, key_height])
    panel.step([seconds[name] for name in front], [scores[name] for name in front], where="pre", color=GREY)
    for rank, name in reversed(list(enumerate(ranked, 1))):  # the better of two close ones lies on top
        colour, place = BLUE if name in front else SLATE, (seconds[name], scores[name])
        panel.plot(*place, "o", color=colour, markersize=12, markeredgecolor="white")
        panel.text(*place, str(rank), color="white", size=7.5, ha="center", va="center_baseline")
        for left, text in ((0, str(rank)), (0.07, score_text(metric, scores[name])), (0.24, shortened(name, 36))):
            key.text(left, rank, text, color=colour, va="center")
    key.set_ylim(len(ranked) + 0.5, 0.5)
    key.set_axis_off()
    panel.set(xscale="log", xlabel=f"Training\n{shortened(clock, 52)}")
    panel.margins(0.08)
    panel.minorticks_off()
    panel.xaxis.set_major_formatter("{x:,g}")
    metric_axis(panel.yaxis, metric, metric_title(metric))
    panel.grid()
