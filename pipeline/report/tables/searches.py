"""The tables of a grid or a search: its winner beside the defaults, its ranking, its Pareto front and importances."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted, csv_text, setting_text
from mpsim.pipeline.stats.ranking import TIMES, Candidate
from mpsim.pipeline.trial.manifest import CHANGE, SYSTEM

from ..formats.page import Block, Caution, Cell, Line, Link, Paragraph, Table
from ..search import Runs, Search
from ..trials import Trials, mean_curve
from .cells import metric_title, score_cell, score_text, size_text
from .notes import section
from .variants import results_table

_ROWS = 50
_LEANS_HIGH = "The winner was picked by its held-out score, so its lead there leans high."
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
    """The winner in a sentence, how it compares with the defaults, and any reason to doubt it."""
    winner = search.winner
    if winner is None:
        return [Paragraph(f"No configuration has finished on {search.title}, so there is no winner.")]
    sentence = (
        f"The best of {counted(len(search.candidates), 'configuration')} on {search.title}: "
        f"{_described(_changed(search, winner))}. Held-out {metric_title(search.objective)}: "
        f"{_score(search, winner)}{' (sample only)' if search.trials.is_sample else ''}."
    )
    blocks: list[Block] = [Paragraph(sentence)]
    if winner.score is not None:  # else its records have gone missing
        best, defaults = search.winner_and_defaults()
        tested = f" Test: {_test_score(search, best.finals)}." if best.finals else ""
        blocks = [Paragraph(sentence + tested), Paragraph(_comparison(search, best, defaults))]
    edges = ", ".join(search.edges(winner))
    caution = Caution(f"The winner sits at the edge of a range: {edges}. A better value may lie beyond it.")
    return [*blocks, caution] if edges else blocks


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
        *_defaults_section(search),
        *section(
            f"Ranking on {search.title}", _table(search, search.candidates[:_ROWS], note, "ranking"), search.trials
        ),
        Link(_csv_name(search), "every configuration, with exact values"),
        *_front_section(search),
        *(block for each in search.by_system() or [search] for block in _importance_section(each)),
    ]
    if search.finals:
        title = f"The winner on {search.title}, trained again"
        blocks += results_table(title, "The winner", search.finals, search.study)
    elif search.winner:
        blocks.append(Paragraph("This study did not train the winner again, so it has no test scores of its own."))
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


def importance_note(count: int, epoch: int | None) -> str:
    """What importances are, if they come from so many configurations' final scores, or from those after an epoch."""
    when = f" after epoch {epoch}, the last that the pruned ones all reached," if epoch else ""
    return f"How much of the variance in {count:,} configurations' scores{when} each setting explains alone."


def _comparison(search: Search, winner: Runs, defaults: Runs | None) -> str:
    """The defaults' scores in words, or else how to get them."""
    variants = f"'variants: {{full: {{}}, tuned: {{winner: {search.study.name}}}}}'"
    both = f"sweep {variants} with this study's task, system and 'set'"
    if defaults is None and search.manifest.defaults:
        return "There are no defaults to compare it with: the system can't be built until a swept setting is changed."
    if defaults is None:
        return "To compare it with the defaults, sweep this study again, which trains nothing twice."
    if defaults.candidate is winner.candidate:
        return "These are the defaults: no other configuration did better."
    if not (defaults.candidate or defaults.finals):
        return f"The defaults did not run. To compare the winner with them, {both}."

    scores = [f"held-out {_score(search, defaults.candidate)}"] if defaults.candidate else []
    if defaults.finals:
        scores.append(f"test {_test_score(search, defaults.finals)}")
    sentences = [f"The defaults: {'; '.join(scores)}."]
    if defaults.candidate:
        sentences.append(_LEANS_HIGH)
    if not (winner.finals and defaults.finals):
        sentences.append(f"To compare the two on the test pairs, {both}.")
    return " ".join(sentences)


def _test_score(search: Search, finals: Trials) -> str:
    cell = score_cell(finals, finals.split, search.objective)
    if finals.split != "test":
        return "none, as the task has no test pairs"
    return f"{cell} ({counted(finals.seed_count, 'seed')})" if len(finals.finished) == len(finals) else str(cell)


def _defaults_section(search: Search) -> list[Block]:
    """The winner beside the defaults, on each split that has scores of both."""
    if search.winner is None or search.winner.score is None:
        return []
    winner, defaults = search.winner_and_defaults()
    if defaults is None or defaults.candidate is winner.candidate:
        return []
    metric, ranked = search.objective, defaults.candidate
    rows: list[Line] = []
    notes = [f"{metric_title(metric)}. The defaults have the study's 'set', and no swept setting changed."]
    if ranked and ranked.score is not None:
        cells = [Cell(_score(search, one), one.trial_ids) for one in (search.winner, ranked)]
        rows.append(_compared("Held-out", cells, metric, search.winner.score - ranked.score))
        notes.append(_LEANS_HIGH)
    best, usual = (runs.finals.scores("test", metric) for runs in (winner, defaults))
    if best and usual:
        cells = [score_cell(runs.finals, "test", metric) for runs in (winner, defaults)]
        rows.append(_compared("Test", cells, metric, fmean(best) - fmean(usual)))
        notes.append(
            f"Test: the mean and any standard deviation over {counted(len(best), 'seed')} of the winner and "
            f"{len(usual):,} of the defaults. A study with both as variants judges the difference."
        )
    table = Table(["Pairs", "Winner", "Defaults", "Difference"], rows, notes, name=f"defaults-{safe_name(search.task)}")
    used = search.trials_of(search.winner) + winner.finals + defaults.finals
    if ranked:
        used += search.trials_of(ranked)
    return section(f"The winner and the defaults on {search.title}", table, used) if rows else []


def _compared(pairs: str, cells: Sequence[Cell], metric: str, difference: float) -> Line:
    trials = [trial for cell in cells for trial in cell.trials]
    return [pairs, *cells, Cell(size_text(metric, difference, sign="+z"), trials)]


def _importance_section(search: Search) -> list[Block]:
    scores, epoch = search.comparable_scores()
    trials = [trial for one in scores for trial in one.trial_ids]
    rows: list[Line] = [
        [name, Cell(f"{share:.1%}", trials), f"{chance:.1%}"] for name, share, chance in search.importance(scores)
    ]
    note = f"{importance_note(len(scores), epoch)} A share near the one expected by chance shows nothing."
    name = "-".join(["importance", *map(safe_name, filter(None, [search.task, search.system]))])
    table = Table(["Setting", "Explained", "By chance"], rows, [note], name=name)
    whose = f" of {search.system}" if search.system else ""
    return section(f"Importance of each setting{whose} on {search.title}", table, search.trials) if rows else []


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
