"""The figures of a grid or a search."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.stats.ranking import direction, pareto_front
from mpsim.pipeline.trial.manifest import SYSTEM

from ..formats.page import Block, Gallery, Heading, Picture
from ..ranking import RankedPoint, Ranking
from ..space import Axis, Effect, axes, comparable_scores, effects
from ..tables.cells import metric_title, score_text
from ..tables.searches import in_unit, second_title
from . import drawing
from .drawing import BLUE, GREEN, GREY, INK, ORANGE, SLATE, Draw, PlottedCurve, legend, named_rows, shortened

_PODIUM = ((ORANGE, "1st"), (BLUE, "2nd"), (GREEN, "3rd"))
_MOST_DRAWN = 100
_RANKS_NAMED = 5
_HEAT_MAP_AXES = 3
_MARKERS = "osD^vP*X"
_LABEL_PIXELS = 16
_LOG_SPREAD = 20  # costs this many times apart get a log scale


def search_figures(ranking: Ranking) -> list[Block]:
    galleries = list(_galleries(ranking))
    return [Heading(f"Figures for {ranking.title}"), *galleries] if galleries else []


def _picture(ranking: Ranking, name: str, title: str, draw: Draw) -> Picture:
    system = [ranking.system] if ranking.system else []
    file = "-".join([*map(safe_name, [ranking.task, *system]), name])
    return drawing.picture(file, f"{title}: {ranking.system or ranking.title}", ranking.trials, draw)


def _setting_galleries(ranking: Ranking) -> Iterator[Gallery]:
    """How the scores depend on the settings of one system."""
    drawn = partial(_picture, ranking)
    varied = [] if ranking.listed_changes else axes(ranking.space)
    mapped = varied[:_HEAT_MAP_AXES]
    if len(mapped) > 1 and any(all(axis.level(one.point) is not None for axis in mapped) for one in ranking.scores):
        maps = (partial(_heat_map, ranking=ranking, rows=mapped[0], columns=axis) for axis in mapped[1:])
        yield Gallery(
            [drawn(f"heat-map-{at}", "Best scores", draw) for at, draw in enumerate(maps, 1)],
            "The best score in each cell, whatever the other settings. The winner is boxed; a blank was not tried.",
        )
    scores, epoch = comparable_scores(ranking)
    if found := effects(varied, scores):
        when = f" after epoch {epoch}, the last that the pruned points all reached," if epoch else ""
        yield Gallery(
            [drawn("importance", "Importance of each setting", partial(_importance, found=found))],
            f"How much of the variance in {len(scores):,} points' scores{when} each setting explains alone. "
            "A bar that ends near its mark shows nothing but chance.",
        )


def _galleries(ranking: Ranking) -> Iterator[Gallery]:
    """The figures that there is something to draw in."""
    drawn = partial(_picture, ranking)
    if ranking.front and (second := ranking.manifest.second_objective):
        yield Gallery(
            [drawn("pareto-front", "Pareto front", partial(_pareto_front, ranking=ranking, second=second))],
            "The finished points. The line joins those that no other beats in both objectives, shown with their ranks.",
        )
    if ranking.by_system and ranking.scores:
        yield Gallery(
            [drawn("by-system", "Scores by system", partial(_systems, ranking=ranking))], "The finished points."
        )
    for each in ranking.by_system or [ranking]:
        yield from _setting_galleries(each)
    curves = [
        PlottedCurve(candidate.curve, _look(place, candidate)) for place, candidate in _thinned(ranking.candidates)
    ]
    labels = {ranking.curve_key: _score_label(ranking), "train_loss": "Training loss"}
    if pictures := [
        drawn(safe_name(key), "Learning curves", partial(drawing.learning_curves, curves=curves, key=key, label=label))
        for key, label in drawing.curve_keys(curves, labels)
    ]:
        yield Gallery(pictures, "A line for each point, averaged over its folds and seeds.")
    if ranking.scores:
        yield Gallery(
            [drawn("cost", "Score against cost", partial(_score_against_cost, ranking=ranking))],
            "The finished points, the best with their ranks. Times are as recorded, on whatever ran the trial.",
        )


def _heat_map(figure: Figure, ranking: Ranking, rows: Axis, columns: Axis) -> None:
    """Draw the best score for each pair of levels. A study's maps share one scale of colours."""
    grid = _best_in_cells(ranking, rows, columns)
    height, width = len(rows.labels), len(columns.labels)
    figure.set_size_inches(min(max(4.2, 1 + 0.65 * width), 20), min(1.1 + 0.5 * height, 20))
    panel = figure.subplots()
    values = np.full((height, width), np.nan)
    for cell, best in grid.items():
        values[cell] = np.nan if best.score is None else best.score
    scores = ranking.scores.values()
    colours = "Blues" if direction(ranking.objective) > 0 else "Blues_r"
    mesh = panel.pcolormesh(
        range(width), range(height), values, cmap=colours, vmin=min(scores), vmax=max(scores), edgecolor="white"
    )
    for (row, column), best in grid.items():
        dark = best.score is not None and mesh.to_rgba(np.array([best.score]))[0, 0] < 0.25
        text = best.trials.absence if best.score is None else score_text(ranking.objective, best.score)
        outline = {"fill": False, "edgecolor": ORANGE, "linewidth": 1.5} if best is ranking.winner else None
        panel.text(column, row, text, ha="center", va="center", color="white" if dark else INK, bbox=outline)
    panel.set_xticks(range(width), [shortened(label, 18) for label in columns.labels], fontsize=7.5)
    panel.set_yticks(range(height), [shortened(label, 18) for label in rows.labels], fontsize=7.5)
    panel.set(xlim=(-0.5, width - 0.5), ylim=(-0.5, height - 0.5), facecolor="#ececec")
    panel.set(xlabel=shortened(columns.name, 40), ylabel=shortened(rows.name))
    panel.spines[:].set_visible(False)


def _importance(figure: Figure, found: Sequence[Effect]) -> None:
    figure.set_figheight(1.3 + 0.27 * len(found))
    panel, places = figure.subplots(), range(len(found))
    panel.barh(places, [effect.share for effect in found], 0.6, color=BLUE, label="explained")
    chance = [effect.chance for effect in found]
    panel.plot(chance, places, "|", color=ORANGE, markersize=14, markeredgewidth=2, label="expected by chance")
    named_rows(panel, [effect.name for effect in found])
    panel.set(xlim=(0, 1.02), xlabel="Share of the variance")
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    panel.grid(axis="x")
    legend(figure)


def _score_against_cost(figure: Figure, ranking: Ranking) -> None:
    panel = figure.subplots()
    places = [(candidate.seconds, score) for candidate, score in ranking.scores.items()]
    front = pareto_front(places, lambda place: place, ["train_seconds", ranking.objective])
    drawn = [candidate for _, candidate in _thinned(list(ranking.scores))]
    panel.scatter([one.seconds for one in drawn], [ranking.scores[one] for one in drawn], 20, BLUE, label="finished")
    panel.step(*zip(*front, strict=True), where="post", color=GREY, zorder=0.9, label="best for the time")
    for place, (candidate, score) in enumerate(list(ranking.scores.items())[:_RANKS_NAMED], 1):
        panel.annotate(str(place), (candidate.seconds, score), (4, 4), textcoords="offset points", fontsize=8)
    if (winner := ranking.winner) and winner.score is not None:
        panel.scatter(winner.seconds, winner.score, 45, ORANGE, label="winner", zorder=3)
    panel.set(xlabel="Seconds per trial", ylabel=_score_label(ranking))
    panel.margins(0.1)
    panel.set_xlim(left=0)
    panel.locator_params(nbins=5)
    panel.grid()
    legend(figure)


def _systems(figure: Figure, ranking: Ranking) -> None:
    figure.set_figheight(1.3 + 0.35 * len(ranking.by_system))
    panel = figure.subplots()
    for row, each in enumerate(ranking.by_system):
        scores = [each.scores[one] for _, one in _thinned(list(each.scores))]
        panel.scatter(scores, [row] * len(scores), 20, BLUE, alpha=0.6, label="finished")
        if (winner := ranking.winner) and winner.score is not None and winner.point[SYSTEM] == each.system:
            panel.scatter(winner.score, row, 45, ORANGE, label="winner", zorder=3)
    named_rows(panel, [str(each.system) for each in ranking.by_system])
    panel.set_xlabel(_score_label(ranking))
    panel.locator_params("x", nbins=5)
    panel.grid(axis="x")
    legend(figure)


def _pareto_front(figure: Figure, ranking: Ranking, second: str) -> None:
    panel = figure.subplots()
    places = {
        one: (in_unit(second, one.second_score), score)
        for one, score in ranking.scores.items()
        if one.second_score is not None
    }
    ranks = {one: rank for rank, one in enumerate(ranking.scores, 1)}
    groups = defaultdict(list)
    for one in dict.fromkeys([*(one for _, one in _thinned(list(places))), *ranking.front]):
        groups[one.point[SYSTEM] if ranking.by_system else "finished"].append(places[one])
    for (label, group), colour, marker in zip(groups.items(), cycle((BLUE, GREEN, SLATE)), cycle(_MARKERS)):
        panel.plot(*np.transpose(group), marker, markersize=4.5, color=colour, label=shortened(label, 18))
    front = np.transpose([places[one] for one in ranking.front])
    panel.step(*front, where="pre", color=GREY, zorder=0.9, label="Pareto front")
    if ranking.winner in places:
        panel.scatter(*places[ranking.winner], s=90, c="none", edgecolors=ORANGE, linewidths=1.5, label="winner")
    panel.set(xlabel=second_title(second), ylabel=_score_label(ranking))
    panel.locator_params(nbins=5)
    across = [x for x, _ in places.values()]
    if 0 < _LOG_SPREAD * min(across) < max(across):
        panel.set_xscale("log")
        panel.xaxis.set_major_formatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")
        panel.minorticks_off()
    panel.margins(0.1)
    panel.autoscale_view()
    labelled = np.array([np.inf, np.inf])
    for one in ranking.front:
        pixels = panel.transData.transform(places[one])
        if np.abs(pixels - labelled).max() > _LABEL_PIXELS:  # else the ranks would cover one another
            panel.annotate(str(ranks[one]), places[one], (5, 5), textcoords="offset points", fontsize=8)
            labelled = pixels
    panel.grid()
    legend(figure, columns=4)


def _score_label(ranking: Ranking) -> str:
    return f"Held-out {metric_title(ranking.objective)}"


def _thinned(ranked: Sequence[RankedPoint]) -> list[tuple[int, RankedPoint]]:
    """The points to draw, with their places: of a large study, the best and an even share of the rest."""
    step = -(-len(ranked) // _MOST_DRAWN)
    return [(place, one) for place, one in enumerate(ranked, 1) if place <= _RANKS_NAMED or place % step == 0]


def _best_in_cells(ranking: Ranking, rows: Axis, columns: Axis) -> dict[tuple[int, int], RankedPoint]:
    cells: dict[tuple[int, int], RankedPoint] = {}
    for candidate in ranking.candidates:
        row, column = rows.level(candidate.point), columns.level(candidate.point)
        if row is not None and column is not None:
            cells.setdefault((row, column), candidate)
    return cells


def _look(place: int, candidate: RankedPoint) -> dict[str, Any]:
    if candidate.score is None:
        return {"color": GREY, "linewidth": 0.8, "linestyle": ":", "marker": "x", "label": "stopped"}
    if place > len(_PODIUM):
        return {"color": GREY, "linewidth": 0.8, "marker": ".", "label": "others"}
    colour, label = _PODIUM[place - 1]
    return {"color": colour, "marker": "o", "label": label, "zorder": 6 - place}
