"""The report of a grid or a search on one task."""

from collections.abc import Callable, Iterator
from functools import partial

from matplotlib.figure import Figure

from ..stored import safe_name
from ..trial.manifest import Manifest
from . import figures
from .facts import provenance_notes, sample_caution
from .page import Block, Caution, Heading, Link, Paragraph, Picture, Row, Table
from .ranking import Candidate, Ranking
from .scores import metric_title, score_text, seed_count
from .space import axes, comparable_scores, edges, effects
from .text import counted, csv_text, setting_text
from .variant_tables import results_table

_SUMMARY_ROWS = 12
_PAGE_ROWS = 50
_HEAT_MAP_AXES = 3


def summary(manifest: Manifest, ranking: Ranking, rows: int = _SUMMARY_ROWS) -> list[Block]:
    """The top of the ranking, and the winner."""
    blocks: list[Block] = [*sample_caution(ranking.runs), _ranking_table(manifest, ranking, rows)]
    if ranking.winner is None:
        return [*blocks, Paragraph("No point has finished, so there is no winner.")]
    point = ranking.winner.point
    blocks.append(Paragraph(f"Winner: {', '.join(f'{key} = {setting_text(value)}' for key, value in point.items())}."))
    if at_edge := edges(manifest.space, point):
        advice = "A better value may lie beyond it."
        blocks.append(Caution(f"The winner sits at the edge of a range: {', '.join(at_edge)}. {advice}"))
    if not ranking.finals:
        return [*blocks, Paragraph("It was not trained again, so it has no test scores.")]
    return blocks + results_table("The winner, trained again", ranking.finals)


def search_report(manifest: Manifest, ranking: Ranking) -> tuple[list[Block], dict[str, str | bytes]]:
    """A page's blocks, and the files beside the page that they point to."""
    prefix = safe_name(ranking.task)
    files: dict[str, str | bytes] = {f"{prefix}-ranking.csv": _ranking_csv(manifest, ranking)}
    blocks = [Heading(f"Ranking on {ranking.task}"), *summary(manifest, ranking, _PAGE_ROWS)]
    blocks.append(Link(f"{prefix}-ranking.csv", "every point, with exact values and all its trial ids"))
    for name, title, caption, draw in _figures(manifest, ranking):
        files[f"{prefix}-{name}.png"] = figures.png(title, ranking, draw)
        blocks += [Heading(title, 3), Picture(f"{prefix}-{name}.png", caption)]
    return blocks, files


def _figures(manifest: Manifest, ranking: Ranking) -> Iterator[tuple[str, str, str, Callable[[Figure], None]]]:
    """The file name, title, caption and drawing of each figure that there is something to draw in."""
    varied = axes(manifest.space)
    mapped = varied[:_HEAT_MAP_AXES]
    if len(mapped) > 1 and any(all(axis.level(one.point) is not None for axis in mapped) for one in ranking.scores):
        caption = (
            "The best score in each cell, whatever the other settings. The winner is boxed; a blank was not tried."
        )
        yield "heat-map", "Heat map", caption, partial(figures.heat_maps, ranking=ranking, axes=mapped)
    scores, epoch = comparable_scores(ranking)
    if found := effects(varied, scores):
        when = f" after epoch {epoch}, the last that the pruned points all reached" if epoch else ""
        caption = (
            f"How much of the variance in {len(scores):,} points' scores{when} each setting explains alone. "
            "A bar that ends near its mark shows nothing but chance."
        )
        yield "importance", "Importance of each setting", caption, partial(figures.importance, effects=found)
    if any(candidate.curve for candidate in ranking.candidates):
        caption = "A line for each point, averaged over its folds and seeds."
        yield "curves", "Learning curves", caption, partial(figures.learning_curves, ranking=ranking)
    if ranking.scores:
        caption = "The finished points, the best with their ranks. Times are as recorded, on whatever ran the trial."
        yield "cost", "Score against cost", caption, partial(figures.score_against_cost, ranking=ranking)


def _ranking_table(manifest: Manifest, ranking: Ranking, limit: int) -> Table:
    keys, title = list(manifest.space), metric_title(ranking.objective)
    rows = [
        Row(
            [
                str(place) if candidate.score is not None else "",
                candidate.runs[0].entry.trial_id[:8],
                *(setting_text(candidate.point.get(key, "")) for key in keys),
                _outcome(ranking, candidate),
                f"{candidate.seconds:.1f}" if candidate.seconds else "",
            ],
            strong=candidate is ranking.winner,
        )
        for place, candidate in enumerate(ranking.candidates[:limit], 1)
    ]
    split = f"{manifest.folds} held-out folds of the training split" if manifest.folds else "the dev split"
    seeds = seed_count(ranking.runs)
    noise = ", so small differences are noise" if seeds == 1 else ""
    shown = f"; the best {limit} are shown" if len(ranking.candidates) > limit else ""
    notes = [
        f"{title} on {split}, with {counted(seeds, 'seed')}{noise}. "
        f"Of {counted(len(ranking.candidates), 'point')}, {len(ranking.scores):,} finished{shown}.",
        *provenance_notes(ranking.runs),
    ]
    return Table(["Rank", "Trial", *_short_names(keys), title, "Seconds"], rows, notes, labels=2)


def _outcome(ranking: Ranking, candidate: Candidate) -> str:
    if candidate.score is not None:
        return score_text(ranking.objective, candidate.score)
    return f"pruned at epoch {len(candidate.curve)}" if candidate.pruned else candidate.fate


def _short_names(keys: list[str]) -> list[str]:
    """Without their sections, unless two would then be alike."""
    short = [key.rpartition(".")[2] for key in keys]
    return short if len(set(short)) == len(short) else keys


def _ranking_csv(manifest: Manifest, ranking: Ranking) -> str:
    header = ["rank", *manifest.space, "outcome", ranking.curve_key, "seconds", "trial_ids"]
    rows = (
        [
            None if candidate.score is None else place,
            *(candidate.point.get(key) for key in manifest.space),
            candidate.fate if candidate.score is None else "finished",
            candidate.score,
            round(candidate.seconds, 2),
            " ".join(run.entry.trial_id for run in candidate.runs),
        ]
        for place, candidate in enumerate(ranking.candidates, 1)
    )
    return csv_text(header, rows)
