"""The files for programs: results.csv, the test predictions, and what DVC shows as metrics and plots."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import fmean

import numpy as np

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import csv_text
from mpsim.pipeline.trial.record import Record

from .results import ReportData, ReportedStudy
from .search import Search
from .tables.cells import shown_metrics
from .trials import joined, mean_curve

logger = logging.getLogger(__name__)

_COLUMNS = ("system", "task", "variant", "seed", "split", "metric", "value", "trial_id", "study")

# For a system, a task and a variant's name, the one study in which it goes by that name without a prefix.
Owners = dict[tuple[str, str, str], ReportedStudy]


def data_files(results: ReportData) -> Iterator[tuple[str, str]]:
    """Each file's path in reports/, and its text."""
    shipped = [name for paper in results.papers for name in (results.study_of(paper), *paper.companions)]
    ordered = sorted(results.studies.values(), key=lambda study: [*shipped, study.name].index(study.name))
    owners = _owners(results, ordered, shipped)
    yield "results.csv", csv_text(_COLUMNS, _rows(results, ordered, owners))
    for (system, task, variant), study in reversed(owners.items()):  # the first to have a task has the last word
        if variant == study.manifest.baseline and any(system == paper.system for paper in results.papers):
            yield from _predictions(study, task)
    yield from _dvc_files(results)


def _owners(results: ReportData, studies: Sequence[ReportedStudy], shipped: Sequence[str | None]) -> Owners:
    """The first shipped study to use a name, or the only study of a system on a task that no paper reports for it."""
    rows = joined(study.trials for study in studies if study.manifest.kind == "variants")
    rivals = defaultdict(set)
    for row in rows:
        rivals[row.system, row.task].add(row.study)
    in_papers = {(paper.system, task) for paper in results.papers for task in paper.metrics}
    owners: Owners = {}
    for row in rows:
        alone = len(rivals[row.system, row.task]) == 1 and (row.system, row.task) not in in_papers
        if alone or row.study in shipped:
            owners.setdefault((row.system, row.task, row.variant), results.studies[row.study])
    return owners


def _rows(results: ReportData, studies: Sequence[ReportedStudy], owners: Owners) -> Iterator[list[object]]:
    """The rows of results.csv. A trial has them once, under its first name; in a study, the baseline's is first."""
    listed = joined(study.trials.where(variant=study.manifest.baseline) + study.trials for study in studies)
    for row in listed.distinct.where(final=True, has_scores=True):
        study = results.studies[row.study]
        name = row.variant if study.manifest.kind == "variants" else "winner"
        variant = name if owners.get((row.system, row.task, name)) is study else f"{study.name}/{name}"
        for part, metrics in sorted(results.records[row.trial_id].result.metrics.items()):
            split, _, track = part.partition("-")
            task = f"{row.task}-{track}" if track else row.task
            for metric, value in metrics.items():
                yield [row.system, task, variant, row.seed, split, metric, value, row.trial_id, study.name]


def _predictions(study: ReportedStudy, task: str) -> Iterator[tuple[str, str]]:
    """The task's file, and one for each track."""
    trials = study.baseline(task).finished
    records = [record for record in trials.records if "test" in record.result.predictions]
    if not records:
        return
    header = [f"seed_{record.trial.seed}" for record in records]
    rows = list(zip(*map(_answers, records), strict=True))
    yield f"predictions/{safe_name(task)}.csv", csv_text(header, rows)
    ensemble, remaining = study.results.derived.ensemble(trials), iter(rows)
    for track, size in ensemble.tracks.items() if ensemble else ():
        yield f"predictions/{safe_name(f'{task}-{track}')}.csv", csv_text(header, islice(remaining, size))


def _answers(record: Record) -> list[object]:
    """For each test pair its class, a 0 or a 1, or else its score."""
    scores, classes = np.array(record.result.predictions["test"]), record.trial.target.classes
    if classes:
        return [classes[likeliest] for likeliest in scores.argmax(axis=1)]
    if record.result.calibration:
        scores = (scores > record.result.calibration.threshold).astype(int)
    return list(scores.tolist())


def _dvc_files(results: ReportData) -> Iterator[tuple[str, str]]:
    """The mean scores and curves of each study's baseline or winner. DVC plots the files of one folder together."""
    summary: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    for study, task in [(each, name) for each in results.studies.values() for name in each.tasks]:
        trials = study.baseline(task) if study.manifest.kind == "variants" else Search(study).winners_trials
        if results.mislabelled.intersection(trials.ids):
            logger.warning(f"metrics.json leaves out {study.name} on {task}: it lacks this experiment's settings.")
            continue
        means = {metric: fmean(trials.scores(trials.split, metric)) for metric in shown_metrics(trials)}
        summary[study.name][task] = {f"{trials.split}_{metric}": round(mean, 6) for metric, mean in means.items()}
        curve, name = mean_curve(trials.records), f"{safe_name(study.name)}.{safe_name(task)}"
        for column, key in {"train_loss": "train_loss", "dev_score": f"dev_{trials.headline}"}.items():
            rows = [(int(epoch["epoch"]), round(epoch[key], 6)) for epoch in curve if key in epoch]
            if rows:
                yield f"curves/{column}/{name}.csv", csv_text(["epoch", column], rows)
    yield "metrics.json", json.dumps(summary, indent=2) + "\n"
