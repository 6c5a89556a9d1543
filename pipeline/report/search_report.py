"""The report of a grid or a search on one task."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted, csv_text, setting_text
from mpsim.pipeline.trial.manifest import CHANGE, Manifest

from . import figures
from .drawing import Draw, curve_keys, learning_curves, picture
from .facts import is_sample, provenance_notes, sample_caution
from .page import Block, Caution, Cell, Gallery, Heading, Link, Paragraph, Picture, Row, Table
from .paper import title_of
from .ranking import Candidate, Ranking
from .scores import metric_title, score_text, seed_count
from .space import axes, comparable_scores, edges, effects
from .variant_tables import results_table

_ROWS = 50
_HEAT_MAP_AXES = 3
_NO_CHANGE = "the starting recipe"


def outcome(manifest: Manifest, ranking: Ranking) -> list[Block]:
    """The winner in a sentence, and any reason to doubt it."""
    if (winner := ranking.winner) is None:
        return [Paragraph(f"No point has finished on {title_of(ranking.task)}, so there is no winner.")]
    sentence = (
        f"The best of {counted(len(ranking.candidates), 'point')} on {title_of(ranking.task)}: "
        f"{_described(winner.point.get(CHANGE, winner.point))}. "
        f"{figures.score_label(ranking)}: {_score(ranking, winner)}{' (sample only)' * is_sample(ranking.runs)}."
    )
    blocks: list[Block] = [Paragraph(sentence)]
    if at_edge := edges(manifest.space, winner.point):
        advice = "A better value may lie beyond it."
        blocks.append(Caution(f"The winner sits at the edge of a range: {', '.join(at_edge)}. {advice}"))
    return blocks


def search_report(manifest: Manifest, ranking: Ranking) -> list[Block]:
    blocks = [
        *outcome(manifest, ranking),
        Heading(f"Ranking on {title_of(ranking.task)}"),
        *sample_caution(ranking.runs),
    ]
    blocks += [_ranking_table(manifest, ranking), Link(_csv_name(ranking), "every point, with exact values")]
    if ranking.finals:
        title = f"The winner on {title_of(ranking.task)}, trained again"
        blocks += [Heading(title), *results_table("The winner", ranking.finals)]
    elif ranking.winner:
        blocks.append(Paragraph("The winner was not trained again, so it has no test scores."))
    galleries = list(_galleries(manifest, ranking))
    return [*blocks, Heading(f"Figures for {title_of(ranking.task)}"), *galleries] if galleries else blocks


def ranking_file(manifest: Manifest, ranking: Ranking) -> tuple[str, str]:
    """A grid of changes has a column for each setting that some point changes."""
    settings = [one.point.get(CHANGE, one.point) for one in ranking.candidates]
    keys = list(dict.fromkeys(key for point in _changes(manifest) or [manifest.space] for key in point))
    rows = (
        [
            None if candidate.score is None else place,
            *(point.get(key) for key in keys),
            candidate.fate if candidate.score is None else "finished",
            candidate.score,
            round(candidate.seconds, 2),
            " ".join(_trials(candidate)),
        ]
        for place, (candidate, point) in enumerate(zip(ranking.candidates, settings, strict=True), 1)
    )
    return _csv_name(ranking), csv_text(["rank", *keys, "outcome", ranking.curve_key, "seconds", "trial_ids"], rows)


def _galleries(manifest: Manifest, ranking: Ranking) -> Iterator[Gallery]:
    """The figures that there is something to draw in."""

    def drawn(name: str, title: str, draw: Draw) -> Picture:
        return picture(f"{safe_name(ranking.task)}-{name}", f"{title}: {title_of(ranking.task)}", ranking.runs, draw)

    varied = [] if _changes(manifest) else axes(manifest.space)
    mapped = varied[:_HEAT_MAP_AXES]
    if len(mapped) > 1 and any(all(axis.level(one.point) is not None for axis in mapped) for one in ranking.scores):
        draw = partial(figures.heat_map, ranking=ranking, rows=mapped[0])
        yield Gallery(
            [
                drawn(f"heat-map-{at}", "Best scores", partial(draw, columns=one))
                for at, one in enumerate(mapped[1:], 1)
            ],
            "The best score in each cell, whatever the other settings. The winner is boxed; a blank was not tried.",
        )
    scores, epoch = comparable_scores(ranking)
    if found := effects(varied, scores):
        when = f" after epoch {epoch}, the last that the pruned points all reached," if epoch else ""
        yield Gallery(
            [drawn("importance", "Importance of each setting", partial(figures.importance, effects=found))],
            f"How much of the variance in {len(scores):,} points' scores{when} each setting explains alone. "
            "A bar that ends near its mark shows nothing but chance.",
        )
    curves = figures.curves_of(ranking)
    labels = {ranking.curve_key: figures.score_label(ranking), "train_loss": "Training loss"}
    if pictures := [
        drawn(safe_name(key), "Learning curves", partial(learning_curves, curves=curves, key=key, label=label))
        for key, label in curve_keys(curves, labels)
    ]:
        yield Gallery(pictures, "A line for each point, averaged over its folds and seeds.")
    if ranking.scores:
        yield Gallery(
            [drawn("cost", "Score against cost", partial(figures.score_against_cost, ranking=ranking))],
            "The finished points, the best with their ranks. Times are as recorded, on whatever ran the trial.",
        )


def _ranking_table(manifest: Manifest, ranking: Ranking) -> Table:
    keys, title = list(manifest.space), metric_title(ranking.objective)
    rows = [
        Row(
            [
                str(place) if candidate.score is not None else "",
                _trials(candidate)[0][:8],
                *(_setting(key, candidate.point.get(key, "")) for key in keys),
                Cell(_score(ranking, candidate), _trials(candidate)),
                Cell(f"{candidate.seconds:.1f}", _trials(candidate)) if candidate.seconds else "",
            ],
            strong=candidate is ranking.winner,
        )
        for place, candidate in enumerate(ranking.candidates[:_ROWS], 1)
    ]
    split = f"{manifest.folds} held-out folds of the training split" if manifest.folds else "the dev split"
    seeds = seed_count(ranking.runs)
    noise = ", so small differences are noise" if seeds == 1 else ""
    shown = f"; the best {_ROWS} are shown" if len(ranking.candidates) > _ROWS else ""
    note = (
        f"{title} on {split}, with {counted(seeds, 'seed')}{noise}. "
        f"Of {counted(len(ranking.candidates), 'point')}, {len(ranking.scores):,} finished{shown}."
    )
    return Table(
        ["Rank", "Trial", *(["Change"] if _changes(manifest) else _short_names(keys)), title, "Seconds"],
        rows,
        [note],
        labels=3 if _changes(manifest) else 2,
        name=f"ranking-{safe_name(ranking.task)}",
        sources=provenance_notes(ranking.runs),
    )


def _changes(manifest: Manifest) -> list[dict[str, Any]]:
    """Empty unless the study is a grid that lists its points."""
    listed = manifest.space.get(CHANGE)
    return listed if isinstance(listed, list) else []


def _setting(key: str, value: Any) -> str:
    return _described(value) if key == CHANGE else setting_text(value)


def _described(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {setting_text(value)}" for key, value in settings.items()) or _NO_CHANGE


def _score(ranking: Ranking, candidate: Candidate) -> str:
    if candidate.score is not None:
        return score_text(ranking.objective, candidate.score)
    return f"pruned at epoch {len(candidate.curve)}" if candidate.pruned else candidate.fate


def _short_names(keys: Sequence[str]) -> Sequence[str]:
    """As words and without their sections, unless two would then be alike."""
    short = [key.rpartition(".")[2].replace("_", " ") for key in keys]
    return short if len(set(short)) == len(short) else keys


def _trials(candidate: Candidate) -> list[str]:
    return [run.entry.trial_id for run in candidate.runs]


def _csv_name(ranking: Ranking) -> str:
    return f"{safe_name(ranking.task)}-ranking.csv"
