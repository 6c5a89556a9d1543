"""The papers' systems side by side: their scores on each task, and what they cost."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.embeddings.settings import ENCODERS
from mpsim.pipeline.report.figures.costs import Priced, score_against_cost
from mpsim.pipeline.report.figures.drawing import picture
from mpsim.pipeline.report.formats.page import Block, Caution, Cell, Gallery, Heading, Picture, Table
from mpsim.pipeline.report.paper import Paper
from mpsim.pipeline.report.results import ReportData
from mpsim.pipeline.report.tables.cells import NO_FIGURE, metric_title, score_cell
from mpsim.pipeline.report.tables.notes import inputs_of, sample_caution, with_sources
from mpsim.pipeline.report.trials import Trials
from mpsim.pipeline.trial.record import Record

from . import semeval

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
}
_LEAK = "† A pretrained encoder may have seen these sentences, even the test pairs, so its scores may be too high."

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
    task_titles = {"stsb": "STS Benchmark"}

    def overview(self, results: ReportData) -> list[Block]:
        entrants: Entrants = {}
        studies = {study.name: study for study in results.studies_of_variants}
        names = [name for name in self.companions if name in studies]
        comparable = results.trials.where(study=names).of_one_version()
        for study in (studies[name] for name in names):
            for task in study.tasks:
                main = results.trials.where(study=results.main_study, task=task)
                for variant in study.variants(task):
                    trials = _with_more_seeds(comparable.where(study=study.name, task=task, variant=variant), main)
                    entrants.setdefault(_LABELS.get(variant, variant), {})[task] = trials
        if not entrants:
            return []
        used = Trials.join(trials for tasks in entrants.values() for trials in tasks.values())
        columns = sorted(
            map(_column, used.by("task").values()), key=lambda one: (*_TASK_ORDER, one.task).index(one.task)
        )
        pictures = [one for column in columns if (one := _picture(entrants, column, used))]
        return [
            Heading("The systems compared"),
            *sample_caution(used),
            *[Caution(_LEAK)] * _reads_an_encoder(used),
            _table(entrants, columns, used, with_encoders=_ENCODERS_STUDY in results.studies),
            *[Gallery(pictures, _caption(used))] * bool(pictures),
        ]


def _with_more_seeds(trials: Trials, others: Trials) -> Trials:
    """Add the finished `others` that differ from these in nothing but the seed."""

    def unseeded(record: Record) -> str:
        return record.trial.model_copy(update={"seed": 0}).id

    wanted = set(map(unseeded, trials.records))
    alike = [record.trial.id for record in others.finished.records if unseeded(record) in wanted]
    return (trials + others.where(trial_id=alike)).distinct


def _column(trials: Trials) -> _Column:
    [task], [title], split = trials.values("task"), trials.values("task_title"), trials.split
    if task == semeval.TASK:
        title, split = "2017 track 5", semeval.ENGLISH
    return _Column(task, title + " (dev)" * (split == "dev"), split, trials.headline)


def _table(entrants: Entrants, columns: Sequence[_Column], used: Trials, *, with_encoders: bool) -> Table:
    timed = max(columns, key=lambda one: sum(bool(_mean_costs(tasks.get(one.task))) for tasks in entrants.values()))
    rows: list[list[str | Cell]] = []
    for label, tasks in entrants.items():
        trials = Trials.join(tasks.values())
        scores = [_score(tasks[column.task], column) if column.task in tasks else NO_FIGURE for column in columns]
        rows.append(
            [label + " †" * _reads_an_encoder(trials), inputs_of(trials), *scores, *_costs(tasks.get(timed.task))]
        )
    header = ["System", "Vectors", *(column.title for column in columns), "Training, s", "Pairs/s", "Size, MB"]
    notes = [_scores_note(columns, used), _costs_note(timed, used)]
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


def _mean_costs(trials: Trials | None) -> list[float]:
    """Seconds of training, pairs scored a second, and megabytes. Empty if none were measured."""
    costs = [record.result.cost for record in (trials.records if trials else []) if record.result.cost]
    figures = [(cost.train_seconds, cost.scored_pairs_per_second, cost.model_bytes / 1e6) for cost in costs]
    return [fmean(column) for column in zip(*figures, strict=True)]


def _costs(trials: Trials | None) -> list[Cell]:
    if trials and (costs := _mean_costs(trials)):
        return [Cell(_rough(figure), trials.finished.ids) for figure in costs]
    return [Cell(trials.absence if trials and not trials.finished else NO_FIGURE)] * 3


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


def _clock(used: Trials) -> str:
    devices = sorted({record.provenance.device for record in used.records})
    return "CPU seconds" if devices == ["cpu"] else f"CPU seconds on a CPU, else elapsed (run on {', '.join(devices)})"


def _caption(used: Trials) -> str:
    return (
        "Each task's test scores against the time of training on it. No system that trained faster beats a blue one. "
        f"Times are {_clock(used)}, on whichever machine ran the trial."
    )


def _costs_note(timed: _Column, used: Trials) -> str:
    return (
        f"Training time, scoring speed and size are those on {timed.title}. Times are {_clock(used)}, and leave out "
        "tokenising and building word tables. Size leaves out the vectors that a system reads, a frozen encoder too."
    )


def _picture(entrants: Entrants, column: _Column, used: Trials) -> Picture | None:
    models = [
        Priced(label, fmean(scores), costs[0])
        for label, tasks in entrants.items()
        if (costs := _mean_costs(tasks.get(column.task)))
        and (scores := tasks[column.task].scores(column.split, column.metric))
    ]
    name = f"systems-{safe_name(column.title.lower().replace(' ', '-'))}"
    draw = partial(score_against_cost, models=models, metric=column.metric)
    return picture(name, column.title, used, draw) if models else None
