"""He, Gimpel and Lin (2015) in the report: its Tables 1-4 beside our results."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from mpsim.pipeline.report.changes import NO_SHARED_SEED, changes_of
from mpsim.pipeline.report.formats.page import Block, Cell, Paragraph, Table, Unplanned
from mpsim.pipeline.report.paper import Ablation, Paper
from mpsim.pipeline.report.results import ReportData, ReportedStudy
from mpsim.pipeline.report.tables.cells import change_cell, change_title, ensemble_cell, metric_title, score_cell
from mpsim.pipeline.report.tables.notes import origin_note, sample_caution, section, with_sources
from mpsim.pipeline.report.trials import Trials

from .mpcnn_findings import which_matter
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
        opening = Paragraph(f"MP-CNN, trained here, against the figures of {CITATION}.")
        return [*sample_caution(study.trials), opening, headline_table(study), *which_matter(study, tasks)]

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
    used = Trials.join([full, *departures.values()]).of_one_version(study.name)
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
