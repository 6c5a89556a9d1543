"""Scores against what they cost to train."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure

from mpsim.pipeline.stats.ranking import best_first, pareto_front

from ..tables.cells import metric_title, score_text
from .drawing import BLUE, GREY, SLATE, metric_axis, shortened

_LEAST_SECONDS = 0.1  # a logarithmic axis has no place for 0
_KEY_LINE = 0.17  # inches


class Priced(NamedTuple):
    """A model's test score, and the seconds that it trained for."""

    label: str
    score: float
    seconds: float


def score_against_cost(figure: Figure, models: Sequence[Priced], metric: str) -> None:
    """Each model as its rank, which a key explains. A line joins those that no cheaper one beats."""
    models = [one._replace(seconds=max(one.seconds, _LEAST_SECONDS)) for one in models]
    ranked = best_first(models, lambda one: one.score, metric)
    front = pareto_front(ranked, lambda one: (one.score, one.seconds), [metric, "train_seconds"])
    key_height = _KEY_LINE * len(ranked)
    figure.set_figheight(figure.get_figheight() + key_height)
    panel, key = figure.subplots(2, height_ratios=[2.3, key_height])
    panel.step([one.seconds for one in front], [one.score for one in front], where="pre", color=GREY)
    for rank, one in reversed(list(enumerate(ranked, 1))):  # the better of two close ones lies on top
        color = BLUE if one in front else SLATE
        panel.plot(one.seconds, one.score, "o", color=color, markersize=12, markeredgecolor="white")
        panel.text(one.seconds, one.score, str(rank), color="white", size=7.5, ha="center", va="center_baseline")
        for left, text in ((0, str(rank)), (0.07, score_text(metric, one.score)), (0.24, shortened(one.label, 36))):
            key.text(left, rank, text, color=color, va="center")
    key.set_ylim(len(ranked) + 0.5, 0.5)
    key.set_axis_off()
    panel.set(xscale="log", xlabel="Training, s")
    panel.margins(0.08)
    panel.minorticks_off()
    panel.xaxis.set_major_formatter("{x:,g}")
    metric_axis(panel.yaxis, metric, metric_title(metric))
    panel.grid()
