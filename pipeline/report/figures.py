"""A study's figures, as PNG files."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .facts import is_sample
from .ranking import Candidate, Ranking
from .scores import metric_title, score_text
from .space import Axis, Effect
from .text import one_line

_BLUE, _ORANGE, _GREY = "#2b6cb0", "#dd6b20", "#a0aec0"
_RUNNERS_UP = (_BLUE, "#2f855a")
_MOST_CURVES = 100
_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e2e8f0",
    "legend.frameon": False,
    "text.parse_math": False,
}


def png(title: str, ranking: Ranking, draw: Callable[[Figure], None]) -> bytes:
    """The same bytes whatever the user's matplotlibrc says. A figure travels alone, so its title names a sample."""
    file = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((7.5, 4.2), dpi=120, layout="constrained")
        figure.suptitle(one_line(f"{title}: {ranking.task}") + (" (sample only)" if is_sample(ranking.runs) else ""))
        draw(figure)
        figure.savefig(file, format="png", metadata={"Software": None})
    return file.getvalue()


def heat_maps(figure: Figure, ranking: Ranking, axes: Sequence[Axis]) -> None:
    """The first axis against each of the others, on one colour scale."""
    rows, *others = axes
    grids = [_best_in_cells(ranking, rows, columns) for columns in others]
    shown = [best.score for grid in grids for best in grid.values() if best.score is not None]
    widths = [len(columns.labels) for columns in others]
    figure.set_size_inches(min(max(7.5, 2.6 + 0.85 * sum(widths)), 20), min(1.6 + 0.65 * len(rows.labels), 20))
    panels = figure.subplots(
        1, len(others), sharey=True, squeeze=False, width_ratios=widths, gridspec_kw={"wspace": 0.06}
    )[0]
    for panel, columns, grid in zip(panels, others, grids, strict=True):
        values = np.full((len(rows.labels), len(columns.labels)), np.nan)
        for cell, best in grid.items():
            values[cell] = np.nan if best.score is None else best.score
        colours = "Blues" if ranking.sign > 0 else "Blues_r"
        image = panel.imshow(values, colours, vmin=min(shown), vmax=max(shown), aspect="auto", origin="lower")
        for (row, column), best in grid.items():
            dark = best.score is not None and image.cmap(image.norm(best.score))[0] < 0.4
            text = best.fate if best.score is None else score_text(ranking.objective, best.score)
            outline = {"fill": False, "edgecolor": _ORANGE, "linewidth": 2} if best is ranking.winner else None
            panel.text(column, row, text, ha="center", va="center", color="white" if dark else "#1a202c", bbox=outline)
        panel.set_xticks(range(len(columns.labels)), columns.labels, fontsize=9)
        panel.set(xlabel=columns.name, facecolor="#ececec")
        panel.spines[:].set_visible(False)
        panel.set_xticks(np.arange(len(columns.labels)) - 0.5, minor=True)
        panel.set_yticks(np.arange(len(rows.labels)) - 0.5, minor=True)
        panel.set_axisbelow(False)
        panel.grid(which="minor", color="white", linewidth=2)
        panel.tick_params(which="both", length=0)
    panels[0].set_yticks(range(len(rows.labels)), rows.labels)
    panels[0].set_ylabel(rows.name)
    figure.colorbar(image, ax=panels, label=_score_label(ranking), pad=0.02)


def importance(figure: Figure, effects: Sequence[Effect]) -> None:
    figure.set_figheight(1.6 + 0.42 * len(effects))
    panel = figure.subplots()
    names = [f"{effect.name}: {effect.share:.0%}" for effect in effects]
    panel.barh(names, [effect.share for effect in effects], 0.6, color=_BLUE, label="explained")
    chance = [effect.chance for effect in effects]
    panel.scatter(chance, names, 400, _ORANGE, marker="|", linewidths=2.5, label="expected by chance", zorder=3)
    panel.set(xlim=(0, 1.02), ylim=(len(names) - 0.4, -0.6), xlabel="Share of the variance in the score")
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.grid(axis="x")
    figure.legend(loc="outside lower center", ncols=2, markerscale=0.6)


def learning_curves(figure: Figure, ranking: Ranking) -> None:
    figure.set_figwidth(9)
    panels = figure.subplots(1, 2)
    # A large study is thinned evenly, so that the whole range of its curves still shows.
    step = -(-len(ranking.candidates) // _MOST_CURVES)
    drawn = [(place, one) for place, one in enumerate(ranking.candidates, 1) if place <= 3 or place % step == 0]
    keys = {ranking.curve_key: _score_label(ranking), "train_loss": "Training loss"}
    for panel, (key, label) in zip(panels, keys.items(), strict=True):
        for place, candidate in drawn:
            if points := [(point["epoch"], point[key]) for point in candidate.curve if key in point]:
                panel.plot(*zip(*points, strict=True), markevery=[-1], **_line(place, candidate))
        panel.set(xlabel="Epoch", ylabel=label)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panel.grid()
    _legend(figure, panels)


def score_against_cost(figure: Figure, ranking: Ranking) -> None:
    panel = figure.subplots()
    front: list[tuple[float, float]] = []
    for seconds, score in sorted((candidate.seconds, score) for candidate, score in ranking.scores.items()):
        if not front or ranking.sign * (score - front[-1][1]) > 0:
            front.append((seconds, score))
    panel.scatter([one.seconds for one in ranking.scores], [*ranking.scores.values()], 30, _BLUE, label="finished")
    panel.step(*zip(*front, strict=True), where="post", color=_GREY, zorder=0.9, label="best for the time")
    for place, (candidate, score) in enumerate(list(ranking.scores.items())[:5], 1):
        panel.annotate(str(place), (candidate.seconds, score), (6, 5), textcoords="offset points", fontsize=9)
    if (winner := ranking.winner) and winner.score is not None:
        panel.scatter(winner.seconds, winner.score, 70, _ORANGE, label="winner", zorder=3)
    panel.set(xlabel="Seconds per trial", ylabel=_score_label(ranking))
    panel.margins(0.08)
    panel.set_xlim(left=0)
    panel.grid()
    _legend(figure, [panel])


def _best_in_cells(ranking: Ranking, rows: Axis, columns: Axis) -> dict[tuple[int, int], Candidate]:
    cells: dict[tuple[int, int], Candidate] = {}
    for candidate in ranking.candidates:
        row, column = rows.level(candidate.point), columns.level(candidate.point)
        if row is not None and column is not None:
            cells.setdefault((row, column), candidate)
    return cells


def _line(place: int, candidate: Candidate) -> dict[str, Any]:
    if candidate.score is None:
        return {"color": _GREY, "linewidth": 0.8, "linestyle": ":", "marker": "x", "label": "stopped early"}
    if place > 3:
        return {"color": _GREY, "linewidth": 0.9, "marker": ".", "label": "other points"}
    colour = (_ORANGE, *_RUNNERS_UP)[place - 1]
    return {"color": colour, "linewidth": 2, "marker": "o", "label": f"rank {place}", "zorder": 6 - place}


def _legend(figure: Figure, panels: Sequence[Axes]) -> None:
    handles = {label: mark for panel in panels for mark, label in zip(*panel.get_legend_handles_labels(), strict=True)}
    figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=max(1, len(handles)))


def _score_label(ranking: Ranking) -> str:
    return f"Held-out {metric_title(ranking.objective)}"
