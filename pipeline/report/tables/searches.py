"""The winner and the ranking of a grid or a search on one task."""

from collections.abc import Mapping, Sequence
from typing import Any

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted, csv_text, setting_text
from mpsim.pipeline.trial.manifest import CHANGE

from ..formats.page import Block, Caution, Cell, Link, Paragraph, Table
from ..ranking import RankedPoint, Ranking
from ..space import edges
from .cells import metric_title, score_text
from .notes import section
from .variants import results_table

_ROWS = 50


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
    if at_edge := edges(ranking.manifest.space, winner.point):
        advice = "A better value may lie beyond it."
        blocks.append(Caution(f"The winner sits at the edge of a range: {', '.join(at_edge)}. {advice}"))
    return blocks


def search_tables(ranking: Ranking) -> list[Block]:
    blocks = [*outcome(ranking), *section(f"Ranking on {ranking.title}", _ranking_table(ranking), ranking.trials)]
    blocks.append(Link(_csv_name(ranking), "every point, with exact values"))
    if ranking.finals:
        blocks += results_table(f"The winner on {ranking.title}, trained again", "The winner", ranking.finals)
    elif ranking.winner:
        blocks.append(Paragraph("The winner was not trained again, so it has no test scores."))
    return blocks


def ranking_file(ranking: Ranking) -> tuple[str, str]:
    """The name and text of a CSV of every point. A grid of changes has a column for each setting that one changes."""
    keys = list(dict.fromkeys(key for point in ranking.listed_changes or [ranking.manifest.space] for key in point))
    rows = (
        [
            None if one.score is None else place,
            *map(one.point.get(CHANGE, one.point).get, keys),
            one.trials.absence if one.score is None else "finished",
            one.score,
            round(one.seconds, 2),
            " ".join(one.trials.ids),
        ]
        for place, one in enumerate(ranking.candidates, 1)
    )
    return _csv_name(ranking), csv_text(["rank", *keys, "outcome", ranking.curve_key, "seconds", "trial_ids"], rows)


def _ranking_table(ranking: Ranking) -> Table:
    keys, folds, title = list(ranking.manifest.space), ranking.manifest.folds, metric_title(ranking.objective)
    best = ranking.candidates[:_ROWS]
    rows: list[list[str | Cell]] = [
        [
            str(place) if one.score is not None else "",
            one.trials.ids[0][:8],
            *((_described if key == CHANGE else setting_text)(one.point.get(key, "")) for key in keys),
            Cell(_score(ranking, one), one.trials.ids),
            Cell(f"{one.seconds:.1f}", one.trials.ids) if one.seconds else "",
        ]
        for place, one in enumerate(best, 1)
    ]
    split = f"{folds} held-out folds of the training split" if folds else "the dev split"
    seeds = ranking.trials.seed_count
    noise = ", so small differences are noise" if seeds == 1 else ""
    shown = f"; the best {_ROWS} are shown" if len(ranking.candidates) > _ROWS else ""
    note = (
        f"{title} on {split}, with {counted(seeds, 'seed')}{noise}. "
        f"Of {counted(len(ranking.candidates), 'point')}, {len(ranking.scores):,} finished{shown}."
    )
    return Table(
        ["Rank", "Trial", *(["Change"] if ranking.listed_changes else _short_names(keys)), title, "Seconds"],
        rows,
        [note],
        labels=3 if ranking.listed_changes else 2,
        name=f"ranking-{safe_name(ranking.task)}",
        strong=best.index(ranking.winner) if ranking.winner in best else None,
    )


def _described(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {setting_text(value)}" for key, value in settings.items()) or "the starting recipe"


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
