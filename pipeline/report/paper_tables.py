"""The MP-CNN paper's Tables 1-4, with a study's results beside the published ones."""

from collections.abc import Iterator, Sequence

from . import paper
from .changes import changes_of, paper_tasks
from .derived import finished
from .exports import MAIN_STUDY, Run, Study, select
from .facts import is_sample, provenance_notes, quoted_note, sample_caution, seeds_note, underived_note
from .page import Block, Cell, Heading, Row, Table
from .scores import MISSING, change_title, ensemble_cell, metric_title, score_cell

RECIPE_STUDY = "paper-recipe"


def paper_tables(study: Study, studies: Sequence[Study]) -> list[Block]:
    """The main study shows all four, whatever it lacks. Any other shows those that it has runs for."""
    tasks = paper_tasks(study)
    if whole := bool(tasks) and study.name == MAIN_STUDY:
        tasks = list(paper.RESULTS)
    blocks = [block for task in tasks for block in _results(study, task, studies if whole else [])]
    if whole or any(study.select(task, variant) for task in tasks for variant in paper.ABLATIONS):
        blocks += _ablations(study, [task for task in paper.ABLATED_TASKS if task in tasks])
    return blocks


def _results(study: Study, task: str, studies: Sequence[Study]) -> list[Block]:
    published, full = paper.RESULTS[task], study.select(task, paper.BASELINE)
    metrics, source = published.metrics, "ours, sample" if is_sample(full) else "ours"

    def ours(model: str, runs: Sequence[Run], cells: Sequence[Cell]) -> Row:
        return Row([model, source, *cells, str(len(finished(runs)))], strong=model == "MP-CNN")

    rows = [Row([model, "quoted", *figures, ""]) for model, *figures in published.rows]
    rows.append(ours("MP-CNN", full, [score_cell(full, "test", metric) for metric in metrics]))
    if len(finished(full)) > 1:
        cells = [ensemble_cell(study.derived, full, metric) for metric in metrics]
        rows.append(ours("MP-CNN, ensemble: the mean of the seeds' predictions", full, cells))
    departures = dict(_departures(studies, task))
    for model, runs in departures.items():
        rows.append(ours(model, runs, [score_cell(runs, "test", metric) for metric in metrics]))
    notes = [" ".join(["On the test split.", quoted_note(paper.CITATION), *seeds_note(full)]), *underived_note(rows)]
    table = Table(
        ["Model", "Source", *map(metric_title, metrics), "Seeds"],
        rows,
        notes,
        labels=2,
        name=f"table-{published.number}-{task}",
        sources=provenance_notes([*full, *(run for runs in departures.values() for run in runs)]),
    )
    return [Heading(f"Table {published.number}: {published.title}"), *sample_caution(full), table]


def _departures(studies: Sequence[Study], task: str) -> Iterator[tuple[str, list[Run]]]:
    """Other studies' runs that are worth seeing beside `full`, and are never averaged with it."""
    for search in (study for study in studies if study.manifest.kind == "search"):
        if finals := [run for run in search.select(task) if run.entry.final and run.entry.system == paper.SYSTEM]:
            yield f"MP-CNN, the winning architecture and recipe of {search.name}", finals
    if runs := select(studies, RECIPE_STUDY, task, RECIPE_STUDY):
        yield "MP-CNN, the paper's training recipe", runs


def _ablations(study: Study, tasks: list[str]) -> list[Block]:
    ours = {(task, change.variant): change.cell for task in tasks for change in changes_of(study, task)}
    rows = []
    for number, (variant, ablation) in enumerate(paper.ABLATIONS.items(), 1):
        cells: list[str | Cell] = [str(ablation.group), str(number), ablation.component]
        for task in tasks:
            absent = MISSING if task in ablation.changes else "NA"
            cells += [ablation.changes.get(task, "NA"), ours.get((task, variant), absent)]
        rows.append(Row(cells))
    header = ["Gp", "ID", "Removed", *(f"{paper.title_of(task)} {by}" for task in tasks for by in ("quoted", "ours"))]
    used = [run for task in tasks for name in (paper.BASELINE, *paper.ABLATIONS) for run in study.select(task, name)]
    measures = "; ".join(f"{paper.title_of(task)}: {change_title(paper.RESULTS[task].metrics[0])}" for task in tasks)
    notes = [
        f"Change from the full model on the test split ({measures}). NA: does not apply.",
        " ".join([quoted_note(paper.CITATION), *seeds_note(used)]),
    ]
    table = Table(header, rows, notes, labels=3, name="table-4-ablations", sources=provenance_notes(used))
    return [Heading("Table 4: ablations"), *sample_caution(used), table]
