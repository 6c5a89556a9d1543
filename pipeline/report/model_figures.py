"""Figures of the models themselves: how they learn, how they predict, and how the systems compare."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.stored import safe_name

from . import paper
from .comparison import STUDIES, Standing, standings
from .derived import Ensemble
from .drawing import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Curve,
    curve_keys,
    learning_curves,
    legend,
    metric_axis,
    named_rows,
    picture,
)
from .exports import Study, records_of
from .page import Block, Gallery, Heading, Paragraph, Picture
from .ranking import mean_curve
from .scores import headline_of, metric_title, score_text


def baseline_figures(study: Study, tasks: Sequence[str]) -> list[Block]:
    """The learning curves and the predictions of `full`, on those of the tasks where it has run."""
    blocks: list[Block] = []
    if curves := [one for task in tasks for one in _curves(study, task)]:
        caption = "A line for each seed of the full model; other variants are averaged over their seeds."
        blocks += [
            Heading("Learning curves"),
            Gallery(curves, f"{caption} A task without dev pairs has only its loss."),
        ]
    drawn = {task: _agreement(study, task) for task in tasks if records_of(study.select(task, paper.BASELINE))}
    if drawn:
        blocks.append(Heading("Prediction against gold"))
    if pictures := [one for one in drawn.values() if one]:
        caption = (
            "The full model's predictions, averaged over its seeds. A square's area shows the number of its pairs."
        )
        blocks.append(Gallery(pictures, caption))
    if lacking := [paper.title_of(task) for task, one in drawn.items() if one is None]:
        blocks.append(Paragraph(f"Not drawn for {', '.join(lacking)}: that takes finished runs and the gold labels."))
    return blocks


def systems_figures(studies: Sequence[Study]) -> list[Block]:
    tasks = defaultdict(list)
    for standing in standings(studies):
        tasks[standing.task].append(standing)
    runs = [run for study in studies if study.name in STUDIES for run in study.runs]
    pictures = [
        picture(
            f"systems-{safe_name(task.lower().replace(' ', '-'))}", task, runs, partial(_standings, entries=entries)
        )
        for task, entries in tasks.items()
    ]
    return [Gallery(pictures, "The systems' test scores, best first. Each task has its own scale.")] if pictures else []


def _curves(study: Study, task: str) -> Iterator[Picture]:
    runs = study.select(task, paper.BASELINE)
    others = (mean_curve(study.select(task, name)) for name in study.variants(task) if name != paper.BASELINE)
    seeds = [Curve(one.result.curve, {"color": BLUE, "label": "full", "zorder": 3}) for one in records_of(runs)]
    curves = [*seeds, *(Curve(curve, {"color": GREY, "linewidth": 0.7, "label": "other variants"}) for curve in others)]
    metric = headline_of(runs) or ""
    for key, label in curve_keys(
        seeds, {f"dev_{metric}": f"Dev {metric_title(metric)}", "train_loss": "Training loss"}
    ):
        draw = partial(learning_curves, curves=curves, key=key, label=label)
        yield picture(f"{safe_name(task)}-{key}", f"{paper.title_of(task)}: {label}", runs, draw)


def _agreement(study: Study, task: str) -> Picture | None:
    runs = study.select(task, paper.BASELINE)
    if (ensemble := study.derived.ensemble(runs)) is None:
        return None
    target = records_of(runs)[0].trial.target
    title = f"{paper.title_of(task)}: {np.sum(ensemble.counts):,} {ensemble.split} pairs"
    draw = partial(_classes if kind_of(target).classes else _squares, ensemble=ensemble, target=target)
    return picture(f"{safe_name(task)}-predictions", title, runs, draw)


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


def _classes(figure: Figure, ensemble: Ensemble, target: Target) -> None:
    figure.set_size_inches(2.8, 3.1)
    panel = figure.subplots()
    for counts, label, colour in zip(ensemble.counts, ("gold: no", "gold: yes"), (ORANGE, BLUE), strict=True):
        edges = np.linspace(target.low, target.high, len(counts) + 1)
        panel.stairs(counts, edges, fill=True, facecolor=(colour, 0.25), edgecolor=colour, linewidth=1, label=label)
    if ensemble.threshold is not None:
        panel.axvline(ensemble.threshold, color=INK, linewidth=0.8, linestyle="--")
    panel.set(xlim=(target.low, target.high), xlabel="Prediction (dashed: the threshold)", ylabel="Pairs")
    panel.locator_params(nbins=5)
    legend(figure)


def _standings(figure: Figure, entries: Sequence[Standing]) -> None:
    ranked, metric = sorted(entries, key=lambda entry: -entry.score), entries[0].metric
    figure.set_figheight(0.85 + 0.22 * len(ranked))
    panel = figure.subplots()
    panel.plot([entry.score for entry in ranked], range(len(ranked)), "o", color=BLUE, markersize=5)
    for row, entry in enumerate(ranked):
        panel.text(1.03, row, score_text(metric, entry.score), transform=panel.get_yaxis_transform(), va="center")
    named_rows(panel, [entry.label for entry in ranked])
    metric_axis(panel, metric, metric_title(metric))
    panel.margins(x=0.08)
    panel.grid(axis="y")
