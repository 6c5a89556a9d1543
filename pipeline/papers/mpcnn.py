"""He, Gimpel and Lin (2015) in the report: its Tables 1-4 beside our results."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from mpsim.pipeline.report.changes import NO_SHARED_SEED, changes_of
from mpsim.pipeline.report.formats.page import Block, Cell, Line, Table, Unplanned
from mpsim.pipeline.report.results import Ablation, Paper, ReportData, ReportedStudy
from mpsim.pipeline.report.tables.cells import change_cell, change_title, ensemble_cell, metric_title, score_cell
from mpsim.pipeline.report.tables.notes import origin_note, section
from mpsim.pipeline.report.trials import Trials, joined

from .mpcnn_findings import Way, findings, side_by_side
from .mpcnn_quoted import ABLATED_TASKS, ABLATIONS, CITATION, HEADLINE_TASKS, RESULTS

SGD_STUDY, ADDITIONS_STUDY = "paper-recipe", "additions"
_SYSTEM = "mpcnn"


class MPCNNPaper(Paper):
    """The MP-CNN paper. Any study of its model on its tasks gets its tables."""

    name = system = _SYSTEM
    study = "tables"
    title = "The MP-CNN paper"
    companions = (SGD_STUDY, ADDITIONS_STUDY)
    recipes = (
        *("msrp-recipe", "msrvid-recipe"),
        *(f"{task}-{choice}" for choice in ("features", "epochs") for task in HEADLINE_TASKS),
    )
    metrics = {task: table.metrics for task, table in RESULTS.items()}
    task_titles = {task: table.title for task, table in RESULTS.items()}

    def findings(self, results: ReportData) -> list[Block]:
        study = results.studies.get(results.study_of(self) or "")
        return findings(ways(study), _headline_tasks(study)) if study and _headline_tasks(study) else []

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
        return blocks + (side_by_side(ways(study), _headline_tasks(study)) if own else [])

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


def ways(study: ReportedStudy) -> list[Way]:
    """The ways in which the model was trained. Only the shipped study of the paper's tables is set beside others."""
    names = (SGD_STUDY, ADDITIONS_STUDY) if study.name == MPCNNPaper.study else ()
    others = [Way.of(each) for name in names for each in study.results.studies_of_variants if each.name == name]
    own = set(study.trials.ids)  # a study that only repeats these is no other way
    return [Way.of(study), *(way for way in others if any({*way.full(task).finished.ids} - own for task in RESULTS))]


def _headline_tasks(study: ReportedStudy) -> list[str]:
    return [task for task in HEADLINE_TASKS if task in _repeated_tasks(study)]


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
    lead, *others = ways(study)
    rows.append(ours(f"MP-CNN, with {lead.name}" if others else "MP-CNN", full))
    if len(full.finished) > 1:
        cells = [ensemble_cell(study.results.derived, full, metric) for metric in metrics]
        rows.append(ours("MP-CNN, ensemble: the mean of the seeds' predictions", full, cells))
    departures = list(_departures(study.results, others, task)) if with_departures else []
    used = joined([full, *(trials for _, trials in departures)]).of_one_version(study.name)
    rows += [ours(model, used.where(study=trials.values("study"), trial_id=trials.ids)) for model, trials in departures]
    header = ["Model", "Source", *map(metric_title, metrics), "Seeds"]
    notes = [origin_note("On the test split.", full, CITATION)]
    name, caption = f"table-{quoted.number}-{task}", f"Results on {quoted.title}"
    table = Table(header, rows, notes, labels=2, name=name, strong=len(quoted.rows), caption=caption)
    return section(f"Table {quoted.number}: {quoted.title}", table, used)


def _departures(results: ReportData, others: Sequence[Way], task: str) -> Iterator[tuple[str, Trials]]:
    """Other studies' trials that are worth seeing beside the full model's, and are never averaged with them."""
    yield from ((f"MP-CNN, with {way.name}", way.full(task)) for way in others if way.full(task))
    for name, study in results.studies.items():
        finals = study.trials.where(task=task, system=_SYSTEM, final=True)
        if finals and study.manifest.kind == "search":
            yield f"MP-CNN, the winning architecture and recipe of {name}", finals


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
