"""He, Gimpel and Lin (2015) in the report: its Tables 1-4 beside our results, and which of its components matter."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from mpsim.pipeline.core.text import counted
from mpsim.pipeline.report.changes import NO_SHARED_SEED, Change, changes_of
from mpsim.pipeline.report.formats.page import Block, Cell, Paragraph, Table, Unplanned
from mpsim.pipeline.report.paper import Ablation, Paper
from mpsim.pipeline.report.results import ReportData, ReportedStudy
from mpsim.pipeline.report.tables.cells import change_cell, change_title, ensemble_cell, metric_title, score_cell
from mpsim.pipeline.report.tables.notes import origin_note, sample_caution, section, with_sources
from mpsim.pipeline.report.trials import Trials
from mpsim.pipeline.stats.inference import CONFIDENCE, Verdict

from .mpcnn_quoted import ABLATED_TASKS, ABLATIONS, CITATION, RESULTS

_SYSTEM = "mpcnn"
_RECIPE_STUDY = "paper-recipe"
_HEADLINE_TASKS = ("sick", "msrvid", "msrp")


class MPCNNPaper(Paper):
    """The MP-CNN paper. Any study of its model on its tasks gets its tables."""

    name = system = _SYSTEM
    study = "tables"
    companions = (_RECIPE_STUDY,)
    metrics = {task: table.metrics for task, table in RESULTS.items()}
    task_titles = {task: table.title for task, table in RESULTS.items()}

    def findings(self, results: ReportData) -> list[Block]:
        study = results.studies.get(results.study_of(self) or "")
        if study is None or not (tasks := [task for task in _HEADLINE_TASKS if task in _repeated_tasks(study)]):
            return []
        ablations = [change for task in tasks for change in changes_of(study, task) if change.quoted is not None]
        opening = Paragraph(f"MP-CNN, trained here, against the figures of {CITATION}.")
        return [
            *sample_caution(study.trials),
            opening,
            headline_table(study),
            *map(Paragraph, _which_matter(ablations)),
        ]

    def tables(self, study: ReportedStudy) -> list[Block]:
        """Its own study shows all four, whatever it lacks. Any other, or a part, shows those that it has trials for."""
        tasks = _repeated_tasks(study)
        own = bool(tasks) and study.name == study.results.study_of(self)
        if whole := own and not study.manifest.part:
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
        tested = study.tasks[task].split == "test"
        return {
            variant: Ablation(row.component, row.change_on(task) if tested else None, CITATION)
            for variant, row in ABLATIONS.items()
        }


def headline_table(study: ReportedStudy) -> Table:
    rows: list[list[str | Cell]] = []
    tasks = [task for task in _HEADLINE_TASKS if not study.manifest.part or task in _repeated_tasks(study)]
    used = study.trials.where(task=tasks, variant=study.manifest.baseline)
    ensembles = not study.manifest.part or used.seed_count > 1
    for task in tasks:
        table, full = RESULTS[task], study.select(task, study.manifest.baseline)
        for metric, quoted in zip(table.metrics, table.rows[-1][1:], strict=True):
            ours = [score_cell(full, "test", metric), *[ensemble_cell(study.results.derived, full, metric)] * ensembles]
            rows.append([table.title, metric_title(metric), quoted, *ours])
    notes = [
        origin_note("MP-CNN on the test splits.", used, CITATION),
        "Ensemble: the mean of the seeds' predictions. " * ensembles + "Lower is better for MSE only.",
    ]
    header = ["Task", "Metric", "Paper, quoted", "Ours", *["Our ensemble"] * ensembles]
    return with_sources(Table(header, rows, notes, labels=2, name="headline"), used)


def _varies_the_model(study: ReportedStudy, task: str) -> bool:
    """Whether the study runs only this model on the task, against a baseline with all its components."""
    baseline = study.manifest.baseline
    return baseline in {*study.variants(task)} - ABLATIONS.keys() and study.tasks[task].values("system") == [_SYSTEM]


def _repeated_tasks(study: ReportedStudy) -> list[str]:
    """The paper's tasks on which the study varies the model and scores the test pairs, as the paper does."""
    return [task for task in RESULTS if _varies_the_model(study, task) and study.tasks[task].split == "test"]


def _ablations_shown(study: ReportedStudy, task: str) -> Collection[str]:
    """Those that Table 4 has on a task. In a part, they are the ones that ran on a seed of the baseline's."""
    if not study.manifest.part:
        return ABLATIONS.keys()
    return ABLATIONS.keys() & {one.variant for one in changes_of(study, task) if one.verdict != NO_SHARED_SEED}


def _results(study: ReportedStudy, task: str, *, with_departures: bool) -> list[Block]:
    quoted, full = RESULTS[task], study.select(task, study.manifest.baseline)
    metrics, source = quoted.metrics, "ours, sample" if full.is_sample else "ours"

    def ours(model: str, trials: Trials, cells: Sequence[Cell] = ()) -> list[str | Cell]:
        cells = cells or [score_cell(trials, "test", metric) for metric in metrics]
        return [model, source, *cells, str(len(trials.finished))]

    rows: list[list[str | Cell]] = [[model, "quoted", *figures, ""] for model, *figures in quoted.rows]
    rows.append(ours("MP-CNN", full))
    if len(full.finished) > 1:
        cells = [ensemble_cell(study.results.derived, full, metric) for metric in metrics]
        rows.append(ours("MP-CNN, ensemble: the mean of the seeds' predictions", full, cells))
    departures = dict(_departures(study.results, task) if with_departures else ())
    rows += [ours(model, trials) for model, trials in departures.items()]
    header = ["Model", "Source", *map(metric_title, metrics), "Seeds"]
    notes = [origin_note("On the test split.", full, CITATION)]
    name, caption = f"table-{quoted.number}-{task}", f"Results on {quoted.title}"
    table = Table(header, rows, notes, labels=2, name=name, strong=len(quoted.rows), caption=caption)
    return section(f"Table {quoted.number}: {quoted.title}", table, Trials.join([full, *departures.values()]))


def _departures(results: ReportData, task: str) -> Iterator[tuple[str, Trials]]:
    """Other studies' trials that are worth seeing beside the full model's, and are never averaged with them."""
    for name, study in results.studies.items():
        if study.manifest.kind == "search" and (finals := study.trials.where(task=task, system=_SYSTEM, final=True)):
            yield f"MP-CNN, the winning architecture and recipe of {name}", finals
    if trials := results.trials.where(study=_RECIPE_STUDY, task=task, variant=_RECIPE_STUDY):
        yield "MP-CNN, the paper's training recipe", trials


def _table_4(study: ReportedStudy, tasks: list[str]) -> list[Block]:
    ours = {(task, change.variant): change_cell(change) for task in tasks for change in changes_of(study, task)}
    rows = []
    for number, (variant, row) in enumerate(ABLATIONS.items(), 1):
        cells: list[str | Cell] = [str(row.group), str(number), row.component]
        for task in tasks:
            cells += [
                row.changes.get(task, "NA"),
                ours.get((task, variant), Unplanned() if task in row.changes else "NA"),
            ]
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


def _which_matter(ablations: Sequence[Change]) -> list[str]:
    if not ablations:
        return []
    question = "Which of the nine components matter?"
    untested = Counter(change.verdict for change in ablations if change.p is None)
    reasons = ", ".join(f"{reason} ({count})" for reason, count in untested.items())
    if not (tested := [change for change in ablations if change.p is not None]):
        return [f"{question} These runs cannot say. Changes without a verdict, by reason: {reasons}."]
    tally = _tally(tested) + (f" No verdict yet on {untested.total()} more: {reasons}." if untested else "")
    return [" ".join([question, *_components(tested)]), tally]


def _components(tested: Sequence[Change]) -> Iterator[str]:
    clear = [change for change in tested if change.verdict != Verdict.UNCLEAR]
    if hurts := [change for change in clear if sum(change.by_seed) < 0]:
        yield f"Beyond seed noise and test-set sampling, the score falls without: {_named(hurts, with_tasks=True)}."
    if helps := [change for change in clear if sum(change.by_seed) > 0]:
        yield f"The score rises, beyond noise, without: {_named(helps, with_tasks=True)}."
    if unsettled := [change for change in tested if all(change.variant != one.variant for one in clear)]:
        which = _named(unsettled, with_tasks=False) if clear else "any of them"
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
    counts = ", ".join(f"{verdicts[name]} {name}" for name in (Verdict.CONFIRMED, Verdict.REVERSED, Verdict.UNCLEAR))
    figures = [(one.interval, one.quoted) for one in tested if one.quoted and one.interval]
    alike = sum(ours.value * quoted > 0 for ours, quoted in figures)
    beside_zero = sum(not ours.holds(0) for ours, _ in figures)
    inside = sum(ours.holds(quoted) for ours, quoted in figures)
    return (
        f"Of the paper's {counted(len(tested), 'change')} that we tested, with Holm's correction within each task: "
        f"{counts}. Ours has the paper's sign in {alike}. Our {CONFIDENCE:.0%} interval, which has no such correction, "
        f"excludes zero in {beside_zero} and holds the paper's figure in {inside}."
    )
