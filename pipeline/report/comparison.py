"""The systems side by side: their scores on each task, and what they cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.trial.result import Cost

from . import paper, semeval_paper
from .derived import finished
from .exports import MAIN_STUDY, Run, Study, records_of, select
from .facts import inputs_of, is_sample, provenance_notes, sample_caution
from .page import Block, Caution, Cell, Heading, Row, Table
from .scores import NO_FIGURE, absence, headline_of, ids_of, metric_title, score_cell, scores_of, split_of

SYSTEMS_STUDY, ENCODERS_STUDY = STUDIES = ("systems", "transformers")

_TUNED_ON_THE_POOL = {"twin_rnn", "doc2vec_mlp"}
_TASK_ORDER = ("sick", "msrvid", "msrp", "stsb", semeval_paper.TASK)
_LABELS = {
    paper.BASELINE: "MP-CNN",
    "twin-ours-glove": "Twin RNN, our variant",
    "doc2vec-ours": "doc2vec MLP, our variant",
    "aligner-ours-glove": "Aligner, our variant",
    "cosine-glove": "Cosine of mean vectors",
    "cosine-encoder": "Cosine of an encoder",
    "mpcnn-encoder": "MP-CNN on an encoder",
    "cross-encoder": "Cross-encoder",
}

# By a system's label, and then by task.
Entrants = dict[str, dict[str, list[Run]]]


@dataclass(frozen=True)
class Standing:
    """A system's means over its seeds on one task. `task` is a title for a reader."""

    task: str
    label: str
    metric: str
    score: float
    cost: Cost | None


@dataclass(frozen=True)
class _Column:
    task: str
    title: str
    split: str
    metric: str


def standings(studies: Sequence[Study]) -> list[Standing]:
    entrants = _entrants(studies)
    return [
        Standing(column.title, label, column.metric, fmean(scores), _mean_cost(tasks[column.task]))
        for column in _columns(entrants)
        for label, tasks in entrants.items()
        if (scores := scores_of(tasks.get(column.task, []), column.split, column.metric))
    ]


def comparison(studies: Sequence[Study]) -> list[Block]:
    if not (entrants := _entrants(studies)):
        return []
    columns = _columns(entrants)
    timed = max(columns, key=lambda one: sum(bool(_mean_cost(tasks.get(one.task, []))) for tasks in entrants.values()))
    rows, used = [], []
    for label, tasks in entrants.items():
        runs = [run for each in tasks.values() for run in each]
        scores = [_score(tasks[column.task], column) if column.task in tasks else NO_FIGURE for column in columns]
        name = label + " †" * _reads_an_encoder(runs)
        rows.append(Row([name, inputs_of(runs), *scores, *_costs(tasks.get(timed.task, []))]))
        used += runs
    header = ["System", "Vectors", *(column.title for column in columns), "Training, s", "Pairs/s", "Size, MB"]
    notes = [_scores_note(columns, used), _costs_note(timed, used)]
    if _TUNED_ON_THE_POOL & {run.entry.system for run in used} and not is_sample(used):
        notes.append(
            "The defaults of twin_rnn and doc2vec_mlp were chosen on the dev pairs of sts2017. Those hold no 2017 "
            "track, but some test pairs of MSRVID, MSRP and the STS Benchmark, which may flatter these two a little."
        )
    if not any(study.name == ENCODERS_STUDY for study in studies):
        notes.append(
            f"Systems on a pretrained encoder join this table once the optional study {ENCODERS_STUDY} has run."
        )
    leak = Caution(
        "† A pretrained encoder may have seen these sentences, even the test pairs, so its scores may be too high."
    )
    table = Table(header, rows, notes, labels=2, name="systems", sources=provenance_notes(used))
    return [Heading("The systems compared"), *sample_caution(used), *[leak] * _reads_an_encoder(used), table]


def _entrants(studies: Sequence[Study]) -> Entrants:
    entrants: Entrants = {}
    for study in (study for study in studies if study.name in STUDIES and study.manifest.kind == "variants"):
        for task in study.tasks:
            for variant in study.variants(task):
                runs = _with_more_seeds(study.select(task, variant), select(studies, MAIN_STUDY, task))
                entrants.setdefault(_LABELS.get(variant, variant), {})[task] = runs
    return entrants


def _with_more_seeds(runs: list[Run], others: Sequence[Run]) -> list[Run]:
    """Adds the finished trials that differ from these in nothing but the seed."""

    def unseeded(runs: Sequence[Run]) -> set[str]:
        return {record.trial.model_copy(update={"seed": 0}).id for record in records_of(runs)}

    wanted = unseeded(runs)
    alike = [run for run in finished(others) if unseeded([run]) <= wanted]
    return list({run.entry.trial_id: run for run in runs + alike}.values())


def _columns(entrants: Entrants) -> list[_Column]:
    names = dict.fromkeys(task for tasks in entrants.values() for task in tasks)
    columns = []
    for task in sorted(names, key=lambda task: (*_TASK_ORDER, task).index(task)):
        runs = [run for tasks in entrants.values() for run in tasks.get(task, [])]
        title, split = paper.title_of(task), split_of(runs)
        if task == semeval_paper.TASK:
            title, split = "2017 track 5", semeval_paper.ENGLISH
        columns.append(_Column(task, title + " (dev)" * (split == "dev"), split, headline_of(runs) or "score"))
    return columns


def _score(runs: Sequence[Run], column: _Column) -> Cell:
    cell, seeds = score_cell(runs, column.split, column.metric), len(finished(runs))
    return Cell(f"{cell} ({seeds})", cell.trials) if seeds == len(runs) > 1 else cell


def _mean_cost(runs: Sequence[Run]) -> Cost | None:
    if not (costs := [record.result.cost for record in records_of(runs) if record.result.cost]):
        return None
    return Cost(
        train_seconds=fmean(cost.train_seconds for cost in costs),
        scored_pairs_per_second=fmean(cost.scored_pairs_per_second for cost in costs),
        model_bytes=round(fmean(cost.model_bytes for cost in costs)),
    )


def _costs(runs: Sequence[Run]) -> list[Cell]:
    if not (cost := _mean_cost(runs)):
        return [Cell(absence(runs) if runs and not finished(runs) else NO_FIGURE)] * 3
    figures = (cost.train_seconds, cost.scored_pairs_per_second, cost.model_bytes / 1e6)
    return [Cell(_rough(figure), ids_of(finished(runs))) for figure in figures]


def _rough(figure: float) -> str:
    if figure >= 10:
        return f"{float(f'{figure:.3g}'):,.0f}"
    return f"{figure:.1f}" if figure >= 0.1 else "<0.1"


def _reads_an_encoder(runs: Sequence[Run]) -> bool:
    return any(ENCODER in record.provenance.sources for record in records_of(runs))


def _scores_note(columns: Sequence[_Column], used: Sequence[Run]) -> str:
    others = [column.title for column in columns if column.metric == "accuracy"]
    measure = metric_title("pearson") + (f" (accuracy for {', '.join(others)})" if others else "")
    several = len({run.entry.seed for run in used}) > 1
    seeds = "Mean ± standard deviation (seeds); any other figure is from" if several else "Each figure is from"
    return (
        f"{measure} on the test split, each system trained on that task's own training pairs. "
        f"{seeds} 1 seed, so small differences are noise."
    )


def _costs_note(timed: _Column, used: Sequence[Run]) -> str:
    devices = sorted({record.provenance.device for record in records_of(used)})
    clock = "CPU seconds" if devices == ["cpu"] else f"CPU seconds on a CPU, else elapsed (run on {', '.join(devices)})"
    return (
        f"Training time, scoring speed and size are those on {timed.title}. Times are {clock}, and leave out "
        "tokenising and building word tables. Size leaves out the vectors that a system reads, a frozen encoder too."
    )
