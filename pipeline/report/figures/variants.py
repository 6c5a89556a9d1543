"""The figures of a study of variants: the forest plot of their changes, and the baseline's curves and predictions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.stats.inference import Verdict

from ..changes import Change, changes_of, effects_of
from ..derived import Ensemble
from ..formats.page import Block, Gallery, Heading, Paragraph, Picture
from ..results import ReportedStudy
from ..tables.cells import change_title, metric_title
from ..trials import mean_curve
from . import drawing
from .drawing import BLUE, GREEN, GREY, INK, ORANGE, SLATE, Curve, legend, picture

_PANELS_ABREAST = 3
_LONGEST_BAR = 5  # times the median, beside other studies. A longer one would squeeze all the rest.
_STUDY_COLOURS = (BLUE, ORANGE, GREEN)
_DOTS = "A dot is the mean change over the seeds: left of the line, the score fell."
_BARS = (
    "A bar is its 95% interval, for seed noise and the sampling of pairs. The verdicts allow for testing many "
    "changes at once, so a bar can clear the line and still not be distinguishable. The shaded band is the "
    "margin: a change that is shown to lie within it is negligible."
)
_VERDICT_COLOURS: dict[str, str] = {
    Verdict.CONFIRMED: BLUE,
    Verdict.REVERSED: ORANGE,
    Verdict.WORSE: BLUE,
    Verdict.BETTER: ORANGE,
    Verdict.NEGLIGIBLE: GREEN,
    Verdict.SMALLER: SLATE,
}


def forest_plot(study: ReportedStudy) -> list[Block]:
    """A study's effects and its changes, each if some have an interval, or a paper's figure to stand beside."""
    pictures, drawn = [], []
    for judge in (effects_of, changes_of):
        by_task = {task: [change for change in judge(study, task) if change.by_seed] for task in study.tasks}
        changes = [change for each in by_task.values() for change in each]
        if not any(change.judgement or change.quoted is not None for change in changes):
            continue
        if judge is effects_of:
            name, title = "effects", "Main effects and interactions"
        elif all(change.ablation for change in changes):
            name, title = "ablations", "The effect of removing each component"
        else:
            name, title = "changes", "Each variant's change from the baseline"
        pictures.append(picture(name, title, study.trials, _forest, study, by_task))
        drawn += changes
    unjudged = "These runs give no intervals, so nothing here is set apart from noise."
    caption = f"{_DOTS} {_BARS if any(change.judgement for change in drawn) else unjudged}"
    return [Gallery(pictures, caption)] if pictures else []


def forest_of_studies(studies: Mapping[str, ReportedStudy], tasks: Sequence[str]) -> list[Block]:
    """A paper's ablations in up to three studies, given by their labels, each in a colour of its own."""
    lead = next(iter(studies.values()))
    by_task = {
        task: [one for each in studies.values() for one in changes_of(each, task) if one.ablation and one.by_seed]
        for task in tasks
    }
    labels = {study.name: label for label, study in studies.items()}
    title = "The effect of removing each component"
    drawn = picture("ablations-side-by-side", title, lead.trials, _forest, lead, by_task, labels)
    return [Gallery([drawn], f"{_DOTS} {_BARS} A very long bar runs off its panel.")]


def baseline_figures(study: ReportedStudy, tasks: Sequence[str]) -> list[Block]:
    """The baseline's learning curves on these tasks, and its predictions against the gold labels."""
    blocks: list[Block] = []
    model = f"{study.label_of(study.manifest.baseline)} model"
    curves = [one for task in tasks for one in _curves(study, task)]
    if curves:
        caption = f"A line for each seed of the {model}; other variants are averaged over their seeds. "
        blocks += [Heading("Learning curves"), Gallery(curves, caption + "A task without dev pairs has only its loss.")]
    kinds = {task: record.trial.target.kind for task in tasks for record in study.baseline(task).records}
    drawn = {task: _against_gold(study, task) for task, kind in kinds.items() if kind in _AGAINST_GOLD}
    pictures = [one for one in drawn.values() if one]
    lacking = [study.title_of(task) for task, one in drawn.items() if not one]
    if drawn:
        blocks.append(Heading("Prediction against gold"))
    if pictures:
        squares = " A square's area shows the number of its pairs." if "graded" in kinds.values() else ""
        blocks.append(Gallery(pictures, f"The {model}'s predictions, averaged over its seeds.{squares}"))
    if lacking:
        blocks.append(Paragraph(f"Not drawn for {', '.join(lacking)}: that takes finished runs and the gold labels."))
    return blocks


def _forest(
    figure: Figure, study: ReportedStudy, by_task: dict[str, list[Change]], studies: Mapping[str, str] = {}
) -> None:
    """Draw a panel for each task that has changes. Panels side by side share their rows.

    If the changes come from several `studies`, which maps their names to labels, each study has a line in each row.
    """
    tasks = sorted(filter(by_task.get, by_task), key=lambda task: -len({one.variant for one in by_task[task]}))
    abreast = min(len(tasks), _PANELS_ABREAST)
    bands = [tasks[start : start + abreast] for start in range(0, len(tasks), abreast)]
    rows = [{change.variant: _row_label(change) for task in band for change in by_task[task]} for band in bands]
    heights, longest = [len(labels) for labels in rows], max(len(label) for each in rows for label in each.values())
    height = 0.8 + 0.7 * len(bands) + (0.28 + 0.07 * len(studies)) * sum(heights)
    figure.set_size_inches(max(1.7, 0.06 * longest) + 2.45 * abreast, height)
    grid = figure.add_gridspec(len(bands), abreast, height_ratios=heights, wspace=0.06, hspace=0.05)
    for down, (band, labels) in enumerate(zip(bands, rows, strict=True)):
        for across, task in enumerate(band):
            panel = figure.add_subplot(grid[down, across])
            _forest_panel(panel, by_task[task], list(labels), study.margin(task), studies)
            drawing.named_rows(panel, list(labels.values()))
            panel.tick_params(labelleft=not across)
            panel.set_title(drawing.shortened(study.title_of(task)), weight="bold")
    legend(figure, 4 if abreast > 1 else 2)


def _row_label(change: Change) -> str:
    """Each factor of an interaction is shortened by itself."""
    return " × ".join(map(drawing.shortened, change.label.split(" × ", 1)))


def _forest_panel(
    panel: Axes, changes: Sequence[Change], variants: list[str], margin: float, studies: Mapping[str, str]
) -> None:
    widths = [one.judgement.interval.high - one.judgement.interval.low for one in changes if one.judgement]
    longest = _LONGEST_BAR * median(widths or [0])
    for change in changes:
        row: float = variants.index(change.variant)
        if change.quoted is not None:
            panel.plot(change.quoted, row + 0.3, "x", color=INK, markersize=4.5, label="the paper", zorder=4)
        if studies:
            at = list(studies).index(name := change.trials.rows[0].study)
            row, label, size = row - 0.3 + 0.2 * at, studies[name], 4.0
            colour = fill = _STUDY_COLOURS[at]
        else:
            label, size = change.verdict if change.quoted is None else f"ours: {change.verdict}", 5.5
            colour = _VERDICT_COLOURS.get(change.verdict, SLATE)
            fill = colour if change.verdict in _VERDICT_COLOURS else "white"
        if change.judgement:
            ends = change.judgement.interval[1:]
            bar = Line2D(ends, [row, row], color=colour, solid_capstyle="butt")
            # A bar that is added as an artist does not widen the axis.
            (panel.add_artist if studies and ends[1] - ends[0] > longest else panel.add_line)(bar)
        panel.plot(fmean(change.by_seed), row, "o", markersize=size, color=colour, markerfacecolor=fill, label=label)
    if any(change.judgement for change in changes):
        panel.axvspan(-margin, margin, color=GREY, alpha=0.25, linewidth=0, zorder=0)
    panel.axvline(0, color=INK, linewidth=0.7, zorder=1.5)
    drawing.metric_axis(panel.xaxis, changes[0].metric, f"Change in {change_title(changes[0].metric)}")
    panel.grid(axis="y")


def _curves(study: ReportedStudy, task: str) -> Iterator[Picture]:
    trials, (baseline, *variants) = study.baseline(task), study.variants(task)
    bold = {"color": BLUE, "label": drawing.shortened(study.label_of(baseline)), "zorder": 3}
    seeds = [Curve(mean_curve([one]), bold) for one in trials.records]
    faint = {"color": GREY, "linewidth": 0.7, "label": "other variants"}
    others = [Curve(mean_curve(study.select(task, name).records), faint) for name in variants]
    labels = {f"dev_{trials.headline}": f"Dev {metric_title(trials.headline)}", "train_loss": "Training loss"}
    for key, label in labels.items():
        if any(curve.has(key) for curve in seeds):
            name, title = f"{safe_name(task)}-{key}", f"{study.title_of(task)}: {label}"
            yield picture(name, title, trials, drawing.learning_curves, seeds + others, key, label)


def _against_gold(study: ReportedStudy, task: str) -> Picture | None:
    trials = study.baseline(task)
    ensemble, target = study.results.derived.ensemble(trials), trials.records[0].trial.target
    if ensemble is None:
        return None

    def draw(figure: Figure) -> None:
        figure.set_size_inches(2.8, 3.1)
        _AGAINST_GOLD[target.kind](figure.subplots(), ensemble, target)
        legend(figure)

    title = f"{study.title_of(task)}: {np.sum(ensemble.counts):,} {ensemble.split} pairs"
    return picture(f"{safe_name(task)}-predictions", title, trials, draw)


def _squares(panel: Axes, ensemble: Ensemble, target: Target) -> None:
    counts, ends = np.array(ensemble.counts), (target.low, target.high)
    step = (target.high - target.low) / np.array(counts.shape)
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * step / 2
    squares = [
        target.low + (cell + 0.5) * step + corners * math.sqrt(counts[*cell] / counts.max())
        for cell in np.argwhere(counts)
    ]
    panel.add_patch(PathPatch(Path.make_compound_path_from_polys(np.array(squares)), color=BLUE, linewidth=0))
    panel.plot(ends, ends, color=ORANGE, linewidth=0.8, label="a perfect prediction")
    panel.set(xlim=ends, ylim=ends, xlabel="Gold score", ylabel="Prediction")
    panel.locator_params(nbins=5)


def _probabilities(panel: Axes, ensemble: Ensemble, target: Target) -> None:
    labels = [f"gold: {name}" for name in kind_of(target).label_names]
    for counts, label, colour in zip(ensemble.counts, labels, (ORANGE, BLUE), strict=True):
        edges = np.linspace(target.low, target.high, len(counts) + 1)
        panel.stairs(counts, edges, fill=True, facecolor=(colour, 0.25), edgecolor=colour, linewidth=1, label=label)
    if ensemble.threshold is not None:
        panel.axvline(ensemble.threshold, color=INK, linewidth=0.8, linestyle="--")
    panel.set(xlim=(target.low, target.high), xlabel="Prediction (dashed: the threshold)", ylabel="Pairs")
    panel.locator_params(nbins=5)


def _ranks(panel: Axes, ensemble: Ensemble, target: Target) -> None:
    wrong, right = np.array(ensemble.counts)
    last = len(right)
    panel.bar(range(1, last + 1), 100 * right / np.maximum(wrong + right, 1), color=BLUE, linewidth=0)
    panel.set_xticks([1, *range(5, last, 5), last], ["1", *map(str, range(5, last, 5)), f"{last}+"])
    panel.set(ylim=(0, 100), xlabel="Rank in its group", ylabel="Right answers, %")
    panel.grid(axis="y")


_AGAINST_GOLD = {"graded": _squares, "binary": _probabilities, "ranking": _ranks}  # classes have a table instead
