"""The tables of a study of named variants: the paper's where they apply, and the like for all else."""

from collections.abc import Sequence

from . import paper
from .exports import Run, Study
from .facts import provenance_notes, sample_caution, seeds_note
from .page import Block, Heading, Row, Table
from .paper_tables import paper_tables, paper_tasks
from .scores import (
    MAJORITY,
    absence,
    change_cell,
    change_title,
    headline_of,
    metric_title,
    metrics_of,
    score_cell,
    score_text,
    split_of,
)


def variant_tables(study: Study) -> list[Block]:
    blocks = paper_tables(study)
    in_paper_tables = paper_tasks(study)
    for task in study.tasks:
        baseline, *others = variants_of(study, task)
        if task in in_paper_tables:
            title, others = paper.RESULTS[task].title, [name for name in others if name not in paper.ABLATIONS]
        else:
            title = task
            blocks += [Heading(f"Results on {task}"), *results_table(baseline, study.select(task, baseline))]
        if others:
            kind = "Ablations" if set(others) <= paper.ABLATIONS.keys() else "Variants"
            blocks += [Heading(f"{kind} on {title}"), *_comparison(study, task, baseline, others)]
    return blocks


def variants_of(study: Study, task: str) -> list[str]:
    """The first is the baseline: `full`, or else the first that the study names."""
    names = dict.fromkeys(run.entry.variant for run in study.select(task))
    return sorted(names, key=lambda name: name != paper.BASELINE)


def results_table(name: str, runs: Sequence[Run]) -> list[Block]:
    """One configuration's scores and, for a binary task, what always giving the commoner answer would score."""
    split = split_of(runs)
    metrics = metrics_of(runs, split)
    rows = [Row([name, *_scores(runs, split, metrics)], strong=True)]
    if majority := next((run.metrics(split)[MAJORITY] for run in runs if MAJORITY in run.metrics(split)), None):
        cells = [score_text(metric, majority) if metric == "accuracy" else "–" for metric in metrics]
        rows.append(Row(["Always the majority class", *cells]))
    notes = [f"On the {split} split.", *seeds_note(runs), *provenance_notes(runs)]
    return [*sample_caution(runs), Table(["Model", *_titles(metrics)], rows, notes)]


def _comparison(study: Study, task: str, baseline: str, others: list[str]) -> list[Block]:
    runs = {name: study.select(task, name) for name in [baseline, *others]}
    used = [run for variant in runs.values() for run in variant]
    split, judge = split_of(used), headline_of(used) or "score"
    metrics = metrics_of(used, split)
    rows = [Row([baseline, *_scores(runs[baseline], split, metrics), ""], strong=True)]
    for name in others:
        known = paper.ABLATIONS.get(name) if study.manifest.system == paper.SYSTEM else None
        label = f"{name} (removed: {known.component})" if known else name
        change = change_cell(runs[name], runs[baseline], split, judge)
        rows.append(Row([label, *_scores(runs[name], split, metrics), change]))
    meaning = f"On the {split} split. Change: the difference from {baseline} in {change_title(judge)}."
    notes = [meaning, *seeds_note(used), *provenance_notes(used)]
    return [*sample_caution(used), Table(["Variant", *_titles(metrics), "Change"], rows, notes)]


def _titles(metrics: list[str]) -> list[str]:
    return [metric_title(metric) for metric in metrics] or ["Score"]


def _scores(runs: Sequence[Run], split: str, metrics: list[str]) -> list[str]:
    return [score_cell(runs, split, metric) for metric in metrics] or [absence(runs)]
