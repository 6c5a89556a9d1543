"""The paper's Tables 1-4, with a study's results beside the published ones."""

from . import paper
from .exports import MAIN_STUDY, Study
from .facts import is_sample, provenance_notes, sample_caution, seeds_note
from .page import Block, Heading, Row, Table
from .scores import change_cell, change_title, metric_title, score_cell, split_of

_QUOTED = f"Figures marked as quoted are copied from {paper.CITATION}, and were not run here."


def paper_tasks(study: Study) -> list[str]:
    """The study's tasks on which it runs the paper's model and scores the test pairs, as the paper does."""
    if study.manifest.system != paper.SYSTEM:
        return []
    baselines = {task: study.select(task, paper.BASELINE) for task in paper.RESULTS}
    return [task for task, runs in baselines.items() if runs and split_of(runs) == "test"]


def paper_tables(study: Study) -> list[Block]:
    """The main study shows all four, whatever it lacks. Any other shows those that it has runs for."""
    tasks = paper_tasks(study)
    if whole := bool(tasks) and study.name == MAIN_STUDY:
        tasks = list(paper.RESULTS)
    blocks = [block for task in tasks for block in _results(study, task)]
    if whole or any(study.select(task, variant) for task in tasks for variant in paper.ABLATIONS):
        blocks += _ablations(study, [task for task in paper.ABLATED_TASKS if task in tasks])
    return blocks


def _results(study: Study, task: str) -> list[Block]:
    published, runs = paper.RESULTS[task], study.select(task, paper.BASELINE)
    titles = [metric_title(metric) for metric in published.metrics]
    quoted = [Row([model, "quoted", *figures]) for model, *figures in published.rows]
    cells = [score_cell(runs, "test", metric) for metric in published.metrics]
    ours = Row(["MP-CNN", "ours, sample" if is_sample(runs) else "ours", *cells], strong=True)
    notes = [f"{', '.join(titles)} on the test split. {_QUOTED}", *seeds_note(runs), *provenance_notes(runs)]
    return [
        Heading(f"Table {published.number}: {published.title}"),
        *sample_caution(runs),
        Table(["Model", "Source", *titles], [*quoted, ours], notes, labels=2),
    ]


def _ablations(study: Study, tasks: list[str]) -> list[Block]:
    metrics = {task: paper.RESULTS[task].metrics[0] for task in tasks}
    rows = []
    for number, (variant, ablation) in enumerate(paper.ABLATIONS.items(), 1):
        cells = [str(ablation.group), str(number), ablation.component]
        for task in tasks:
            runs = study.select(task, variant)
            ours = change_cell(runs, study.select(task, paper.BASELINE), "test", metrics[task])
            cells += [ablation.changes.get(task, "NA"), ours if runs or task in ablation.changes else "NA"]
        rows.append(Row(cells))
    titles = {task: paper.RESULTS[task].title for task in tasks}
    header = ["Gp", "ID", "Removed", *(f"{titles[task]} {whose}" for task in tasks for whose in ("quoted", "ours"))]
    used = [run for task in tasks for name in (paper.BASELINE, *paper.ABLATIONS) for run in study.select(task, name)]
    measures = "; ".join(f"{titles[task]}: {change_title(metrics[task])}" for task in tasks)
    notes = [
        f"Change from the full model on the test split ({measures}). NA: does not apply. {_QUOTED}",
        *seeds_note(used),
        *provenance_notes(used),
    ]
    return [Heading("Table 4: ablations"), *sample_caution(used), Table(header, rows, notes, labels=3)]
