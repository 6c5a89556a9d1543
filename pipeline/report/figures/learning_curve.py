"""The learning curve of a study that varies `train.share`: its scores against the number of training pairs."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle
from statistics import fmean, stdev
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted, setting_text
from mpsim.pipeline.sweep.space import settings_at
from mpsim.pipeline.systems.share import SHARE, flat_settings
from mpsim.pipeline.trial.manifest import SYSTEM
from mpsim.pipeline.trial.result import Drawn

from ..formats.page import Block, Gallery, Line, Table
from ..results import ReportedStudy
from ..search import Search
from ..tables.cells import mean_cell, metric_title, title_with_unit
from ..tables.notes import section
from ..trials import Trials, joined
from . import drawing
from .drawing import BLUE, GREEN, INK, ORANGE, SLATE

_COLOURS = (BLUE, ORANGE, GREEN, SLATE, INK)
_MARKERS = "osD^vP*X"
_LOG_SPREAD = 8  # sizes this many times apart get a log scale
_TICK_GAP = 0.13  # the share of the axis that a label needs

_Lines = Mapping[str, Sequence[Trials]]  # by each line's label, the trials of each of its configurations


class _Point(NamedTuple):
    """One configuration on a line. `scores` has one for each seed that finished, which is a mean if there are folds."""

    share: float
    pairs: float
    scores: list[float]
    trials: Trials


def learning_curve(study: ReportedStudy) -> list[Block]:
    """For each task, a table and a figure with a line for each set of configurations that differ in the share alone.

    Args:
        study: A study of any kind. One without such a set gives no blocks.
    """
    if not _draws(study.trials):
        return []
    if study.manifest.kind != "variants":
        search = Search(study)
        return _blocks(study, search.task, _lines_of_points(search), "dev", search.objective)
    return [
        block
        for task, trials in study.tasks.items()
        for block in _blocks(study, task, _lines_of_variants(study, task), trials.split, study.metric(task))
    ]


def _lines_of_variants(study: ReportedStudy, task: str) -> _Lines:
    """A line is named after its variant with the most pairs."""
    lines = {}
    for names in study.manifest.curves:
        variants = [study.select(task, name) for name in names if study.select(task, name).records]
        if variants:
            lines[max(variants, key=_share).rows[0].variant] = variants
    return {study.label_of(name): variants for name, variants in lines.items()}


def _lines_of_points(search: Search) -> _Lines:
    """A line is named after the other settings of its points."""
    lines, labels = defaultdict(list), {}
    for candidate in search.scores:
        trials, point = search.trials_of(candidate), search.hyperparameters[candidate]
        system = trials.rows[0].system
        others = {key: value for key, value in settings_at(point).items() if key != SHARE}
        words = [f"{key.rpartition('.')[2]} = {setting_text(value)}" for key, value in others.items()]
        line = value_digest([system, others])
        lines[line].append(trials)
        labels[line] = ", ".join([system, *words] if SYSTEM in point else words) or system
    # Two numbers may look alike once they are rounded, and must still be two lines.
    named: dict[str, list[Trials]] = {}
    for line, points in lines.items():
        named[labels[line] if labels[line] not in named else f"{labels[line]} ({line[:4]})"] = points
    return named


def _blocks(study: ReportedStudy, task: str, lines: _Lines, split: str, metric: str) -> list[Block]:
    curves = {
        label: _points(line, split, metric)
        for label, line in lines.items()
        if len(set(map(_share, line))) > 1 and _draws(joined(line))
    }
    if not curves:
        return []
    used = joined(point.trials for points in curves.values() for point in points)
    folds = study.manifest.folds if study.manifest.kind != "variants" else None
    scored_on = f"{folds} held-out folds of each share" if folds else f"the {split} split"
    if used.seed_count > 1:
        seeds = f"as the mean ± standard deviation over {counted(used.seed_count, 'seed')}. Each seed draws other pairs"
    else:
        seeds = "with 1 seed and so one draw of the pairs: small differences are noise"
    note = f"{metric_title(metric)} on {scored_on}, {seeds}. At one seed, a share holds every smaller one."
    rows: list[Line] = [
        [label, f"{100 * point.share:.4g}%", f"{point.pairs:,.0f}", mean_cell(point.trials, metric, point.scores)]
        for label, points in curves.items()
        for point in points
    ]
    name, title = f"learning-curve-{safe_name(task)}", study.title_of(task)
    table = Table(["Model", "Share", "Training pairs", metric_title(metric)], rows, [note], name=name)
    label = f"{'Test' if split == 'test' else 'Held-out'} {title_with_unit(metric)}"
    picture = drawing.picture(name, f"Learning curve: {title}", used, _draw, curves, metric, label)
    caption = "The score against the number of training pairs."
    if used.seed_count > 1:
        caption += " A bar reaches one standard deviation over the seeds either way."
    return [*section(f"Learning curve on {title}", table, used), Gallery([picture], caption)]


def _points(line: Sequence[Trials], split: str, metric: str) -> list[_Point]:
    """A point for each share, the smallest first. In a ranking, its number of pairs is a mean over the seeds."""
    total = _draws(joined(line))[0].total
    points = {}
    for trials in line:
        by_seed = (of_seed.scores(split, metric) for of_seed in trials.by("seed").values())
        pairs = fmean([drawn.pairs for drawn in _draws(trials)] or [_share(trials) * total])
        points[_share(trials)] = _Point(_share(trials), pairs, [fmean(each) for each in by_seed if each], trials)
    return [points[share] for share in sorted(points)]


def _share(trials: Trials) -> float:
    return float(flat_settings(trials.records[0].trial.settings)[SHARE])


def _draws(trials: Trials) -> list[Drawn]:
    return [record.result.drawn for record in trials.records if record.result.drawn]


def _draw(figure: Figure, curves: Mapping[str, Sequence[_Point]], metric: str, label: str) -> None:
    panel = figure.subplots()
    for (name, points), colour, marker in zip(curves.items(), cycle(_COLOURS), cycle(_MARKERS)):
        scored = [point for point in points if point.scores]
        sizes, means = [point.pairs for point in scored], [fmean(point.scores) for point in scored]
        spreads = [stdev(point.scores) if len(point.scores) > 1 else 0.0 for point in scored]
        # matplotlib leaves a label that starts with an underscore out of the legend.
        shown = f" {drawing.shortened(name, 24)}"
        panel.errorbar(sizes, means, spreads, elinewidth=1, color=colour, marker=marker, markersize=4, label=shown)
    _tick_sizes(panel, sorted({point.pairs for points in curves.values() for point in points}))
    panel.set_xlabel("Training pairs")
    drawing.metric_axis(panel.yaxis, metric, label)
    panel.grid()
    figure.set_figheight(3.0 + 0.2 * min((len(curves) + 1) // 2, 40))
    drawing.legend(figure, columns=2)


def _tick_sizes(panel: Axes, sizes: Sequence[float]) -> None:
    """Label the x axis at these rising numbers of pairs, as far as the labels have room."""
    places = list(sizes)
    if sizes[-1] >= _LOG_SPREAD * sizes[0]:
        panel.set_xscale("log")
        panel.minorticks_off()
        places = list(map(math.log, sizes))
    ticks, last = [], math.inf
    for size, place in zip(reversed(sizes), reversed(places), strict=True):
        if last - place >= _TICK_GAP * (places[-1] - places[0]):
            ticks.append(size)
            last = place
    panel.set_xticks(ticks, [f"{size:,.0f}" for size in ticks])
