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
from ..formats.page import Block, Cell, Table
from ..results import ReportedStudy
from ..trials import Trials
from .cells import (
    NO_FIGURE,
    change_cell,
    change_title,
    confusion_rows,
    ensemble_cell,
    margin_text,
    metric_title,
    p_text,
    score_cell,
    score_text,
    shown_metrics,
    size_text,
)
from .notes import origin_note, section

_TOO_FEW_SEEDS = f"Too few seeds for intervals and verdicts: they need {FEWEST_SEEDS}."
_IDENTICAL = (
    "Identical to the baseline: with each seed, every prediction is the baseline's. Check that what the variant sets "
    "reaches the model."
)


def variant_tables(study: ReportedStudy) -> list[Block]:
    """The tables of each task, but for those that a paper's tables make needless."""
    blocks = []
    for task, trials in study.tasks.items():
        unshown, changes = unshown_variants(study, task), changes_of(study, task)
        if study.variants(task)[0] in unshown:
            blocks += _baseline_results(study, task)
        blocks += _confusion(study, task)
        has_verdicts = trials.seed_count >= FEWEST_SEEDS and any(change.ablation for change in changes)
        if changes and (unshown or has_verdicts or _any_identical(changes)):
            blocks += _changes_table(study, task, changes)
    return blocks


def unshown_variants(study: ReportedStudy, task: str) -> set[str]:
    """The study's variants on a task that no paper's table has."""
    return set(study.variants(task)).difference(*(paper.shown(study, task) for paper in study.results.papers))


def results_table(title: str, name: str, trials: Trials, more: Sequence[Sequence[str | Cell]] = ()) -> list[Block]:
    """One configuration's scores and, where there are classes, what always naming the largest would score."""
    metrics = shown_metrics(trials)
    rows: list[Sequence[str | Cell]] = [[name, *_scores(trials, trials.split, metrics)], *more]
    if majority := trials.scores(trials.split, MAJORITY):
        cells = [score_text(metric, majority[0]) if metric == "accuracy" else NO_FIGURE for metric in metrics]
        rows.append(["Always the majority class", *cells])
    notes, file = [origin_note(_split_note(trials), trials)], f"results-{safe_name(trials.values('task')[0])}"
    return section(title, Table(["Model", *_titles(metrics)], rows, notes, name=file, strong=0), trials)


def _baseline_results(study: ReportedStudy, task: str) -> list[Block]:
    name, trials = study.variants(task)[0], study.baseline(task)
    cells = [ensemble_cell(study.results.derived, trials, metric) for metric in shown_metrics(trials)]
    ensemble: list[str | Cell] = [f"{name}, ensemble: the mean of the seeds' predictions", *cells]
    return results_table(f"Results on {study.title_of(task)}", name, trials, [ensemble] * (len(trials.finished) > 1))


def _confusion(study: ReportedStudy, task: str) -> list[Block]:
    name, trials = study.variants(task)[0], study.baseline(task)
    ensemble = study.results.derived.ensemble(trials)
    if not (ensemble and (classes := trials.records[0].trial.target.classes)):
        return []
    header, *rows = confusion_rows(classes, ensemble.counts)
    cells: list[list[str | Cell]] = [
        [label, *(Cell(n, trials.finished.ids) for n in counts)] for label, *counts in rows
    ]
    note = f"The {ensemble.split} pairs, by their class and by the likeliest class of {name}, averaged over its seeds."
    table = Table(header, cells, [note], name=f"confusion-{safe_name(task)}")
    return section(f"Confusion matrix on {study.title_of(task)}", table, trials)


def _changes_table(study: ReportedStudy, task: str, changes: Sequence[Change]) -> list[Block]:
    """Each variant against the baseline. Beside a paper's changes there is room for the headline metric only."""
    used, baseline = study.tasks[task], study.variants(task)[0]
    citation = next((one.ablation.citation for one in changes if one.ablation and one.quoted is not None), None)
    quotes, enough_seeds = citation is not None, used.seed_count >= FEWEST_SEEDS
    tested = enough_seeds or _any_identical(changes)
    metrics = [used.headline] if quotes else shown_metrics(used)
    header = ["Variant", *_titles(metrics), *["Quoted change"] * quotes, "Change"]
    header += [
        f"{CONFIDENCE:.0%} interval",
        "Holm's p",
        "Verdict",
        *["Quoted ruled out"] * quotes,
        "Seeds needed",
    ] * tested
    scores = _scores(study.baseline(task), used.split, metrics)
    rows: list[list[str | Cell]] = [[baseline, *scores, *[""] * (len(header) - 1 - len(scores))]]
    for change in changes:
        label = change.variant + (f" (removed: {change.label})" if change.ablation else "")
        quoted = NO_FIGURE if change.quoted is None else size_text(change.metric, change.quoted, sign="+")
        scores = _scores(change.trials, used.split, metrics)
        rows.append([label, *scores, *[quoted] * quotes, change_cell(change), *_judgement(change, quotes) * tested])
    meaning = f"Change: the difference from {baseline} in {change_title(used.headline)}, seed by seed."
    notes = [
        origin_note(f"{_split_note(used)} {meaning}", used, citation),
        *(_judgement_notes(study, task, changes, quotes) if enough_seeds else [_TOO_FEW_SEEDS]),
        *[_IDENTICAL] * _any_identical(changes),
        *_differences_note(study.baseline(task), changes),
    ]
    title = f"{'Ablations' if all(change.ablation for change in changes) else 'Variants'} on {study.title_of(task)}"
    return section(title, Table(header, rows, notes, name=f"changes-{safe_name(task)}", strong=0), used)


def _differences_note(baseline: Trials, changes: Sequence[Change]) -> list[str]:
    """What each variant changes: its system, or else its settings. A paper's ablation says so in its label."""
    if not baseline.records:
        return []
    base, described = baseline.records[0].trial, []
    before = flatten(base.settings)
    for change in changes:
        if change.ablation or not change.trials.records:
            continue
        trial = change.trials.records[0].trial
        settings = [f"{key} {value}" for key, value in flatten(trial.settings).items() if before.get(key) != value]
        what = f"the system {trial.system}" if trial.system != base.system else ", ".join(settings) or "nothing"
        described.append(f"{change.variant}: {what}")
    return [f"What each variant changes. {'; '.join(described)}."] if described else []


def _any_identical(changes: Sequence[Change]) -> bool:
    return any(change.verdict == Verdict.IDENTICAL for change in changes)


def _judgement(change: Change, quotes: bool) -> list[str | Cell]:
    if not (judged := change.judgement):
        traced = change.compared if change.verdict == Verdict.IDENTICAL else []
        return [NO_FIGURE, NO_FIGURE, Cell(change.verdict, traced), *[NO_FIGURE] * quotes, NO_FIGURE]
    low, high = (size_text(change.metric, end, sign="+") for end in (judged.interval.low, judged.interval.high))
    ruled_out = {None: NO_FIGURE, True: "yes", False: "no"}[judged.rules_out_quoted]
    needed = NO_FIGURE if judged.seeds_needed is None else f"{judged.seeds_needed:,.0f}"
    if judged.seeds_needed == math.inf:
        needed = f"{change.trials.split} set too small"
    texts = f"{low} to {high}", p_text(judged.p), change.verdict, *[ruled_out] * quotes, needed
    return [text if text == NO_FIGURE else Cell(text, change.compared) for text in texts]


def _judgement_notes(study: ReportedStudy, task: str, changes: Sequence[Change], quotes: bool) -> list[str]:
    used = study.tasks[task]
    if not any(change.judgement for change in changes):
        return []
    tests = (
        f"Each interval covers seed noise, pooled over the variants, and the sampling of {used.split} {used.units}, "
        f"for that change alone. Each test needs p below {1 - CONFIDENCE:.2f} after Holm's correction for this table's "
        f"{counted(len(changes), 'change')}; the p shown is for no change."
    )
    margin = margin_text(used.headline, margin_of(study, task))
    meanings = f"Negligible: within {margin} of {study.variants(task)[0]}, which comes before any other verdict."
    if quotes:
        meanings += (
            " Confirmed and reversed judge the quoted change's direction, and ruled out its size, for this recipe "
            "alone and as if the quoted figure had no noise."
        )
    if any(change.verdict == Verdict.UNCLEAR for change in changes):
        meanings += " Seeds needed: about how many in all would give a verdict, if any number would."
    return [tests, meanings]


def _split_note(trials: Trials) -> str:
    tracked = any(part.startswith("test-") for record in trials.records for part in record.result.metrics)
    return f"On the {trials.split} split{', as the mean of its tracks' if tracked else ''}."


def _titles(metrics: list[str]) -> list[str]:
    return [metric_title(metric) for metric in metrics] or ["Score"]


def _scores(trials: Trials, split: str, metrics: list[str]) -> list[Cell]:
    return [score_cell(trials, split, metric) for metric in metrics] or [Cell(trials.absence)]
