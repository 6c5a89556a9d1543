"""The reports of studies of classes and of rankings."""

import csv
import io
from dataclasses import replace

import made_up
import numpy as np
import pytest

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.report.changes import changes_of
from mpsim.pipeline.report.render import render
from mpsim.pipeline.tracking.layout import files
from mpsim.pipeline.trial.record import Record


def task_of(target, labels, groups=None):
    task = made_up.task("own", len(labels))
    return replace(task, target=target, test=replace(task.test, labels=np.array(labels, float), groups=groups))


def study(task, outputs_at):
    """Three seeds of `full`, and of a variant with more noise."""
    kind, test, runs = kind_of(task.target), task.test, []
    for variant, noise in {"full": 0.4, "noisy": 2.0}.items():
        for seed in (1, 2, 3):
            outputs = outputs_at + np.random.default_rng([seed, len(variant)]).normal(0, noise, outputs_at.shape)
            scores, base = (
                kind.scores(outputs, None).round(6),
                made_up.record(task="own", seed=seed, settings={"v": variant}),
            )
            trial = {"target": task.target, "inputs": task.digests([], parse=False, with_test=True)}
            result = {
                "metrics": {"test": kind.evaluate(scores, test.gold, groups=test.groups)},
                "predictions": {"test": scores.tolist()},
            }
            record = base.model_copy(
                update={"trial": base.trial.model_copy(update=trial), "result": base.result.model_copy(update=result)}
            )
            runs.append((variant, Record.model_validate_json(record.model_dump_json())))
    return made_up.results_of([task], mine=runs)


def ranking(groups):
    labels = np.tile([1, 0, 0, 0], groups)
    return study(task_of(Target("ranking"), labels, [f"q{row // 4}" for row in range(len(labels))]), labels)


def test_classes_get_a_verdict_a_confusion_matrix_and_predictions_by_name():
    labels = np.repeat([0, 1, 2], [100, 60, 40])
    results = study(task_of(Target.of_classes(["=1+1", "b|c", "d"]), labels), 2 * np.eye(3)[labels])
    written = render(results).files
    assert [(one.metric, one.verdict) for one in changes_of(results.studies["mine"], "own")] == [("accuracy", "worse")]
    rows = list(csv.reader(io.StringIO(written["studies/mine/tables/confusion-own.csv"].lstrip("\ufeff"))))
    assert [row[:4] for row in rows[1:4]] == [
        ["'=1+1", "100", "0", "0"],
        ["b|c", "0", "60", "0"],
        ["d", "0", "0", "40"],
    ]
    assert "Macro-F1" in written["studies/mine/README.md"]
    assert written["predictions/own.csv"].splitlines()[-1] == "d,d,d"
    assert files(results.trials.records[0])["predictions-test.csv"].startswith("pair,'=1+1,b|c,d\n1,0.")


def test_a_ranking_gets_a_verdict_from_its_groups():
    results = ranking(groups=60)
    written, (contrast,) = render(results).files, results.derived.contrasts.values()
    assert [(one.metric, one.verdict) for one in changes_of(results.studies["mine"], "own")] == [("map", "worse")]
    assert contrast.sampling.pairs == 60
    assert "the sampling of test groups" in written["studies/mine/README.md"]
    assert "Rank in its group" in written["studies/mine/figures/own-predictions.svg"]
    (ensemble,) = results.derived.ensembles.values()
    right_by_rank = np.array(ensemble.counts[1])
    assert right_by_rank.sum() == 60
    assert ensemble.metrics["mrr"] == pytest.approx(right_by_rank @ (1 / np.arange(1, 21)) / 60)


def test_many_pairs_in_few_groups_get_no_verdict():
    assert changes_of(ranking(groups=20).studies["mine"], "own")[0].verdict == "too few groups"
