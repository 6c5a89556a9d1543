"""The figures of a grid or a search."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.stats.ranking import Candidate, direction, pareto_front
from mpsim.pipeline.trial.manifest import SYSTEM

from ..formats.page import Block, Gallery, Heading, Picture
from ..search import Axis, Importance, Search
from ..tables.cells import metric_title, score_text
from ..tables.searches import importance_note, in_unit, objective_title
from ..trials import mean_curve
from . import drawing
from .drawing import BLUE, GREEN, GREY, INK, ORANGE, SLATE, Curve, legend, named_rows, shortened
from .learning_curve import learning_curve

_PODIUM = ((ORANGE, "1st"), (BLUE, "2nd"), (GREEN, "3rd"))
_MOST_DRAWN = 100
_ALWAYS_DRAWN = 5
_HEAT_MAP_AXES = 3
_LABEL_PIXELS = 16
_LOG_SPREAD = 20  # costs this many times apart get a log scale


def search_figures(search: Search) -> list[Block]:
    """The learning curve if the study has one, and those figures that there is something to draw in."""
    curve, galleries = learning_curve(search.study), list(_galleries(search))
    return [*curve, Heading(f"Figures for {search.title}"), *galleries] if galleries else curve


def _picture(search: Search, name: str, title: str, draw: Callable[..., None], *arguments: object) -> Picture:
    owners = [search.task, search.system] if search.system else [search.task]
    file = "-".join([*map(safe_name, owners), name])
    return drawing.picture(file, f"{title}: {search.system or search.title}", search.trials, draw, *arguments)


def _galleries(search: Search) -> Iterator[Gallery]:
    second = search.manifest.second_objective
    trade_off = "The finished configurations. The line joins those that no other beats in both, shown with their ranks."
    if second and search.ranking.front:
        costs = {one: in_unit(second, one.second_score) for one in search.scores if one.second_score is not None}
        arguments = search, costs, second, objective_title(second)
        yield Gallery([_picture(search, "pareto-front", "Pareto front", _trade_off, *arguments)], trade_off)
    for each in search.by_system() or [search]:
        yield from _setting_galleries(each)
    curves = [Curve(mean_curve(one.records), _look(search.ranks.get(one))) for one in _thinned(search.candidates)]
    pictures = [
        _picture(search, safe_name(key), "Learning curves", drawing.learning_curves, curves, key, label)
        for key, label in {f"dev_{search.objective}": _score_label(search), "train_loss": "Training loss"}.items()
        if any(curve.has(key) for curve in curves)
    ]
    if pictures:
        yield Gallery(pictures, "A line for each configuration, averaged over its folds and seeds.")
    if search.scores:
        arguments = search, {one: one.seconds for one in search.scores}, "train_seconds", "Seconds per trial"
        cost = _picture(search, "cost", "Score against cost", _trade_off, *arguments)
        yield Gallery([cost], f"{trade_off} Times are as recorded, on whatever ran the trial.")


def _setting_galleries(search: Search) -> Iterator[Gallery]:
    """How the scores depend on the settings of one system."""
    axes = search.axes[:_HEAT_MAP_AXES]
    placed = (all(axis.level(search.hyperparameters[one]) is not None for axis in axes) for one in search.scores)
    if len(axes) > 1 and any(placed):
        maps = [
            _picture(search, f"heat-map-{number}", "Best scores", _heat_map, search, axes[0], columns)
            for number, columns in enumerate(axes[1:], 1)
        ]
        yield Gallery(
            maps,
            "The best score in each cell, whatever the other settings. The winner is boxed; a blank was not tried.",
        )
    scores, epoch = search.comparable_scores()
    importance = search.importance(scores)
    if importance:
        yield Gallery(
            [_picture(search, "importance", "Importance of each setting", _importance, importance)],
            f"{importance_note(len(scores), epoch)} A bar that ends near its mark shows nothing but chance.",
        )


def _heat_map(figure: Figure, search: Search, rows: Axis, columns: Axis) -> None:
    """Draw the best score for each pair of levels. A study's maps share one scale of colours."""
    grid: dict[tuple[int, int], Candidate] = {}
    for candidate, values in search.hyperparameters.items():
        row, column = rows.level(values), columns.level(values)
        if row is not None and column is not None:
            grid.setdefault((row, column), candidate)
    height, width = len(rows.labels), len(columns.labels)
    scores = np.full((height, width), np.nan)
    for cell, best in grid.items():
        scores[cell] = search.scores.get(best, np.nan)
    figure.set_size_inches(min(max(4.2, 1 + 0.65 * width), 20), min(1.1 + 0.5 * height, 20))
    panel = figure.subplots()
    colours = "Blues" if direction(search.objective) > 0 else "Blues_r"
    low, high = min(search.scores.values()), max(search.scores.values())
    mesh = panel.pcolormesh(range(width), range(height), scores, cmap=colours, vmin=low, vmax=high, edgecolor="white")
    for (row, column), best in grid.items():
        dark = best.score is not None and mesh.to_rgba(np.array([best.score]))[0, 0] < 0.25
        text = search.trials_of(best).absence if best.score is None else score_text(search.objective, best.score)
        outline = {"fill": False, "edgecolor": ORANGE, "linewidth": 1.5} if best is search.winner else None
        panel.text(column, row, text, ha="center", va="center", color="white" if dark else INK, bbox=outline)
    panel.set_xticks(range(width), [shortened(label, 18) for label in columns.labels], fontsize=7.5)
    panel.set_yticks(range(height), [shortened(label, 18) for label in rows.labels], fontsize=7.5)
    panel.set(xlim=(-0.5, width - 0.5), ylim=(-0.5, height - 0.5), facecolor="#ececec")
    panel.set(xlabel=shortened(columns.name, 40), ylabel=shortened(rows.name))
    panel.spines[:].set_visible(False)


def _importance(figure: Figure, settings: Sequence[Importance]) -> None:
    figure.set_figheight(1.3 + 0.27 * len(settings))
    panel, rows = figure.subplots(), range(len(settings))
    names, shares, chances = zip(*settings, strict=True)
    panel.barh(rows, shares, 0.6, color=BLUE, label="explained")
    panel.plot(chances, rows, "|", color=ORANGE, markersize=14, markeredgewidth=2, label="expected by chance")
    named_rows(panel, list(map(shortened, names)))
    panel.set(xlim=(0, 1.02), xlabel="Share of the variance")
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.grid(axis="x")
    legend(figure)


def _trade_off(figure: Figure, search: Search, costs: dict[Candidate, float], objective: str, label: str) -> None:
    """Draw the scores against the `costs`, which are values of a second `objective`. Each system has its marker."""
    panel = figure.subplots()
    places = {one: (cost, search.scores[one]) for one, cost in costs.items()}
    front = pareto_front(places, lambda one: (one.score, costs[one]), [search.objective, objective])
    groups = defaultdict(list)
    for one in dict.fromkeys([*_thinned(places), *front]):
        groups[one.point[SYSTEM] if search.manifest.branches else "finished"].append(places[one])
    for (name, group), colour, marker in zip(groups.items(), cycle((BLUE, GREEN, SLATE)), cycle("osD^vP*X")):
        panel.plot(*np.transpose(group), marker, markersize=4.5, color=colour, label=shortened(name, 18))
    panel.step(*np.transpose([places[one] for one in front]), where="pre", color=GREY, zorder=0.9, label="Pareto front")
    if search.winner in places:
        panel.scatter(*places[search.winner], s=90, c="none", edgecolors=ORANGE, linewidths=1.5, label="winner")
    panel.set(xlabel=label, ylabel=_score_label(search))
    panel.locator_params(nbins=5)
    if 0 < _LOG_SPREAD * min(costs.values()) < max(costs.values()):
        panel.set_xscale("log")
        panel.xaxis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")
        panel.minorticks_off()
    panel.margins(0.1)
    panel.autoscale_view()
    labelled = np.array([np.inf, np.inf])
    for one in front:
        pixels = panel.transData.transform(places[one])
        if np.abs(pixels - labelled).max() > _LABEL_PIXELS:  # else the ranks would cover one another
            panel.annotate(str(search.ranks[one]), places[one], (5, 5), textcoords="offset points", fontsize=8)
            labelled = pixels
    panel.grid()
    legend(figure, columns=4)


def _score_label(search: Search) -> str:
    return f"Held-out {metric_title(search.objective)}"


def _thinned(ranked: Iterable[Candidate]) -> list[Candidate]:
    """The candidates to draw: of a large study, the best and an even share of the rest."""
    candidates = list(ranked)
    step = math.ceil(len(candidates) / _MOST_DRAWN)
    return [one for place, one in enumerate(candidates, 1) if place <= _ALWAYS_DRAWN or place % step == 0]


def _look(rank: int | None) -> dict[str, Any]:
    if rank is None:
        return {"color": GREY, "linewidth": 0.8, "linestyle": ":", "marker": "x", "label": "stopped"}
    if rank > len(_PODIUM):
        return {"color": GREY, "linewidth": 0.8, "marker": ".", "label": "others"}
    colour, label = _PODIUM[rank - 1]
    return {"color": colour, "marker": "o", "label": label, "zorder": 6 - rank}
