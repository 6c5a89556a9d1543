"""The tables of a study of named variants: the baseline's results, and each variant's change from it."""

from collections.abc import Sequence
from dataclasses import replace

from mpsim.model.tasks.metrics import MAJORITY
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.stats.noise import FEWEST_SEEDS

from ..changes import Change, changes_of
from ..formats.page import Block, Cell, Line, Table
from ..results import ReportedStudy
from ..trials import Trials
from . import cells, verdicts
from .cells import NO_FIGURE, metric_title, score_cell, shown_metrics, size_text
from .factors import factor_tables
from .notes import origin_note, section


def variant_tables(study: ReportedStudy) -> list[Block]:
    """The tables of each task, but for those that a paper's tables make needless."""
    blocks = []
    for task, trials in study.tasks.items():
        unshown, changes = unshown_variants(study, task), changes_of(study, task)
        name, baseline = study.variants(task)[0], study.baseline(task)
        blocks += factor_tables(study, task)
        if name in unshown:
            blocks += results_table(f"Results on {study.title_of(task)}", study.label_of(name), baseline, study)
        blocks += _confusion(study, task)
        has_verdicts = trials.seed_count >= FEWEST_SEEDS and any(change.ablation for change in changes)
        if changes and (unshown or has_verdicts or verdicts.any_identical(changes)):
            blocks += _changes_table(study, task, changes)
        blocks += verdicts.track_table(study, task, changes_of, "Variant", "Change")
    return blocks


def unshown_variants(study: ReportedStudy, task: str) -> set[str]:
    """The study's variants on a task that no paper's table has."""
    return set(study.variants(task)).difference(*(paper.shown(study, task) for paper in study.results.papers))


def results_table(title: str, name: str, trials: Trials, study: ReportedStudy) -> list[Block]:
    """One configuration's scores, a baseline's ensemble, and what always naming the largest class would score."""
    metrics = shown_metrics(trials)
    rows: list[Line] = [[name, *_scores(trials, trials.split, metrics).values()]]
    if study.manifest.kind == "variants" and len(trials.finished) > 1:
        ensemble = [cells.ensemble_cell(study.results.derived, trials, metric) for metric in metrics]
        rows.append([f"{name}, ensemble: the mean of the seeds' predictions", *ensemble])
    majority = trials.scores(trials.split, MAJORITY)
    if majority:
        accuracy = cells.score_text("accuracy", majority[0])
        rows.append(["Always the majority class", *(accuracy if each == "accuracy" else NO_FIGURE for each in metrics)])
    header = ["Model", *_scores(trials, trials.split, metrics)]
    notes = [origin_note(verdicts.split_note(trials), trials)]
    table = Table(header, rows, notes, name=f"results-{safe_name(trials.rows[0].task)}", strong=0)
    return section(title, table, trials)


def _confusion(study: ReportedStudy, task: str) -> list[Block]:
    name, trials = study.label_of(study.variants(task)[0]), study.baseline(task)
    ensemble = study.results.derived.ensemble(trials)
    if not (ensemble and trials.records[0].trial.target.classes):
        return []
    header, *counts = cells.confusion_rows(trials.records[0].trial.target.classes, ensemble.counts)
    rows: list[Line] = [[label, *(Cell(count, trials.finished.ids) for count in row)] for label, *row in counts]
    note = f"The {ensemble.split} pairs, by their class and by the likeliest class of {name}, averaged over its seeds."
    table = Table(header, rows, [note], name=f"confusion-{safe_name(task)}")
    return section(f"Confusion matrix on {study.title_of(task)}", table, trials)


def _changes_table(study: ReportedStudy, task: str, changes: Sequence[Change]) -> list[Block]:
    """Each variant against the baseline. Beside a paper's changes there is room for the judged metric only."""
    used, baseline, metric = study.tasks[task], study.label_of(study.variants(task)[0]), study.metric(task)
    citation = next((one.ablation.citation for one in changes if one.ablation and one.quoted is not None), None)
    metrics = [metric] if citation else shown_metrics(used)
    rows: list[verdicts.Columns] = [{"Variant": baseline, **_scores(study.baseline(task), used.split, metrics)}]
    for change in changes:
        label = f"{study.label_of(change.variant)} (removed: {change.label})" if change.ablation else change.label
        row: verdicts.Columns = {"Variant": label, **_scores(change.trials, used.split, metrics)}
        if citation:
            row["Quoted change"] = NO_FIGURE if change.quoted is None else size_text(metric, change.quoted, "+")
        row["Change"] = cells.change_cell(change)
        if used.seed_count >= FEWEST_SEEDS or verdicts.any_identical(changes):
            row |= verdicts.columns(change, with_quoted=bool(citation))
        rows.append(row)
    meaning = f"Change: the difference from {baseline} in {cells.change_title(metric)}, seed by seed."
    if study.manifest.factors:
        meaning = f"Each factor that ran alone, and the simplest combination. {meaning}"
    notes = [
        origin_note(f"{verdicts.split_note(used)} {meaning}", used, citation),
        *verdicts.notes(study, task, changes),
    ]
    title = f"{'Ablations' if all(change.ablation for change in changes) else 'Variants'} on {study.title_of(task)}"
    return section(title, replace(verdicts.table(rows, notes, f"changes-{safe_name(task)}"), strong=0), used)


def _scores(trials: Trials, split: str, metrics: list[str]) -> dict[str, Cell]:
    """A cell for each metric, by its title. Where no trial has finished, one cell says why."""
    scores = {metric_title(metric): score_cell(trials, split, metric) for metric in metrics}
    return scores or {"Score": Cell(trials.absence)}
