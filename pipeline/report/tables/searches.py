"""The tables of a grid or a search: its winner, its ranking and its Pareto front."""

from collections.abc import Mapping, Sequence
from typing import Any

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted, csv_text, setting_text
from mpsim.pipeline.stats.ranking import TIMES, Candidate
from mpsim.pipeline.trial.manifest import CHANGE, SYSTEM

from ..formats.page import Block, Caution, Cell, Line, Link, Paragraph, Table
from ..search import Search
from ..trials import mean_curve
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


def objective_title(objective: str) -> str:
    return _COSTS[objective][0] if objective in _COSTS else metric_title(objective)


def in_unit(objective: str, value: float) -> float:
    return value / _COSTS[objective][1] if objective in _COSTS else value


def outcome(search: Search) -> list[Block]:
    """The winner in a sentence, and any reason to doubt it."""
    winner = search.winner
    if winner is None:
        return [Paragraph(f"No configuration has finished on {search.title}, so there is no winner.")]
    sentence = (
        f"The best of {counted(len(search.candidates), 'configuration')} on {search.title}: "
        f"{_described(_changed(search, winner))}. Held-out {metric_title(search.objective)}: "
        f"{_score(search, winner)}{' (sample only)' if search.trials.is_sample else ''}."
    )
    edges = ", ".join(search.edges(winner))
    caution = Caution(f"The winner sits at the edge of a range: {edges}. A better value may lie beyond it.")
    return [Paragraph(sentence), caution] if edges else [Paragraph(sentence)]


def search_tables(search: Search) -> list[Block]:
    folds, seeds, tried = search.manifest.folds, search.trials.seed_count, len(search.candidates)
    split = f"{folds} held-out folds of the training split" if folds else "the dev split"
    noise = ", so small differences are noise" if seeds == 1 else ""
    shown = f"; the best {_ROWS} are shown" if tried > _ROWS else ""
    note = (
        f"{metric_title(search.objective)} on {split}, with {counted(seeds, 'seed')}{noise}. "
        f"Of {counted(tried, 'configuration')}, {len(search.scores):,} finished{shown}."
    )
    blocks = [
        *outcome(search),
        *section(
            f"Ranking on {search.title}", _table(search, search.candidates[:_ROWS], note, "ranking"), search.trials
        ),
        Link(_csv_name(search), "every configuration, with exact values"),
        *_front_section(search),
    ]
    if search.finals:
        title = f"The winner on {search.title}, trained again"
        blocks += results_table(title, "The winner", search.finals, search.study)
    elif search.winner:
        blocks.append(Paragraph("The winner was not trained again, so it has no test scores."))
    return blocks


def ranking_file(search: Search) -> tuple[str, str]:
    """The name and text of a CSV of every candidate. A grid of changes has a column for each setting in one of them."""
    keys = list(dict.fromkeys(key for change in search.listed_changes for key in change) or _keys(search))
    second, front = search.manifest.second_objective, set(search.ranking.front)
    more = [second if second in _COSTS else f"dev_{second}", "pareto_front"] if second else []
    header = ["rank", *keys, "outcome", f"dev_{search.objective}", *more, "seconds", "trial_ids"]
    rows = []
    for one in search.candidates:
        ended = "finished" if one in search.scores else search.trials_of(one).absence
        scores = [one.score, one.second_score, one in front] if second else [one.score]
        values = map(_changed(search, one).get, keys)
        rows.append([search.ranks.get(one), *values, ended, *scores, round(one.seconds, 2), " ".join(one.trial_ids)])
    return _csv_name(search), csv_text(header, rows)


def _front_section(search: Search) -> list[Block]:
    second, front = search.manifest.second_objective, search.ranking.front
    if second is None or not search.scores:
        return []
    if not front:
        return [Caution(f"There is no Pareto front: no finished configuration's records have {second}.")]
    note = "No other configuration is better in one of the two and as good in the other. The first picks the winner."
    if second in TIMES:
        note += " Times are as recorded, on whatever ran the trial."
    lacking = sum(one.second_score is None for one in search.scores)
    if lacking:
        note += f" Left out: {counted(lacking, 'configuration')} whose records lack {second}."
    return section(f"Pareto front on {search.title}", _table(search, front, note, "pareto-front"), search.trials)


def _table(search: Search, candidates: Sequence[Candidate], note: str, name: str) -> Table:
    second, keys = search.manifest.second_objective, _keys(search)
    rows: list[Line] = []
    for one in candidates:
        values = dict(search.hyperparameters[one])
        if search.manifest.branches:  # systems share few settings, so a column for each would be mostly blank
            settings = {"System": values.pop(SYSTEM), "Settings": _described(values, "the defaults")}
        elif search.listed_changes:
            settings = {"Change": _described(values[CHANGE])}
        else:
            settings = {label: setting_text(values.get(key, "")) for key, label in _short_names(keys).items()}
        figures = [_score(search, one)]
        if second:
            figures.append(_second_score(second, one.second_score))
        figures.append(f"{one.seconds:.1f}" if one.seconds else "")
        traced = [text and Cell(text, one.trial_ids) for text in figures]
        rows.append([str(search.ranks.get(one, "")), one.id[:8], *settings.values(), *traced])
    header = ["Rank", "Trial", *settings, *map(objective_title, search.manifest.objectives), "Seconds"]
    labels = 2 + len(settings) if search.manifest.branches or search.listed_changes else 2
    strong = candidates.index(search.winner) if search.winner in candidates else None
    return Table(header, rows, [note], labels, f"{name}-{safe_name(search.task)}", strong=strong)


def _keys(search: Search) -> list[str]:
    """The settings of the space, and any others that a starting configuration names."""
    spaces = search.manifest.branches or [search.space]
    return list(dict.fromkeys(key for keys in (*spaces, *search.hyperparameters.values()) for key in keys))


def _short_names(keys: Sequence[str]) -> dict[str, str]:
    """Each key as words and without its section, unless two would then be alike."""
    short = {key: key.rpartition(".")[2].replace("_", " ") for key in keys}
    return short if len(set(short.values())) == len(keys) else {key: key for key in keys}


def _changed(search: Search, candidate: Candidate) -> Mapping[str, Any]:
    values = search.hyperparameters[candidate]
    return dict(values.get(CHANGE, values))


def _described(settings: Mapping[str, Any], unchanged: str = "the starting recipe") -> str:
    return ", ".join(f"{key} = {setting_text(value)}" for key, value in settings.items()) or unchanged


def _score(search: Search, candidate: Candidate) -> str:
    if candidate.score is not None:
        return score_text(search.objective, candidate.score)
    if candidate.pruned:
        return f"pruned at epoch {len(mean_curve(candidate.records))}"
    return search.trials_of(candidate).absence


def _second_score(objective: str, value: float | None) -> str:
    if value is None:
        return ""
    if objective not in _COSTS:
        return score_text(objective, value)
    value = in_unit(objective, value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _csv_name(search: Search) -> str:
    return f"{safe_name(search.task)}-ranking.csv"
