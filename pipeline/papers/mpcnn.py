"""He, Gimpel and Lin (2015) in the report: its Tables 1-4 beside our results, and which components matter."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import fmean

from mpsim.pipeline.core.text import counted
from mpsim.pipeline.report.changes import NO_SHARED_SEED, Change, changes_of
from mpsim.pipeline.report.formats.page import Block, Cell, Line, Paragraph, Table, Unplanned
from mpsim.pipeline.report.results import Ablation, Paper, ReportData, ReportedStudy
from mpsim.pipeline.report.tables.cells import (
    NO_FIGURE,
    change_cell,
    change_title,
    ensemble_cell,
    metric_title,
    score_cell,
    size_text,
)
from mpsim.pipeline.report.tables.notes import origin_note, sample_caution, section, with_sources
from mpsim.pipeline.report.trials import Trials, joined
from mpsim.pipeline.stats.inference import Verdict

from .mpcnn_quoted import ABLATED_TASKS, ABLATIONS, CITATION, RESULTS

_SYSTEM = "mpcnn"
_RECIPE_STUDY = "paper-recipe"
_HEADLINE_TASKS = ("sick", "msrvid", "msrp")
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


class MPCNNPaper(Paper):
    """The MP-CNN paper. Any study of its model on its tasks gets its tables."""

    name = system = _SYSTEM
    study = "tables"
    companions = (_RECIPE_STUDY,)
    metrics = {task: table.metrics for task, table in RESULTS.items()}
    task_titles = {task: table.title for task, table in RESULTS.items()}

    def findings(self, results: ReportData) -> list[Block]:
        study = results.studies.get(results.study_of(self) or "")
        tasks = [task for task in _HEADLINE_TASKS if study and task in _repeated_tasks(study)]
        if not (study and tasks):
            return []
        opening = Paragraph(f"MP-CNN, trained here, against the figures of {CITATION}.")
        return [*sample_caution(study.trials), opening, headline_table(study), *_which_matter(study, tasks)]

    def tables(self, study: ReportedStudy) -> list[Block]:
        """Its own study shows all four, whatever it lacks. Any other, or a part, shows those that it has trials for."""
        tasks = _repeated_tasks(study)
        own = bool(tasks) and study.name == study.results.study_of(self)
        whole = own and not study.manifest.part
        if whole:
            tasks = list(RESULTS)
        blocks = [block for task in tasks for block in _results(study, task, with_departures=own)]
        ablated = [task for task in ABLATED_TASKS if task in tasks and _ablations_shown(study, task)]
        if whole or study.trials.where(task=ablated, variant=list(ABLATIONS)):
            blocks += _table_4(study, ablated)
        return blocks

    def shown(self, study: ReportedStudy, task: str) -> Collection[str]:
        return {study.manifest.baseline, *_ablations_shown(study, task)} if task in _repeated_tasks(study) else ()

    def ablations(self, study: ReportedStudy, task: str) -> Mapping[str, Ablation]:
        if not _varies_the_model(study, task):
            return {}
        tested = _judges_alike(study, task)
        return {
            variant: Ablation(row.component, row.change_on(task) if tested else None, CITATION)
            for variant, row in ABLATIONS.items()
        }


def headline_table(study: ReportedStudy) -> Table:
    rows: list[Line] = []
    tasks = [task for task in _HEADLINE_TASKS if not study.manifest.part or task in _repeated_tasks(study)]
    used = study.trials.where(task=tasks, variant=study.manifest.baseline)
    ensembles = not study.manifest.part or used.seed_count > 1
    for task in tasks:
        table, full = RESULTS[task], study.select(task, study.manifest.baseline)
        for metric, quoted in zip(table.metrics, table.rows[-1][1:], strict=True):
            rows.append([table.title, metric_title(metric), quoted, score_cell(full, "test", metric)])
            if ensembles:
                rows[-1].append(ensemble_cell(study.results.derived, full, metric))
    header, reading = ["Task", "Metric", "Paper, quoted", "Ours"], "Lower is better for MSE only."
    if ensembles:
        header, reading = [*header, "Our ensemble"], f"Ensemble: the mean of the seeds' predictions. {reading}"
    notes = [origin_note("MP-CNN on the test splits.", used, CITATION), reading]
    return with_sources(Table(header, rows, notes, labels=2, name="headline"), used)


def _varies_the_model(study: ReportedStudy, task: str) -> bool:
    """Whether the study runs only this model on the task, against a baseline with all its components."""
    baseline = study.manifest.baseline
    if study.manifest.factors:
        return False
    return baseline in {*study.variants(task)} - ABLATIONS.keys() and study.tasks[task].values("system") == [_SYSTEM]


def _repeated_tasks(study: ReportedStudy) -> list[str]:
    """The paper's tasks on which the study does as the paper does."""
    return [task for task in RESULTS if _varies_the_model(study, task) and _judges_alike(study, task)]


def _judges_alike(study: ReportedStudy, task: str) -> bool:
    """Whether the study takes its changes on the test pairs, and in the paper's metric."""
    return study.tasks[task].split == "test" and study.metric(task) == study.tasks[task].headline


def _ablations_shown(study: ReportedStudy, task: str) -> Collection[str]:
    """Those that Table 4 has on a task. In a part, they are the ones that ran on a seed of the baseline's."""
    if not study.manifest.part:
        return ABLATIONS.keys()
    return ABLATIONS.keys() & {one.variant for one in changes_of(study, task) if one.verdict != NO_SHARED_SEED}


def _results(study: ReportedStudy, task: str, *, with_departures: bool) -> list[Block]:
    quoted, full = RESULTS[task], study.select(task, study.manifest.baseline)
    metrics, source = quoted.metrics, "ours, sample" if full.is_sample else "ours"

    def ours(model: str, trials: Trials, cells: Sequence[Cell] = ()) -> Line:
        cells = cells or [score_cell(trials, "test", metric) for metric in metrics]
        return [model, source, *cells, str(len(trials.finished))]

    rows: list[Line] = [[model, "quoted", *figures, ""] for model, *figures in quoted.rows]
    rows.append(ours("MP-CNN", full))
    if len(full.finished) > 1:
        cells = [ensemble_cell(study.results.derived, full, metric) for metric in metrics]
        rows.append(ours("MP-CNN, ensemble: the mean of the seeds' predictions", full, cells))
    departures = dict(_departures(study.results, task) if with_departures else ())
    used = joined([full, *departures.values()]).of_one_version(study.name)
    rows += [
        ours(model, used.where(study=trials.values("study"), trial_id=trials.ids))
        for model, trials in departures.items()
    ]
    header = ["Model", "Source", *map(metric_title, metrics), "Seeds"]
    notes = [origin_note("On the test split.", full, CITATION)]
    name, caption = f"table-{quoted.number}-{task}", f"Results on {quoted.title}"
    table = Table(header, rows, notes, labels=2, name=name, strong=len(quoted.rows), caption=caption)
    return section(f"Table {quoted.number}: {quoted.title}", table, used)


def _departures(results: ReportData, task: str) -> Iterator[tuple[str, Trials]]:
    """Other studies' trials that are worth seeing beside the full model's, and are never averaged with them."""
    for name, study in results.studies.items():
        finals = study.trials.where(task=task, system=_SYSTEM, final=True)
        if finals and study.manifest.kind == "search":
            yield f"MP-CNN, the winning architecture and recipe of {name}", finals
    trials = results.trials.where(study=_RECIPE_STUDY, task=task, variant=_RECIPE_STUDY)
    if trials:
        yield "MP-CNN, the paper's training recipe", trials


def _table_4(study: ReportedStudy, tasks: list[str]) -> list[Block]:
    ours = {(task, change.variant): change_cell(change) for task in tasks for change in changes_of(study, task)}
    rows = []
    for number, (variant, row) in enumerate(ABLATIONS.items(), 1):
        cells: Line = [str(row.group), str(number), row.component]
        for task in tasks:
            absent: str | Cell = Unplanned() if task in row.changes else "NA"
            cells += [row.changes.get(task, "NA"), ours.get((task, variant), absent)]
        if not study.manifest.part or any((task, variant) in ours for task in tasks):
            rows.append(cells)
    header = ["Gp", "ID", "Removed", *(f"{RESULTS[task].title} {by}" for task in tasks for by in ("quoted", "ours"))]
    used = study.trials.where(task=tasks, variant=[study.manifest.baseline, *ABLATIONS])
    measures = "; ".join(f"{RESULTS[task].title}: {change_title(RESULTS[task].metrics[0])}" for task in tasks)
    notes = [
        f"Change from the full model on the test split ({measures}). NA: does not apply.",
        origin_note("", used, CITATION),
    ]
    table = Table(header, rows, notes, labels=3, name="table-4-ablations", caption="Ablations of MP-CNN")
    return section("Table 4: ablations", table, used)


def _which_matter(study: ReportedStudy, tasks: Sequence[str]) -> list[Block]:
    """The answer in words, and then each verdict."""
    ablations = _ablations(study, tasks)
    if not ablations:
        return []
    tested = [change for change in ablations if change.judgement]
    identical = [change for change in ablations if change.verdict == Verdict.IDENTICAL]
    untested = Counter(change.verdict for change in ablations if not (change.judgement or change in identical))
    reasons = ", ".join(f"{reason} ({count})" for reason, count in untested.items())
    sentences = ["Which of the nine components matter?"]
    if tested:
        sentences += [_scope(study.trials.where(task=list(tasks), variant=study.manifest.baseline)), *_answers(tested)]
    elif untested:
        sentences.append(f"These runs cannot say. Changes without a verdict, by reason: {reasons}.")
    if identical:
        sentences.append(f"The model is {Verdict.IDENTICAL} without: {_named(identical)}.")
    if not tested:
        return [Paragraph(" ".join(sentences))]
    sentences.append(_tally(tested))
    if untested:
        sentences.append(f"No verdict yet on {untested.total()} more: {reasons}.")
    return [Paragraph(" ".join(sentences)), verdicts_table(study, tasks)]


def verdicts_table(study: ReportedStudy, tasks: Sequence[str]) -> Table:
    """Table 4 in brief: a row for each component, and a column for each task."""
    cells = {(change.variant, change.task): _verdict_cell(change) for change in _ablations(study, tasks)}
    rows: list[Line] = [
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
    if not change.judgement:
        return Cell(change.verdict)
    text = f"{size_text(change.metric, change.judgement.interval.value, sign='+z')} {change.verdict}"
    return Cell(f"{text} {_RULED_OUT}" if change.judgement.rules_out_quoted else text, change.compared)


def _scope(baseline: Trials) -> str:
    """What the answer holds for, since a removal's cost depends on how the model is trained."""
    own_optimiser, with_additions = False, []
    for row, record in zip(baseline.finished, baseline.finished.records, strict=True):
        settings = record.trial.settings
        own_optimiser |= settings["train"]["recipe"] != "paper"
        if any(settings.get("mpcnn", {}).get(key, off) != off for key, off in _ADDITIONS.items()):
            with_additions.append(row.task_title)
    departures = ["our optimiser"] if own_optimiser else []
    if with_additions:
        departures.append(f"our scaling, centring or dropout of features ({', '.join(dict.fromkeys(with_additions))})")
    scope = "The answer holds for this recipe alone."
    return f"{scope} These runs use {' and '.join(departures)}, unlike the paper." if departures else scope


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
    yield from (f"{opening}: {_named(changes)}." for opening, changes in findings.items() if changes)
    if cheaper:
        cases = counted(len(cheaper), "case" if cheaper == ruled_out else "other case")
        yield f"A removal costs less here than in the paper in {cases} with {_RULED_OUT}."
    decided = {change.variant for change in tested if change.verdict != Verdict.UNCLEAR}
    unsettled = [change for change in tested if change.variant not in decided]
    if unsettled:
        which = _named(unsettled, with_tasks=False) if decided else "any of them"
        yield f"On no task can the change be told from noise for {which}. That does not show them to be useless."


def _named(changes: Sequence[Change], *, with_tasks: bool = True) -> str:
    """The components that these changes remove, in the paper's order, for the middle of a sentence."""
    names = []
    for variant, row in ABLATIONS.items():
        tasks = ", ".join(RESULTS[change.task].title for change in changes if change.variant == variant)
        if tasks:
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
