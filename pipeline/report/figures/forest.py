"""The forest plot: each variant's change from the baseline, with its interval, and any figure that a paper gives."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mpsim.pipeline.stats.inference import Verdict

from ..changes import Change, changes_of, margin_of
from ..formats.page import Block, Gallery
from ..results import ReportedStudy
from ..tables.cells import change_title
from .drawing import BLUE, GREEN, GREY, INK, ORANGE, SLATE, legend, metric_axis, named_rows, picture, shortened

_PANELS_ABREAST = 3
_CLEAR: dict[str, str] = {
    Verdict.CONFIRMED: BLUE,
    Verdict.REVERSED: ORANGE,
    Verdict.WORSE: BLUE,
    Verdict.BETTER: ORANGE,
    Verdict.NEGLIGIBLE: GREEN,
    Verdict.SMALLER: SLATE,
}


class _Panel(NamedTuple):
    title: str
    changes: Sequence[Change]
    margin: float


def forest_plot(study: ReportedStudy) -> list[Block]:
    """A study's forest plot, if some change has an interval, or a paper's figure to stand beside."""
    found = {task: [one for one in changes_of(study, task) if one.by_seed] for task in study.tasks}
    panels = [_Panel(study.title_of(task), each, margin_of(study, task)) for task, each in found.items() if each]
    drawn = [change for changes in found.values() for change in changes]
    if not any(change.judgement or change.quoted is not None for change in drawn):
        return []
    if all(change.ablation for change in drawn):
        name, title = "ablations", "The effect of removing each component"
    else:
        name, title = "changes", "Each variant's change from the baseline"
    wide, narrow = (partial(_draw, panels=panels, abreast=count) for count in (min(len(panels), _PANELS_ABREAST), 1))
    caption = "A dot is the mean change over the seeds: left of the line, the score fell. "
    if any(change.judgement for change in drawn):
        caption += "A bar is its 95% interval, for seed noise and the sampling of pairs. The verdicts allow for "
        caption += "testing many changes at once, so a bar can clear the line and still not be distinguishable. "
        caption += "The shaded band is the margin: a change that is shown to lie within it is negligible."
    else:
        caption += "These runs give no intervals, so nothing here is set apart from noise."
    return [Gallery([picture(name, title, study.trials, wide, narrow if len(panels) > 1 else None)], caption)]


def _draw(figure: Figure, panels: Sequence[_Panel], abreast: int) -> None:
    """Draw a panel for each task. Panels side by side share their rows."""
    panels = sorted(panels, key=lambda panel: -len(panel.changes))
    bands = [panels[start : start + abreast] for start in range(0, len(panels), abreast)]
    rows = [{change.variant: change.label for panel in band for change in panel.changes} for band in bands]
    heights = [len(labels) for labels in rows]
    figure.set_size_inches(1.7 + 2.45 * abreast, 0.8 + 0.7 * len(bands) + 0.28 * sum(heights))
    grid = figure.add_gridspec(len(bands), abreast, height_ratios=heights, wspace=0.06, hspace=0.05)
    for down, (band, labels) in enumerate(zip(bands, rows, strict=True)):
        for across, (title, changes, margin) in enumerate(band):
            panel = figure.add_subplot(grid[down, across])
            _panel(panel, changes, list(labels))
            if any(change.judgement for change in changes):
                panel.axvspan(-margin, margin, color=GREY, alpha=0.25, linewidth=0, zorder=0)
            named_rows(panel, list(labels.values()))
            panel.tick_params(labelleft=not across)
            panel.set_title(shortened(title), weight="bold")
    legend(figure, 4 if abreast > 1 else 2)


def _panel(panel: Axes, changes: Sequence[Change], variants: list[str]) -> None:
    metric = changes[0].metric
    for change in changes:
        row, colour = variants.index(change.variant), _CLEAR.get(change.verdict, SLATE)
        if change.judgement:
            panel.plot(change.judgement.interval[1:], [row, row], color=colour, solid_capstyle="butt")
        if change.quoted is not None:
            panel.plot(change.quoted, row + 0.3, "x", color=INK, markersize=4.5, label="the paper", zorder=4)
        dot: dict[str, Any] = {"color": colour, "markerfacecolor": colour if change.verdict in _CLEAR else "white"}
        label = f"ours: {change.verdict}" if change.ablation else change.verdict
        panel.plot(fmean(change.by_seed), row, "o", markersize=5.5, label=label, **dot)
    panel.axvline(0, color=INK, linewidth=0.7, zorder=1.5)
    metric_axis(panel.xaxis, metric, f"Change in {change_title(metric)}")
    panel.grid(axis="y")
