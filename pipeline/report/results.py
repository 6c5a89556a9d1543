"""The files for programs: results.csv, the test predictions, and what DVC shows as metrics and plots."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import fmean

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import csv_text
from mpsim.pipeline.trial.record import Record

from . import comparison, paper, semeval_tables
from .derived import finished
from .exports import MAIN_STUDY, Run, Study, records_of
from .paper_tables import RECIPE_STUDY
from .ranking import mean_curve, rank
from .scores import headline_of, metrics_of, scores_of, split_of

_COLUMNS = ("system", "task", "variant", "seed", "split", "metric", "value", "trial_id", "study")
_SHIPPED = (MAIN_STUDY, RECIPE_STUDY, semeval_tables.STUDY, *comparison.STUDIES)  # in their order of precedence

# For a system, a task and a variant's name, the one study in which it goes by that bare name.
Owners = dict[tuple[str, str, str], Study]


def result_files(studies: Sequence[Study]) -> Iterator[tuple[str, str]]:
    ordered = sorted(studies, key=lambda study: (*_SHIPPED, study.name).index(study.name))
    owners = _owners([study for study in ordered if study.manifest.kind == "variants"])
    yield "results.csv", csv_text(_COLUMNS, _rows(ordered, owners))
    for (system, task, variant), study in owners.items():
        if (system, variant) == (paper.SYSTEM, paper.BASELINE):
            yield from _predictions(study, task)
    summary: dict[str, dict[str, dict[str, float]]] = {}
    for study in studies:
        for task in study.tasks:
            runs = _leading_runs(study, task)
            summary.setdefault(study.name, {})[task] = _mean_metrics(runs)
            yield from _curves(f"{safe_name(study.name)}.{safe_name(task)}", runs)
    yield "metrics.json", json.dumps(summary, indent=2) + "\n"


def _owners(studies: Sequence[Study]) -> Owners:
    """The first shipped study to use a name or, off the paper's ground, the only study of a system on a task."""
    rivals = Counter(
        ground for study in studies for ground in {(run.entry.system, run.entry.task) for run in study.runs}
    )
    papers = {(paper.SYSTEM, task) for task in paper.RESULTS}
    owners: Owners = {}
    for study in studies:
        for entry in study.manifest.entries:
            ground = entry.system, entry.task
            if study.name in _SHIPPED or (rivals[ground] == 1 and ground not in papers):
                owners.setdefault((*ground, entry.variant), study)
    return owners


def _rows(studies: Sequence[Study], owners: Owners) -> Iterator[list[object]]:
    """A trial has rows once, under the first name that it has."""
    named: dict[str, tuple[Study, Run]] = {}
    for study in studies:
        for run in sorted(study.runs, key=lambda run: run.entry.variant != paper.BASELINE):
            named.setdefault(run.entry.trial_id, (study, run))
    for study, run in named.values():
        entry = run.entry
        name = entry.variant if study.manifest.kind == "variants" else "winner"
        variant = name if owners.get((entry.system, entry.task, name)) is study else f"{study.name}/{name}"
        for part in sorted(run.record.result.metrics if run.record and entry.final else ()):
            split, _, track = part.partition("-")
            task = _track_name(entry.task, track) if track else entry.task
            for metric, value in run.metrics(part).items():
                yield [entry.system, task, variant, entry.seed, split, metric, value, entry.trial_id, study.name]


def _predictions(study: Study, task: str) -> Iterator[tuple[str, str]]:
    """The task's file, and one for each track."""
    runs = finished(study.select(task, paper.BASELINE))
    if not (records := [record for record in records_of(runs) if "test" in record.result.predictions]):
        return
    header = [f"seed_{record.trial.seed}" for record in records]
    rows = list(zip(*map(_answers, records), strict=True))
    yield f"predictions/{safe_name(task)}.csv", csv_text(header, rows)
    ensemble, remaining = study.derived.ensemble(runs), iter(rows)
    for track, size in ensemble.tracks.items() if ensemble else ():
        yield f"predictions/{safe_name(_track_name(task, track))}.csv", csv_text(header, islice(remaining, size))


def _track_name(task: str, track: str) -> str:
    return f"{task}-{track}"


def _answers(record: Record) -> Sequence[float]:
    scores, calibration = record.result.predictions["test"], record.result.calibration
    return [int(score > calibration.threshold) for score in scores] if calibration else scores


def _leading_runs(study: Study, task: str) -> Sequence[Run]:
    """The runs that stand for a study: its baseline's, or its winner's."""
    if study.manifest.kind == "variants":
        return study.baseline(task)
    ranking = rank(study, task)
    return ranking.finals or (ranking.winner.runs if ranking.winner else [])


def _mean_metrics(runs: Sequence[Run]) -> dict[str, float]:
    split = split_of(runs)
    means = {metric: fmean(scores_of(runs, split, metric)) for metric in metrics_of(runs, split)}
    return {f"{split}_{metric}": round(mean, 6) for metric, mean in means.items()}


def _curves(name: str, runs: Sequence[Run]) -> Iterator[tuple[str, str]]:
    """A folder for each quantity, since DVC plots all the files of a folder with the same columns."""
    curve = mean_curve(runs)
    for column, key in {"train_loss": "train_loss", "dev_score": f"dev_{headline_of(runs)}"}.items():
        if rows := [(int(point["epoch"]), round(point[key], 6)) for point in curve if key in point]:
            yield f"curves/{column}/{name}.csv", csv_text(["epoch", column], rows)
