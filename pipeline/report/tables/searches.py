"""The winner and the ranking of a grid or a search on one task."""

from collections.abc import Mapping, Sequence
from typing import Any

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted, csv_text, setting_text
from mpsim.pipeline.stats.ranking import TIMES
from mpsim.pipeline.trial.manifest import CHANGE, SYSTEM

from ..formats.page import Block, Caution, Cell, Link, Paragraph, Table
from ..ranking import RankedPoint, Ranking
from ..space import edges
from .cells import metric_title, score_text
from .notes import section
from .variants import results_table

_ROWS = 50
# Each cost's title, and what a value is divided by to be in its unit.
_COSTS = {
    "scored_pairs_per_second": ("Pairs scored a second", 1),
    "model_bytes": ("Model size, MB", 1e6),
    "train_seconds": ("Training seconds", 1),
}


def second_title(objective: str) -> str:
    return _COSTS[objective][0] if objective in _COSTS else metric_title(objective)


def in_unit(objective: str, value: float) -> float:
    return value / _COSTS[objective][1] if objective in _COSTS else value


def outcome(ranking: Ranking) -> list[Block]:
    """The winner in a sentence, and any reason to doubt it."""
    if (winner := ranking.winner) is None:
        return [Paragraph(f"No point has finished on {ranking.title}, so there is no winner.")]
    sentence = (
        f"The best of {counted(len(ranking.candidates), 'point')} on {ranking.title}: "
        f"{_described(winner.point.get(CHANGE, winner.point))}. Held-out {metric_title(ranking.objective)}: "
        f"{_score(ranking, winner)}{' (sample only)' * ranking.trials.is_sample}."
    )
    blocks: list[Block] = [Paragraph(sentence)]
    if at_edge := edges(ranking.manifest.space_of(winner.point.get(SYSTEM)), winner.point):
        advice = "A better value may lie beyond it."
        blocks.append(Caution(f"The winner sits at the edge of a range: {', '.join(at_edge)}. {advice}"))
    return blocks


def search_tables(ranking: Ranking) -> list[Block]:
    blocks = [*outcome(ranking), *section(f"Ranking on {ranking.title}", _ranking_table(ranking), ranking.trials)]
    blocks.append(Link(_csv_name(ranking), "every point, with exact values"))
    blocks += _front_section(ranking)
    if ranking.finals:
        blocks += results_table(f"The winner on {ranking.title}, trained again", "The winner", ranking.finals)
    elif ranking.winner:
        blocks.append(Paragraph("The winner was not trained again, so it has no test scores."))
    return blocks


def ranking_file(ranking: Ranking) -> tuple[str, str]:
    """The name and text of a CSV of every point. A grid of changes has a column for each setting that one changes."""
    keys = list(dict.fromkeys(key for change in ranking.listed_changes for key in change) or _keys(ranking))
    second, front = ranking.manifest.second_objective, set(ranking.front)
    more = [second if second in _COSTS else f"dev_{second}", "pareto_front"] if second else []
    rows = (
        [
            None if one.score is None else place,
            *map(one.point.get(CHANGE, one.point).get, keys),
            one.trials.absence if one.score is None else "finished",
            one.score,
            *([one.second_score, one in front] if second else []),
            round(one.seconds, 2),
            " ".join(one.trials.ids),
        ]
        for place, one in enumerate(ranking.candidates, 1)
    )
    return _csv_name(ranking), csv_text(
        ["rank", *keys, "outcome", ranking.curve_key, *more, "seconds", "trial_ids"], rows
    )


def _keys(ranking: Ranking) -> list[str]:
    """Those of the space, and any others that a starting point names."""
    spaces = ranking.manifest.branches or [ranking.space]
    return list(dict.fromkeys(key for keys in (*spaces, *(one.point for one in ranking.candidates)) for key in keys))


def _front_section(ranking: Ranking) -> list[Block]:
    if (second := ranking.manifest.second_objective) is None or not ranking.scores:
        return []
    notes = ["No other point is better in one of the two and as good in the other. The first picks the winner."]
    if second in TIMES:
        notes.append("Times are as recorded, on whatever ran the trial.")
    if lacking := sum(one.second_score is None for one in ranking.scores):
        notes.append(f"Left out for lack of a figure: {counted(lacking, 'point')} with earlier records.")
    if not ranking.front:
        return [Caution(f"There is no Pareto front: no finished point's records have {second}.")]
    table = _points_table(ranking, ranking.front, " ".join(notes), "pareto-front")
    return section(f"Pareto front on {ranking.title}", table, ranking.trials)


def _ranking_table(ranking: Ranking) -> Table:
    folds, title = ranking.manifest.folds, metric_title(ranking.objective)
    split = f"{folds} held-out folds of the training split" if folds else "the dev split"
    seeds = ranking.trials.seed_count
    noise = ", so small differences are noise" if seeds == 1 else ""
    shown = f"; the best {_ROWS} are shown" if len(ranking.candidates) > _ROWS else ""
    note = (
        f"{title} on {split}, with {counted(seeds, 'seed')}{noise}. "
        f"Of {counted(len(ranking.candidates), 'point')}, {len(ranking.scores):,} finished{shown}."
    )
    return _points_table(ranking, ranking.candidates[:_ROWS], note, "ranking")


def _points_table(ranking: Ranking, points: Sequence[RankedPoint], note: str, name: str) -> Table:
    keys, second = _keys(ranking), ranking.manifest.second_objective
    places = {one: str(place) for place, one in enumerate(ranking.scores, 1)}
    # Systems share few settings, so a column for each would be mostly blank.
    in_words = ["System", "Settings"] if ranking.by_system else ["Change"] if ranking.listed_changes else []

    def settings(point: Mapping[str, Any]) -> list[str]:
        if ranking.by_system:
            return [point[SYSTEM], _described({key: point[key] for key in point if key != SYSTEM}, "the defaults")]
        return [(_described if key == CHANGE else setting_text)(point.get(key, "")) for key in keys]

    rows: list[list[str | Cell]] = [
        [
            places.get(one, ""),
            one.trials.ids[0][:8],
            *settings(one.point),
            Cell(_score(ranking, one), one.trials.ids),
            *([_second_cell(second, one)] if second else []),
            Cell(f"{one.seconds:.1f}", one.trials.ids) if one.seconds else "",
        ]
        for one in points
    ]
    scores = [metric_title(ranking.objective), *([second_title(second)] if second else [])]
    return Table(
        ["Rank", "Trial", *(in_words or _short_names(keys)), *scores, "Seconds"],
        rows,
        [note],
        labels=2 + len(in_words),
        name=f"{name}-{safe_name(ranking.task)}",
        strong=points.index(ranking.winner) if ranking.winner in points else None,
    )


def _second_cell(objective: str, candidate: RankedPoint) -> str | Cell:
    if (value := candidate.second_score) is None:
        return ""
    if objective not in _COSTS:
        return Cell(score_text(objective, value), candidate.trials.ids)
    value = in_unit(objective, value)
    return Cell(f"{value:,.0f}" if value >= 100 else f"{value:.3g}", candidate.trials.ids)


def _described(settings: Mapping[str, Any], unchanged: str = "the starting recipe") -> str:
    return ", ".join(f"{key} = {setting_text(value)}" for key, value in settings.items()) or unchanged


def _score(ranking: Ranking, candidate: RankedPoint) -> str:
    if candidate.score is not None:
        return score_text(ranking.objective, candidate.score)
    return f"pruned at epoch {len(candidate.curve)}" if candidate.pruned else candidate.trials.absence


def _short_names(keys: Sequence[str]) -> Sequence[str]:
    """As words and without their sections, unless two would then be alike."""
    short = [key.rpartition(".")[2].replace("_", " ") for key in keys]
    return short if len(set(short)) == len(short) else keys


def _csv_name(ranking: Ranking) -> str:
    return f"{safe_name(ranking.task)}-ranking.csv"
