"""The files for programs: results.csv, the test predictions, and what DVC shows as metrics and plots."""

import json
import logging
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import fmean

import numpy as np

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import csv_text
from mpsim.pipeline.trial.record import Record

from ..ranking import Ranking
from ..results import ReportData, ReportedStudy
from ..tables.cells import shown_metrics
from ..trials import Trials, mean_curve

logger = logging.getLogger(__name__)

_COLUMNS = ("system", "task", "variant", "seed", "split", "metric", "value", "trial_id", "study")

# For a system, a task and a variant's name, the one study in which it goes by that bare name.
Owners = dict[tuple[str, str, str], ReportedStudy]


def data_files(results: ReportData) -> Iterator[tuple[str, str]]:
    shipped = [name for paper in results.papers for name in (results.study_of(paper), *paper.companions)]
    ordered = sorted(results.studies.values(), key=lambda study: [*shipped, study.name].index(study.name))
    owners = _owners(results, [study.name for study in ordered if study.manifest.kind == "variants"], shipped)
    yield "results.csv", csv_text(_COLUMNS, _rows(results, ordered, owners))
    for (system, task, variant), study in reversed(owners.items()):  # the first to have a task has the last word
        if variant == study.manifest.baseline and any(system == paper.system for paper in results.papers):
            yield from _predictions(study, task)
    summary: dict[str, dict[str, dict[str, float]]] = {}
    for study in results.studies.values():
        for task in study.tasks:
            trials = _leading_trials(study, task)
            if results.mislabelled.intersection(trials.ids):
                logger.warning(f"metrics.json leaves out {study.name} on {task}: it lacks this experiment's settings.")
                continue
            means = {metric: fmean(trials.scores(trials.split, metric)) for metric in shown_metrics(trials)}
            summary.setdefault(study.name, {})[task] = {f"{trials.split}_{key}": round(means[key], 6) for key in means}
            yield from _curves(f"{safe_name(study.name)}.{safe_name(task)}", trials)
    yield "metrics.json", json.dumps(summary, indent=2) + "\n"


def _owners(results: ReportData, studies: list[str], shipped: Sequence[str | None]) -> Owners:
    """The first shipped study to use a name, or the only study of a system on a task that no paper reports for it."""
    trials, owners = results.trials.where(study=studies), Owners()
    rivals = trials.frame.groupby(["system", "task"]).study.nunique().to_dict()
    in_papers = {(paper.system, task) for paper in results.papers for task in paper.metrics}
    for row in trials:
        if row.study in shipped or (rivals[row.system, row.task] == 1 and (row.system, row.task) not in in_papers):
            owners.setdefault((row.system, row.task, row.variant), results.studies[row.study])
    return owners


def _rows(results: ReportData, studies: Sequence[ReportedStudy], owners: Owners) -> Iterator[list[object]]:
    """The rows of results.csv. A trial has them once, under its first name; in a study, the baseline's is first."""
    listed = Trials.join(one.trials.where(variant=one.manifest.baseline) + one.trials for one in studies)
    for row in listed.distinct.where(final=True, outcome="finished"):
        study = results.studies[row.study]
        name = row.variant if study.manifest.kind == "variants" else "winner"
        variant = name if owners.get((row.system, row.task, name)) is study else f"{study.name}/{name}"
        for part, metrics in sorted(row.record.result.metrics.items()):
            split, _, track = part.partition("-")
            task = f"{row.task}-{track}" if track else row.task
            for metric, value in metrics.items():
                yield [row.system, task, variant, row.seed, split, metric, value, row.trial_id, study.name]


def _predictions(study: ReportedStudy, task: str) -> Iterator[tuple[str, str]]:
    """The task's file, and one for each track."""
    trials = study.baseline(task).finished
    if not (records := [record for record in trials.records if "test" in record.result.predictions]):
        return
    header = [f"seed_{record.trial.seed}" for record in records]
    rows = list(zip(*map(_answers, records), strict=True))
    yield f"predictions/{safe_name(task)}.csv", csv_text(header, rows)
    ensemble, remaining = study.results.derived.ensemble(trials), iter(rows)
    for track, size in ensemble.tracks.items() if ensemble else ():
        yield f"predictions/{safe_name(f'{task}-{track}')}.csv", csv_text(header, islice(remaining, size))


def _answers(record: Record) -> list[object]:
    scores, calibration = np.array(record.result.predictions["test"]), record.result.calibration
    if classes := record.trial.target.classes:
        return [classes[likeliest] for likeliest in scores.argmax(axis=1)]
    return list(((scores > calibration.threshold).astype(int) if calibration else scores).tolist())


def _leading_trials(study: ReportedStudy, task: str) -> Trials:
    """The trials that stand for a study: its baseline's, or its winner's."""
    if study.manifest.kind == "variants":
        return study.baseline(task)
    ranking = Ranking(study, task)
    return ranking.winner.trials if ranking.winner and not ranking.finals else ranking.finals


def _curves(name: str, trials: Trials) -> Iterator[tuple[str, str]]:
    """The mean curves, in a folder for each quantity, since DVC plots a folder's files with the same columns."""
    curve = mean_curve(trials.records)
    for column, key in {"train_loss": "train_loss", "dev_score": f"dev_{trials.headline}"}.items():
        if rows := [(int(point["epoch"]), round(point[key], 6)) for point in curve if key in point]:
            yield f"curves/{column}/{name}.csv", csv_text(["epoch", column], rows)
