"""The tables of a study of named variants: the baseline's results, and each variant's change from it."""

import math
from collections.abc import Sequence

from mpsim.model.tasks.metrics import MAJORITY
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.stats.inference import CONFIDENCE, Verdict
from mpsim.pipeline.stats.noise import FEWEST_SEEDS

from ..changes import Change, changes_of, margin_of
from ..formats.page import Block, Cell, Line, Table
from ..results import ReportedStudy
from ..trials import Trials
from . import cells
from .cells import NO_FIGURE, metric_title, score_cell, shown_metrics, size_text
from .notes import origin_note, section

_INTERVAL = f"{CONFIDENCE:.0%} interval"
_IDENTICAL = (
    "Identical to the baseline: with each seed, every prediction is the baseline's. Check that what the variant sets "
    "reaches the model."
)


def variant_tables(study: ReportedStudy) -> list[Block]:
    """The tables of each task, but for those that a paper's tables make needless."""
    blocks = []
    for task, trials in study.tasks.items():
        unshown, changes = unshown_variants(study, task), changes_of(study, task)
        name, baseline = study.variants(task)[0], study.baseline(task)
        if name in unshown:
            blocks += results_table(f"Results on {study.title_of(task)}", name, baseline, study)
        blocks += _confusion(study, task)
        has_verdicts = trials.seed_count >= FEWEST_SEEDS and any(change.ablation for change in changes)
        if changes and (unshown or has_verdicts or _any_identical(changes)):
            blocks += _changes_table(study, task, changes)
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
    notes = [origin_note(_split_note(trials), trials)]
    table = Table(header, rows, notes, name=f"results-{safe_name(trials.rows[0].task)}", strong=0)
    return section(title, table, trials)


def _confusion(study: ReportedStudy, task: str) -> list[Block]:
    name, trials = study.variants(task)[0], study.baseline(task)
    ensemble = study.results.derived.ensemble(trials)
    if not (ensemble and trials.records[0].trial.target.classes):
        return []
    header, *counts = cells.confusion_rows(trials.records[0].trial.target.classes, ensemble.counts)
    rows: list[Line] = [[label, *(Cell(count, trials.finished.ids) for count in row)] for label, *row in counts]
    note = f"The {ensemble.split} pairs, by their class and by the likeliest class of {name}, averaged over its seeds."
    table = Table(header, rows, [note], name=f"confusion-{safe_name(task)}")
    return section(f"Confusion matrix on {study.title_of(task)}", table, trials)


def _changes_table(study: ReportedStudy, task: str, changes: Sequence[Change]) -> list[Block]:
    """Each variant against the baseline. Beside a paper's changes there is room for the headline metric only."""
    used, baseline = study.tasks[task], study.variants(task)[0]
    citation = next((one.ablation.citation for one in changes if one.ablation and one.quoted is not None), None)
    metrics = [used.headline] if citation else shown_metrics(used)
    rows: list[dict[str, str | Cell]] = [{"Variant": baseline, **_scores(study.baseline(task), used.split, metrics)}]
    for change in changes:
        label = f"{change.variant} (removed: {change.label})" if change.ablation else change.variant
        row: dict[str, str | Cell] = {"Variant": label, **_scores(change.trials, used.split, metrics)}
        row["Quoted change"] = NO_FIGURE if change.quoted is None else size_text(change.metric, change.quoted, "+")
        row["Change"] = cells.change_cell(change)
        if used.seed_count >= FEWEST_SEEDS or _any_identical(changes):
            row |= _judgement(change)
        rows.append(row)
    header = [column for column in rows[-1] if citation or not column.startswith("Quoted")]
    meaning = f"Change: the difference from {baseline} in {cells.change_title(used.headline)}, seed by seed."
    notes = [
        origin_note(f"{_split_note(used)} {meaning}", used, citation),
        *_judgement_notes(study, task, changes),
        *_differences_note(study.baseline(task), changes),
    ]
    grid = [[row.get(column, "") for column in header] for row in rows]
    title = f"{'Ablations' if all(change.ablation for change in changes) else 'Variants'} on {study.title_of(task)}"
    return section(title, Table(header, grid, notes, name=f"changes-{safe_name(task)}", strong=0), used)


def _judgement(change: Change) -> dict[str, str | Cell]:
    """The cells that say what the tests found, by column."""
    columns = _INTERVAL, "Holm's p", "Verdict", "Quoted ruled out", "Seeds needed"
    row: dict[str, str | Cell] = dict.fromkeys(columns, NO_FIGURE)
    judged = change.judgement
    if not judged:
        return row | {"Verdict": Cell(change.verdict, change.compared if change.verdict == Verdict.IDENTICAL else [])}
    interval = " to ".join(size_text(change.metric, end, sign="+") for end in judged.interval[1:])
    texts = {_INTERVAL: interval, "Holm's p": cells.p_text(judged.p), "Verdict": change.verdict}
    if judged.rules_out_quoted is not None:
        texts["Quoted ruled out"] = "yes" if judged.rules_out_quoted else "no"
    if judged.seeds_needed == math.inf:
        texts["Seeds needed"] = f"{change.trials.split} set too small"
    elif judged.seeds_needed:
        texts["Seeds needed"] = f"{judged.seeds_needed:,.0f}"
    return row | {column: Cell(text, change.compared) for column, text in texts.items()}


def _judgement_notes(study: ReportedStudy, task: str, changes: Sequence[Change]) -> list[str]:
    used, notes = study.tasks[task], []
    if used.seed_count < FEWEST_SEEDS:
        notes.append(f"Too few seeds for intervals and verdicts: they need {FEWEST_SEEDS}.")
    elif any(change.judgement for change in changes):
        notes.append(
            f"Each interval covers seed noise, pooled over the variants, and the sampling of {used.split} "
            f"{used.units}, for that change alone. Each test needs p below {1 - CONFIDENCE:.2f} after Holm's "
            f"correction for this table's {counted(len(changes), 'change')}; the p shown is for no change."
        )
        margin = cells.margin_text(used.headline, margin_of(study, task))
        meanings = f"Negligible: within {margin} of {study.variants(task)[0]}, which comes before any other verdict."
        if any(change.quoted is not None for change in changes):
            meanings += (
                " Confirmed and reversed judge the quoted change's direction, and ruled out its size, for this recipe "
                "alone and as if the quoted figure had no noise."
            )
        if any(change.verdict == Verdict.UNCLEAR for change in changes):
            meanings += " Seeds needed: about how many in all would give a verdict, if any number would."
        notes.append(meanings)
    return [*notes, _IDENTICAL] if _any_identical(changes) else notes


def _differences_note(baseline: Trials, changes: Sequence[Change]) -> list[str]:
    """What each variant changes: its system, and its settings against that system's first variant.

    A paper's ablation says so in its label.
    """
    if not baseline.records:
        return []
    base, described = baseline.records[0].trial, []
    first_settings = {base.system: flatten(base.settings)}
    for change in changes:
        if change.ablation or not change.trials.records:
            continue
        trial = change.trials.records[0].trial
        settings = flatten(trial.settings)
        before = first_settings.setdefault(trial.system, settings)
        differences = [f"the system {trial.system}"] if trial.system != base.system else []
        differences += [f"{key} {value}" for key, value in settings.items() if before.get(key) != value]
        described.append(f"{change.variant}: {', '.join(differences) or 'nothing'}")
    return [f"What each variant changes. {'; '.join(described)}."] if described else []


def _any_identical(changes: Sequence[Change]) -> bool:
    return any(change.verdict == Verdict.IDENTICAL for change in changes)


def _split_note(trials: Trials) -> str:
    tracked = any(part.startswith("test-") for record in trials.records for part in record.result.metrics)
    return f"On the {trials.split} split{', as the mean of its tracks' if tracked else ''}."


def _scores(trials: Trials, split: str, metrics: list[str]) -> dict[str, Cell]:
    """A cell for each metric, by its title. Where no trial has finished, one cell says why."""
    scores = {metric_title(metric): score_cell(trials, split, metric) for metric in metrics}
    return scores or {"Score": Cell(trials.absence)}
