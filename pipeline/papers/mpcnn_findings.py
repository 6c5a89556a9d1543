"""Which of MP-CNN's nine components matter with a study's recipe, and where that differs from its paper."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from mpsim.pipeline.core.text import counted
from mpsim.pipeline.report.changes import Change, changes_of
from mpsim.pipeline.report.formats.page import Block, Cell, Paragraph, Table
from mpsim.pipeline.report.results import ReportedStudy
from mpsim.pipeline.report.tables.cells import NO_FIGURE, size_text
from mpsim.pipeline.report.tables.notes import with_sources
from mpsim.pipeline.report.trials import Trials
from mpsim.pipeline.stats.inference import Verdict

from .mpcnn_quoted import ABLATIONS, RESULTS

_QUESTION = "Which of the nine components matter?"
_VERDICTS = (Verdict.CONFIRMED, Verdict.REVERSED, Verdict.NEGLIGIBLE, Verdict.SMALLER, Verdict.UNCLEAR)
_RULED_OUT = "†"
# Our additions to the paper's model, each with the value that turns it off.
_ADDITIONS = {
    "horizontal_scale": 1.0,
    "cross_width_scale": 1.0,
    "block_b_scale": 1.0,
    "feature_centring": False,
    "feature_dropout": 0.0,
}


def which_matter(study: ReportedStudy, tasks: Sequence[str]) -> list[Block]:
    """The answer in words, and then each verdict."""
    if not (ablations := _ablations(study, tasks)):
        return []
    identical = [change for change in ablations if change.verdict == Verdict.IDENTICAL]
    unchanged = [f"The model is {Verdict.IDENTICAL} without: {_named(identical, with_tasks=True)}."] * bool(identical)
    untested = Counter(change.verdict for change in ablations if not (change.judgement or change in identical))
    reasons = ", ".join(f"{reason} ({count})" for reason, count in untested.items())
    if not (tested := [change for change in ablations if change.judgement]):
        undecided = [f"These runs cannot say. Changes without a verdict, by reason: {reasons}."] * bool(untested)
        return [Paragraph(" ".join([_QUESTION, *undecided, *unchanged]))]
    tally = _tally(tested) + (f" No verdict yet on {untested.total()} more: {reasons}." if untested else "")
    scope = _scope(study.trials.where(task=list(tasks), variant=study.manifest.baseline))
    answer = " ".join([_QUESTION, scope, *_answers(tested), *unchanged, tally])
    return [Paragraph(answer), verdicts_table(study, tasks)]


def verdicts_table(study: ReportedStudy, tasks: Sequence[str]) -> Table:
    """Table 4 in brief: a row for each component, and a column for each task."""
    cells = {(change.variant, change.task): _verdict_cell(change) for change in _ablations(study, tasks)}
    rows: list[list[str | Cell]] = [
        [row.component, *(cells.get((variant, task), NO_FIGURE) for task in tasks)]
        for variant, row in ABLATIONS.items()
        if any((variant, task) in cells for task in tasks)
    ]
    notes = [
        f"Changes from the full model, in r or in points of accuracy. {_RULED_OUT} This recipe does not give the "
        "paper's figure, a single run whose own noise is left out here."
    ]
    table = Table(
        ["Removed", *(RESULTS[task].title for task in tasks)], rows, notes, labels=1 + len(tasks), name="verdicts"
    )
    return with_sources(table, study.trials.where(task=list(tasks), variant=[study.manifest.baseline, *ABLATIONS]))


def _ablations(study: ReportedStudy, tasks: Sequence[str]) -> list[Change]:
    return [change for task in tasks for change in changes_of(study, task) if change.quoted is not None]


def _verdict_cell(change: Change) -> Cell:
    if not (judged := change.judgement):
        return Cell(change.verdict)
    size = size_text(change.metric, judged.interval.value, sign="+z")
    return Cell(f"{size} {change.verdict}" + f" {_RULED_OUT}" * bool(judged.rules_out_quoted), change.compared)


def _scope(baseline: Trials) -> str:
    """What the answer holds for, since a removal's cost depends on how the model is trained."""
    own_optimiser, with_additions = False, []
    for row in baseline.finished:
        settings = row.record.trial.settings
        own_optimiser |= settings["train"]["recipe"] != "paper"
        if any(settings.get("mpcnn", {}).get(key, off) != off for key, off in _ADDITIONS.items()):
            with_additions.append(row.task_title)
    departures = ["our optimiser"] if own_optimiser else []
    if with_additions:
        departures.append(f"our scaling, centring or dropout of features ({', '.join(dict.fromkeys(with_additions))})")
    scope = "The answer holds for this recipe alone."
    if not departures:
        return scope
    return f"{scope} These runs use {' and '.join(departures)}, unlike the paper."


def _answers(tested: Sequence[Change]) -> Iterator[str]:
    clear = [change for change in tested if change.verdict in (Verdict.CONFIRMED, Verdict.REVERSED)]
    ruled_out = [change for change in tested if change.judgement and change.judgement.rules_out_quoted]
    cheaper = [change for change in ruled_out if fmean(change.by_seed) > (change.quoted or 0)]
    findings = {
        "Beyond seed noise and test-set sampling, the score falls without": [c for c in clear if sum(c.by_seed) < 0],
        "The score rises, beyond noise, without": [change for change in clear if sum(change.by_seed) > 0],
        "The change is negligible without": [change for change in tested if change.verdict == Verdict.NEGLIGIBLE],
        "A removal costs more here than in the paper for": [change for change in ruled_out if change not in cheaper],
    }
    yield from (f"{opening}: {_named(changes, with_tasks=True)}." for opening, changes in findings.items() if changes)
    if cheaper:
        cases = counted(len(cheaper), "case" if cheaper == ruled_out else "other case")
        yield f"A removal costs less here than in the paper in {cases} with {_RULED_OUT}."
    decided = {change.variant for change in tested if change.verdict != Verdict.UNCLEAR}
    if unsettled := [change for change in tested if change.variant not in decided]:
        which = _named(unsettled, with_tasks=False) if decided else "any of them"
        yield f"On no task can the change be told from noise for {which}. That does not show them to be useless."


def _named(changes: Sequence[Change], *, with_tasks: bool) -> str:
    """The components that these changes remove, in the paper's order, for the middle of a sentence."""
    names = []
    for variant, row in ABLATIONS.items():
        if tasks := ", ".join(RESULTS[change.task].title for change in changes if change.variant == variant):
            name = row.component if row.component[:2].isupper() else row.component[0].lower() + row.component[1:]
            names.append(f"{name} ({tasks})" if with_tasks else name)
    return "; ".join(names)


def _tally(tested: Sequence[Change]) -> str:
    verdicts = Counter(change.verdict for change in tested)
    counts = ", ".join(f"{verdicts[name]} {name}" for name in _VERDICTS)
    alike = sum(fmean(change.by_seed) * (change.quoted or 0) > 0 for change in tested)
    return (
        f"Of the paper's {counted(len(tested), 'change')} that we tested, with Holm's correction within each task: "
        f"{counts}. Ours has the paper's sign in {alike}."
    )
