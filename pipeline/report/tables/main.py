"""A study's main table, fit for a paper: a row for each variant, and a column for each task."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from mpsim.model.tasks.metrics import metric_named
from mpsim.pipeline.stats.inference import CONFIDENCE, Verdict
from mpsim.pipeline.trial.manifest import factors_in

from ..changes import Change, changes_of
from ..formats.page import Block, Cell, Heading, Line, Table
from ..results import ReportedStudy
from ..trials import joined
from .cells import NO_FIGURE, bare_score_cell, margin_text, title_with_unit
from .differences import factor_differences, variant_differences
from .notes import origin_note, provenance_notes, sample_caution

_HIGHER, _LOWER, _NEGLIGIBLE, _IDENTICAL = "↑", "↓", "≈", "="
_CLEAR = Verdict.BETTER, Verdict.WORSE, Verdict.CONFIRMED, Verdict.REVERSED
_LONGEST_CHANGE = 80  # characters


@dataclass(frozen=True)
class _Column:
    """A task, or the test track `track` of one."""

    study: ReportedStudy
    task: str
    title: str
    track: str | None = None

    @cached_property
    def metric(self) -> str:
        return self.study.metric(self.task)

    @cached_property
    def changes(self) -> dict[str, Change]:
        return {change.variant: change for change in changes_of(self.study, self.task, self.track)}

    def cell(self, variant: str) -> Cell:
        trials, digits = self.study.select(self.task, variant), self.study.manifest.digits
        cell = bare_score_cell(trials, self.track or self.study.tasks[self.task].split, self.metric, digits)
        return replace(cell, mark=_mark(self.changes[variant])) if variant in self.changes else cell


def main_table(study: ReportedStudy, tasks: Sequence[str] | None = None, name: str = "variants") -> list[Block]:
    """Each variant's score on each task, with what it changed and a mark for its verdict against the baseline.

    Args:
        study: A study of variants or of factors.
        tasks: The tasks to show. By default, all.
        name: That of the table's files.
    """
    tasks = list(study.tasks) if tasks is None else tasks
    if not tasks:
        return []
    columns = [column for task in tasks for column in _columns(study, task)]
    used = joined(study.tasks[task] for task in tasks)
    variants = sorted(used.values("variant"), key=lambda variant: variant != study.manifest.baseline)
    labels, remarks = _label_columns(study, variants)
    rows: list[Line] = [
        [*texts, *(column.cell(variant) for column in columns)]
        for variant, *texts in zip(variants, *labels.values(), strict=True)
    ]
    header = [*labels, *(column.title for column in columns)]
    origin = origin_note(_metrics_sentence(study, tasks), used)
    notes = list(filter(None, [origin, _marks_note(study, columns), _untested_note(columns), _factors_note(study)]))
    sources = [*remarks, *provenance_notes(used)]
    table = Table(header, rows, notes, len(labels), name, sources, caption=study.manifest.description, for_paper=True)
    return [Heading("Variants by task"), *sample_caution(used), table]


def _columns(study: ReportedStudy, task: str) -> Iterator[_Column]:
    title, tracks = study.title_of(task), study.tasks[task].tracks
    if len(tracks) > 1:
        for track in tracks:
            yield _Column(study, task, f"{title} ({track.removeprefix('test-')})", track)
        title += " (mean)"
    yield _Column(study, task, title)


def _label_columns(study: ReportedStudy, variants: Sequence[str]) -> tuple[dict[str, list[str]], list[str]]:
    """The columns of text, by heading, and in full each change that was too long for its cell."""
    if study.manifest.factors:
        return {"Factors applied": [_combination(study, variant) for variant in variants]}, []
    labels = [study.label_of(variant) for variant in variants]
    if len(variants) == 1:
        return {"Variant": labels}, []
    differences, changes, remarks = variant_differences(study), [], []
    several_systems = len(study.trials.values("system")) > 1
    baselines = {row.variant: row.system for task in study.tasks for row in study.baseline(task)}
    for variant, label in zip(variants, labels, strict=True):
        if variant in baselines and not differences.get(variant):
            found = [f"baseline ({baselines[variant]})" if several_systems else "baseline"]
        else:
            found = differences.get(variant, [NO_FIGURE]) or ["nothing"]
        changes.append(_abridged(found))
        if changes[-1] != ", ".join(found):
            remarks.append(f"{label}: {', '.join(found)}.")
    return {"Variant": labels, "Change": changes}, remarks


def _combination(study: ReportedStudy, variant: str) -> str:
    label, factors = study.label_of(variant), " + ".join(map(study.label_of, factors_in(variant)))
    return label if label == factors else f"{label} ({factors or 'none'})"


def _abridged(differences: Sequence[str]) -> str:
    shown = list(differences)
    while len(shown) > 1 and len(", ".join(shown)) > _LONGEST_CHANGE:
        shown.pop()
    rest = len(differences) - len(shown)
    return ", ".join(shown) + (f" and {rest} more" if rest else "")


def _metrics_sentence(study: ReportedStudy, tasks: Sequence[str]) -> str:
    titles = defaultdict(list)
    for task in tasks:
        trials = study.tasks[task]
        if trials.finished:
            titles[f"{title_with_unit(study.metric(task))} on the {trials.split} split"].append(study.title_of(task))
    return f"{_by_task(titles, '; ')}." if titles else ""


def _by_task(titles: Mapping[str, Sequence[str]], separator: str) -> str:
    """Some facts, each with the titles of its tasks unless it is the only one."""
    return separator.join(fact + (f" ({', '.join(on)})" if len(titles) > 1 else "") for fact, on in titles.items())


def _mark(change: Change) -> str:
    if change.verdict in _CLEAR:
        return _HIGHER if fmean(change.by_seed) > 0 else _LOWER
    marks: dict[str, str] = {Verdict.NEGLIGIBLE: _NEGLIGIBLE, Verdict.IDENTICAL: _IDENTICAL}
    return marks.get(change.verdict, "")


def _has_verdict(change: Change) -> bool:
    return change.judgement is not None or change.verdict == Verdict.IDENTICAL


def _marks_note(study: ReportedStudy, columns: Sequence[_Column]) -> str:
    """What the table's marks mean. Empty if nothing was tested."""
    judged = [change for column in columns for change in column.changes.values() if _has_verdict(change)]
    if not judged:
        return ""
    marks, baselines = set(map(_mark, judged)), defaultdict(list)
    for task in dict.fromkeys(change.task for change in judged):  # one that lacks the study's baseline has another
        baselines[study.label_of(study.variants(task)[0])].append(study.title_of(task))
    any_loss = any(metric_named(change.metric).lower_is_better for change in judged)
    margins = (margin_text(one.metric, study.margin(one.task)) for one in judged if _mark(one) == _NEGLIGIBLE)
    partly = any(len(column.changes) < len(study.variants(column.task)) - 1 for column in columns)
    meanings = {
        _HIGHER: "higher" if any_loss else "better",
        _LOWER: "lower" if any_loss else "worse",
        _NEGLIGIBLE: f"negligible (within {' or '.join(dict.fromkeys(margins))})",
        _IDENTICAL: "identical predictions",
        "": "not tested or not distinguishable" if partly else "not distinguishable",
    }
    legend = "; ".join(f"{mark or 'unmarked,'} {meaning}" for mark, meaning in meanings.items() if mark in marks)
    note = f"Against {_by_task(baselines, ' and ')}: {legend}."
    if marks != {_IDENTICAL}:
        note += f" Tests are at the {1 - CONFIDENCE:.0%} level, with Holm's correction in each column."
    if partly:
        note += " Combinations of several factors are not tested, except the simplest one that suffices."
    return note


def _untested_note(columns: Sequence[_Column]) -> str:
    """Why some scores have no verdict. A cell without a score says so itself."""
    titles: dict[str, dict[str, None]] = defaultdict(dict)
    changes = [(column, change) for column in columns for change in column.changes.values() if change.by_seed]
    for column, change in changes:
        if not _has_verdict(change):
            titles[change.verdict][column.title] = None
    if len(titles) == 1 and not any(_has_verdict(change) for _, change in changes):
        return f"Differences are not tested: {next(iter(titles))}."
    return " ".join(f"Some differences in {', '.join(on)} are not tested: {why}." for why, on in titles.items())


def _factors_note(study: ReportedStudy) -> str:
    factors = factor_differences(study) if study.manifest.factors else {}
    described = [f"{study.label_of(factor)} ({', '.join(settings)})" for factor, settings in factors.items()]
    return f"Factors: {'; '.join(described)}." if described else ""
