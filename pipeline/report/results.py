"""The files for programs: results.csv, the test predictions, and what DVC shows as metrics and plots."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

from ..stored import safe_name
from ..trial.record import Record
from . import paper
from .exports import MAIN_STUDY, Run, Study, records_of
from .ranking import mean_curve, rank
from .scores import by_seed, headline_of, metrics_of, split_of
from .text import csv_text
from .variant_tables import variants_of

_COLUMNS = ("system", "task", "variant", "seed", "split", "metric", "value", "trial_id", "study")


def result_files(studies: Sequence[Study]) -> Iterator[tuple[str, str]]:
    homes = _homes(studies)
    yield "results.csv", csv_text(_COLUMNS, (row for study in studies for row in _rows(study, homes)))
    summary: dict[str, dict[str, dict[str, float]]] = {}
    for study in studies:
        for task in study.tasks:
            if homes.get((study.manifest.system, task)) == study.name and study.manifest.system == paper.SYSTEM:
                yield from _predictions(task, study.select(task, paper.BASELINE))
            runs = _leading_runs(study, task)
            summary.setdefault(study.name, {})[task] = _mean_metrics(runs)
            yield from _curves(f"{safe_name(study.name)}.{safe_name(task)}", runs)
    yield "metrics.json", json.dumps(summary, indent=2) + "\n"


def _homes(studies: Sequence[Study]) -> dict[tuple[str, str], str]:
    """For a system and a task, the study whose variants go by their bare names, so that `full` means one thing.

    That is the main study or, outside the paper's ground, a study of variants that has no rival.
    """
    pairs = [
        (study.name, (study.manifest.system, task))
        for study in studies
        if study.manifest.kind == "variants"
        for task in study.tasks
    ]
    rivals = Counter(pair for _, pair in pairs)
    papers = {(paper.SYSTEM, task) for task in paper.RESULTS}
    return {pair: name for name, pair in pairs if name == MAIN_STUDY or (rivals[pair] == 1 and pair not in papers)}


def _rows(study: Study, homes: dict[tuple[str, str], str]) -> Iterator[list[object]]:
    system = study.manifest.system
    for run in (run for run in study.runs if run.entry.final):
        entry = run.entry
        name = entry.variant if study.manifest.kind == "variants" else "winner"
        variant = name if homes.get((system, entry.task)) == study.name else f"{study.name}/{name}"
        for split in ("dev", "test"):
            for metric, value in run.metrics(split).items():
                yield [system, entry.task, variant, entry.seed, split, metric, value, entry.trial_id, study.name]


def _predictions(task: str, runs: Sequence[Run]) -> Iterator[tuple[str, str]]:
    tested = [record for record in records_of(runs) if "test" in record.result.predictions]
    if columns := {record.trial.seed: _answers(record) for record in tested}:
        seeds = sorted(columns)
        rows = zip(*(columns[seed] for seed in seeds), strict=True)
        yield f"predictions/{safe_name(task)}.csv", csv_text([f"seed_{seed}" for seed in seeds], rows)


def _answers(record: Record) -> Sequence[float]:
    scores, calibration = record.result.predictions["test"], record.result.calibration
    return [int(score > calibration.threshold) for score in scores] if calibration else scores


def _leading_runs(study: Study, task: str) -> Sequence[Run]:
    """The runs that stand for a study: its baseline's, or its winner's."""
    if study.manifest.kind == "variants":
        return study.select(task, variants_of(study, task)[0])
    ranking = rank(study, task)
    return ranking.finals or (ranking.winner.runs if ranking.winner else [])


def _mean_metrics(runs: Sequence[Run]) -> dict[str, float]:
    split = split_of(runs)
    scores = {metric: by_seed(runs, split, metric) for metric in metrics_of(runs, split)}
    return {f"{split}_{metric}": round(fmean(seeds.values()), 6) for metric, seeds in scores.items() if seeds}


def _curves(name: str, runs: Sequence[Run]) -> Iterator[tuple[str, str]]:
    """A folder for each quantity, since DVC plots all the files of a folder with the same columns."""
    curve = mean_curve(runs)
    for column, key in {"train_loss": "train_loss", "dev_score": f"dev_{headline_of(runs)}"}.items():
        if rows := [(int(point["epoch"]), round(point[key], 6)) for point in curve if key in point]:
            yield f"curves/{column}/{name}.csv", csv_text(["epoch", column], rows)
