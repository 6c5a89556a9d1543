"""`mpsim compare`: several models on one file, as a Markdown page."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.metrics import MAJORITY, metric_named
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted, truncated
from mpsim.pipeline.data.pairs import Pairs
from mpsim.pipeline.data.reading import Reading, ReadOptions
from mpsim.pipeline.data.reading.clues import class_key
from mpsim.pipeline.report.formats.page import Block, Heading, Table
from mpsim.pipeline.report.formats.writers import as_markdown
from mpsim.pipeline.report.tables.cells import p_text
from mpsim.pipeline.stats.inference import CONFIDENCE, Estimate, Verdict, holm, is_significant, verdict
from mpsim.pipeline.stats.resampling import RESAMPLES, p_value, paired_bootstrap

from .model import TrainedModel, judged, read_for

logger = logging.getLogger(__name__)

_LONGEST_TEXT = 200


def compare(models: Sequence[TrainedModel], file: Path, options: ReadOptions, disagreements: int) -> str:
    """A Markdown page on the models against the first. A file without labels gets only the disagreements."""
    if len({model.target.kind for model in models}) > 1:
        kinds = ", ".join(f"{model.folder} is {model.target.kind}" for model in models)
        raise UserError(f"These models have no metric in common: {kinds}. Compare models of one kind.")
    if len({frozenset(map(class_key, model.classes)) for model in models}) > 1:
        classes = "; ".join(f"{model.folder} has {', '.join(model.classes)}" for model in models)
        raise UserError(f"These models' classes differ: {classes}. Compare models that have the same ones.")
    reading = read_for(models, file, options, need_labels=False)
    pairs = reading.pairs
    scores = []
    for model in models:
        logger.info(f"Scoring {len(pairs):,} pairs with {model.folder}.")
        own = judged(model, pairs)
        if model.classes:  # in the first model's order
            keys = [class_key(name) for name in model.classes]
            own = own[:, [keys.index(class_key(name)) for name in models[0].classes]]
        scores.append(own)
    page: list[Block] = [Heading(f"{len(models)} models on {reading.log.name}", level=1)]
    if pairs.labels is not None:
        page.append(_metrics(models, scores, pairs))
    if disagreements:
        page += [Heading("Largest disagreements"), _disagreements(models, scores, reading, disagreements)]
    return as_markdown(page).rstrip()


def _metrics(models: Sequence[TrainedModel], scores: Sequence[NDArray[np.float64]], pairs: Pairs[str]) -> Table:
    """Each model's metrics with their intervals, and its differences from the first model."""
    baseline = models[0].calibrated.evaluate(scores[0], pairs)
    majority = baseline.pop(MAJORITY, None)
    one_scale = len({model.target for model in models}) == 1  # else a squared error would compare the scales
    metrics = [name for name in baseline if one_scale or metric_named(name).unit != "squared"]
    judges = [model.calibrated.judge(own, pairs) for model, own in zip(models, scores, strict=True)]
    units = judges[0][1]
    estimates = paired_bootstrap([judge for judge, _ in judges], units, metrics)
    tests = [(metric, number) for metric in metrics for number in range(1, len(models))]
    corrected = holm([p_value(estimates[metric][number][1]) for metric, number in tests])
    p_values = dict(zip(tests, corrected, strict=True))
    identical = [
        np.array_equal(own, scores[0]) and model.threshold == models[0].threshold
        for model, own in zip(models, scores, strict=True)
    ]
    rows = []
    for metric in metrics:
        for number, (own, difference) in enumerate(estimates[metric]):
            against = ["", "", ""]
            if number:
                p = p_values[metric, number]
                found = Verdict.IDENTICAL if identical[number] else _verdict(metric, difference.value, p)
                against = [_interval(difference, "+"), p_text(p), found]
            rows.append([metric, str(models[number].folder), _interval(own, ""), *against])
    drawn = models[0].calibrated.kind.units
    notes = [
        f"In parentheses, {CONFIDENCE:.0%} intervals from {RESAMPLES:,} resamples of the {units:,} {drawn}, the "
        f"same for every model. They cover the choice of {drawn}, not the luck of a training run.",
        f"A verdict needs p below {1 - CONFIDENCE:.2f} after Holm's correction for this table's "
        f"{counted(len(tests), 'difference')}. The intervals are not corrected.",
    ]
    if majority is not None:
        notes.append(f"Always giving the majority's answer has an accuracy of {majority:.4f}.")
    return Table(["Metric", "Model", "Value", "Against the first", "Holm's p", "Verdict"], rows, notes, labels=2)


def _interval(estimate: Estimate, sign: str) -> str:
    value, low, high = (f"{number:{sign}.4f}" for number in estimate)
    return f"{value} ({low} to {high})"


def _verdict(metric: str, difference: float, p: float) -> str:
    found = verdict(metric, difference, clear=is_significant(p))
    return "no clear difference" if found is Verdict.UNCLEAR else found


def _disagreements(
    models: Sequence[TrainedModel], scores: Sequence[NDArray[np.float64]], reading: Reading, count: int
) -> Table:
    """The pairs whose scores lie furthest apart, each as a share of its model's range."""
    kind, pairs = models[0].calibrated.kind, reading.pairs
    shares = [model.calibrated.kind.as_shares(own) for model, own in zip(models, scores, strict=True)]
    widest = np.argsort(-np.ptp(shares, axis=0).reshape(len(pairs), -1).max(axis=1), kind="stable")[:count]
    columns = [
        (str(model.folder), _as_text(own[widest], models[0].classes)) for model, own in zip(models, scores, strict=True)
    ]
    if pairs.labels is not None:
        labels = pairs.labels[widest]
        columns.insert(0, ("Label", list(map(kind.label_text, labels)) if kind.output_shape else _as_text(labels)))
    header = [reading.log.unit.title(), "A", "B", *(name for name, _ in columns)]
    rows = []
    for place, row in enumerate(widest.tolist()):
        a, b = truncated(pairs.a[row], _LONGEST_TEXT), truncated(pairs.b[row], _LONGEST_TEXT)
        rows.append([str(reading.lines[row]), a, b, *(cells[place] for _, cells in columns)])
    notes = ["A model's number is the rank at which it finds B."] if kind.target.kind == "retrieval" else []
    return Table(header, rows, notes, labels=3)


def _as_text(scores: NDArray[np.float64], classes: Sequence[str] = ()) -> list[str]:
    return [f"{classes[score.argmax()]} {score.max():.3f}" if classes else f"{score:.3f}" for score in scores]
