"""The figures of a study's baseline: its learning curves, and its predictions against gold."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.stored import safe_name

from ..derived import Ensemble
from ..formats.page import Block, Gallery, Heading, Paragraph, Picture
from ..results import ReportedStudy
from ..tables.cells import metric_title
from ..trials import mean_curve
from .drawing import BLUE, GREY, INK, ORANGE, PlottedCurve, curve_keys, learning_curves, legend, picture


def baseline_figures(study: ReportedStudy, tasks: Sequence[str]) -> list[Block]:
    blocks: list[Block] = []
    model = f"{study.manifest.baseline} model"
    if curves := [one for task in tasks for one in _curves(study, task)]:
        caption = f"A line for each seed of the {model}; other variants are averaged over their seeds. "
        blocks += [Heading("Learning curves"), Gallery(curves, caption + "A task without dev pairs has only its loss.")]
    kinds = {task: record.trial.target.kind for task in tasks for record in study.baseline(task).records}
    if drawn := {task: _agreement(study, task) for task, kind in kinds.items() if kind in _DRAWINGS}:
        blocks.append(Heading("Prediction against gold"))
    if pictures := [one for one in drawn.values() if one]:
        squares = " A square's area shows the number of its pairs." * ("graded" in kinds.values())
        blocks.append(Gallery(pictures, f"The {model}'s predictions, averaged over its seeds.{squares}"))
    if lacking := [study.title_of(task) for task, one in drawn.items() if one is None]:
        blocks.append(Paragraph(f"Not drawn for {', '.join(lacking)}: that takes finished runs and the gold labels."))
    return blocks


def _curves(study: ReportedStudy, task: str) -> Iterator[Picture]:
    trials, (baseline, *variants) = study.baseline(task), study.variants(task)
    others = (mean_curve(study.select(task, name).records) for name in variants)
    seeds = [PlottedCurve(mean_curve([one]), {"color": BLUE, "label": baseline, "zorder": 3}) for one in trials.records]
    curves = [
        *seeds,
        *(PlottedCurve(curve, {"color": GREY, "linewidth": 0.7, "label": "other variants"}) for curve in others),
    ]
    labels = {f"dev_{trials.headline}": f"Dev {metric_title(trials.headline)}", "train_loss": "Training loss"}
    for key, label in curve_keys(seeds, labels):
        draw = partial(learning_curves, curves=curves, key=key, label=label)
        yield picture(f"{safe_name(task)}-{key}", f"{study.title_of(task)}: {label}", trials, draw)


def _agreement(study: ReportedStudy, task: str) -> Picture | None:
    trials = study.baseline(task)
    if (ensemble := study.results.derived.ensemble(trials)) is None:
        return None
    target = trials.records[0].trial.target
    title = f"{study.title_of(task)}: {np.sum(ensemble.counts):,} {ensemble.split} pairs"
    draw = partial(_DRAWINGS[target.kind], ensemble=ensemble, target=target)
    return picture(f"{safe_name(task)}-predictions", title, trials, draw)


def _squares(figure: Figure, ensemble: Ensemble, target: Target) -> None:
    counts = np.array(ensemble.counts)
    step = (target.high - target.low) / np.array(counts.shape)
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * step / 2
    squares = [
        target.low + (cell + 0.5) * step + corners * math.sqrt(counts[*cell] / counts.max())
        for cell in np.argwhere(counts)
    ]
    figure.set_size_inches(2.8, 3.1)
    panel, ends = figure.subplots(), (target.low, target.high)
    panel.add_patch(PathPatch(Path.make_compound_path_from_polys(np.array(squares)), color=BLUE, linewidth=0))
    panel.plot(ends, ends, color=ORANGE, linewidth=0.8, label="a perfect prediction")
    panel.set(xlim=ends, ylim=ends, xlabel="Gold score", ylabel="Prediction")
    panel.locator_params(nbins=5)
    legend(figure)


def _probabilities(figure: Figure, ensemble: Ensemble, target: Target) -> None:
    figure.set_size_inches(2.8, 3.1)
    panel = figure.subplots()
    labels = [f"gold: {name}" for name in kind_of(target).label_names]
    for counts, label, colour in zip(ensemble.counts, labels, (ORANGE, BLUE), strict=True):
        edges = np.linspace(target.low, target.high, len(counts) + 1)
        panel.stairs(counts, edges, fill=True, facecolor=(colour, 0.25), edgecolor=colour, linewidth=1, label=label)
    if ensemble.threshold is not None:
        panel.axvline(ensemble.threshold, color=INK, linewidth=0.8, linestyle="--")
    panel.set(xlim=(target.low, target.high), xlabel="Prediction (dashed: the threshold)", ylabel="Pairs")
    panel.locator_params(nbins=5)
    legend(figure)


def _ranks(figure: Figure, ensemble: Ensemble, target: Target) -> None:
    figure.set_size_inches(2.8, 3.1)
    panel, (wrong, right) = figure.subplots(), np.array(ensemble.counts)
    last = len(right)
    panel.bar(range(1, last + 1), 100 * right / np.maximum(wrong + right, 1), color=BLUE, linewidth=0)
    panel.set_xticks([1, *range(5, last, 5), last], ["1", *map(str, range(5, last, 5)), f"{last}+"])
    panel.set(ylim=(0, 100), xlabel="Rank in its group", ylabel="Right answers, %")
    panel.grid(axis="y")


_DRAWINGS = {"graded": _squares, "binary": _probabilities, "ranking": _ranks}  # classes have a table instead
