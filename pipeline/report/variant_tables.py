"""The tables of a study of named variants: the papers' where they apply, and the like for all else."""

from collections.abc import Sequence
from dataclasses import replace

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.stats.inference import CONFIDENCE, FEWEST_SEEDS

from . import paper, semeval_tables
from .changes import Change, changes_of, paper_tasks
from .derived import finished
from .exports import Run, Study
from .facts import provenance_notes, quoted_note, sample_caution, seeds_note, underived_note
from .page import Block, Cell, Heading, Row, Table
from .paper_tables import paper_tables
from .scores import (
    MAJORITY,
    NO_FIGURE,
    absence,
    change_title,
    ensemble_cell,
    metric_title,
    metrics_of,
    score_cell,
    score_text,
    seed_count,
    size_text,
    split_of,
)

_TOO_FEW_SEEDS = f"Too few seeds for intervals and verdicts: they need {FEWEST_SEEDS}."


def variant_tables(study: Study, studies: Sequence[Study]) -> list[Block]:
    blocks = paper_tables(study, studies) + semeval_tables.semeval_tables(study, studies)
    for task in study.tasks:
        if semeval_tables.shows_all(study, task):
            continue
        title, (baseline, *others) = paper.title_of(task), study.variants(task)
        if task not in paper_tasks(study):
            blocks += [Heading(f"Results on {title}"), *_baseline_results(study, task)]
        if others:
            kind = "Ablations" if set(others) <= paper.ABLATIONS.keys() else "Variants"
            if kind == "Ablations" and task in paper_tasks(study) and seed_count(study.select(task)) < FEWEST_SEEDS:
                continue  # Table 4 has all that there is to say
            blocks += [Heading(f"{kind} on {title}"), *_changes_table(study, task, baseline)]
    return blocks


def results_table(name: str, runs: Sequence[Run], more: Sequence[Row] = ()) -> list[Block]:
    """One configuration's scores and, for a binary task, what always giving the commoner answer would score."""
    split = split_of(runs)
    metrics = metrics_of(runs, split)
    rows = [Row([name, *_scores(runs, split, metrics)], strong=True), *more]
    if majority := next((run.metrics(split)[MAJORITY] for run in runs if MAJORITY in run.metrics(split)), None):
        cells = [score_text(metric, majority) if metric == "accuracy" else NO_FIGURE for metric in metrics]
        rows.append(Row(["Always the majority class", *cells]))
    notes = [" ".join([_split_note(runs), *seeds_note(runs)]), *underived_note(rows)]
    table = Table(["Model", *_titles(metrics)], rows, notes, sources=provenance_notes(runs))
    return [*sample_caution(runs), replace(table, name=f"results-{safe_name(runs[0].entry.task)}")]


def _baseline_results(study: Study, task: str) -> list[Block]:
    name, runs = study.variants(task)[0], study.baseline(task)
    cells = [ensemble_cell(study.derived, runs, metric) for metric in metrics_of(runs, split_of(runs))]
    ensemble = Row([f"{name}, ensemble: the mean of the seeds' predictions", *cells])
    return results_table(name, runs, [ensemble] if len(finished(runs)) > 1 else [])


def _changes_table(study: Study, task: str, baseline: str) -> list[Block]:
    """Beside the paper's changes there is room for the headline metric only."""
    used, changes = study.select(task), changes_of(study, task)
    split, judge = split_of(used), changes[0].metric
    quotes, tested = any(change.quoted is not None for change in changes), seed_count(used) >= FEWEST_SEEDS
    metrics = [judge] if quotes else metrics_of(used, split)
    header = ["Variant", *_titles(metrics), *["Quoted change"] * quotes, "Change"]
    header += [f"{CONFIDENCE:.0%} interval", "Holm's p", "Verdict"] * tested
    scores = _scores(study.baseline(task), split, metrics)
    rows = [Row([baseline, *scores, *[""] * (len(header) - 1 - len(scores))], strong=True)]
    for change in changes:
        label = change.variant + (f" (removed: {change.label})" if change.label != change.variant else "")
        quoted = NO_FIGURE if change.quoted is None else size_text(judge, change.quoted, sign="+")
        scores = _scores(study.select(task, change.variant), split, metrics)
        rows.append(Row([label, *scores, *[quoted] * quotes, change.cell, *_judgement(change) * tested]))
    meaning = f"Change: the difference from {baseline} in {change_title(judge)}, seed by seed."
    notes = [
        " ".join([_split_note(used), meaning, *[quoted_note(paper.CITATION)] * quotes, *seeds_note(used)]),
        _judgement_note(len(changes), split, quotes) if tested else _TOO_FEW_SEEDS,
        *underived_note(rows),
    ]
    table = Table(header, rows, notes, name=f"changes-{safe_name(task)}", sources=provenance_notes(used))
    return [*sample_caution(used), table]


def _judgement(change: Change) -> list[str | Cell]:
    if change.interval is None or change.p is None:
        return [NO_FIGURE, NO_FIGURE, change.verdict]
    interval = " to ".join(size_text(change.metric, end, sign="+") for end in change.interval)
    p = f"{change.p:.3f}" if change.p >= 0.001 else "<0.001"
    return [Cell(text, change.trials) for text in (interval, p, change.verdict)]


def _judgement_note(family: int, split: str, quotes: bool) -> str:
    return (
        f"Each interval covers seed noise and the sampling of {split} pairs, for that change alone. The verdict needs "
        f"p below {1 - CONFIDENCE:.2f} after Holm's correction for this table's {counted(family, 'change')}"
        + (", and judges the quoted change's direction, not its size." if quotes else ".")
    )


def _split_note(runs: Sequence[Run]) -> str:
    split = split_of(runs)
    tracked = any(part.startswith("test-") for run in runs if run.record for part in run.record.result.metrics)
    return f"On the {split} split{', as the mean of its tracks' if tracked else ''}."


def _titles(metrics: list[str]) -> list[str]:
    return [metric_title(metric) for metric in metrics] or ["Score"]


def _scores(runs: Sequence[Run], split: str, metrics: list[str]) -> list[Cell]:
    return [score_cell(runs, split, metric) for metric in metrics] or [Cell(absence(runs))]
