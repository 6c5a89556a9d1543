"""The notes around a table: its seeds, corpora, vectors, recipe and code, as the trials recorded them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from mpsim.model.training.recipe import PAPER, Recipe
from mpsim.pipeline.core.text import counted

from ..derived import NOT_DERIVED
from ..formats.page import Block, Caution, Cell, Heading, Table
from ..trials import OTHER_VERSION, Trials
from .cells import NO_FIGURE

_MOST_LISTED = 6
_NAMED = {"recipe", "epochs"}
_UNDERIVED = (
    "Not derived: this needs the gold labels. Run mpsim report where the task is prepared with the pairs that these "
    "trials scored."
)


def section(title: str, table: Table, used: Trials) -> list[Block]:
    """A table under its heading, with what a reader must know of the trials that it was made from."""
    return [Heading(title), *sample_caution(used), with_sources(table, used)]


def with_sources(table: Table, used: Trials) -> Table:
    underived = any(isinstance(cell, Cell) and cell.text == NOT_DERIVED for row in table.rows for cell in row)
    notes = [*table.notes, *[_UNDERIVED] * underived]
    if studies := used.where(other_version=True).values("study"):
        notes.append(
            f"{OTHER_VERSION.capitalize()}: left out, since the system's code or the task's pairs were not those of "
            f"this table's other runs. To compare them, sweep its studies again. The runs are of {', '.join(studies)}."
        )
    return replace(table, notes=notes, sources=provenance_notes(used))


def sample_caution(trials: Trials) -> list[Block]:
    text = "Sample only: our figures come from the small bundled sample, and are not comparable with published ones."
    return [Caution(text)] if trials.is_sample else []


def origin_note(lead: str, trials: Trials, citation: str | None = None) -> str:
    """A note of `lead`, the source of any quoted figures, and the number of our seeds."""
    tasks = defaultdict(list)
    for title, on_task in trials.by("task_title").items():
        tasks[on_task.seed_count].append(title)
    counts = (counted(count, "seed") + (f" ({', '.join(on)})" if len(tasks) > 1 else "") for count, on in tasks.items())
    ours = f"Ours: mean ± standard deviation over {' or '.join(counts)}."
    if max(tasks, default=1) == 1:
        ours = "Ours: 1 seed, so small differences are noise." if tasks else ""
    return " ".join(filter(None, [lead, citation and f"Quoted: copied from {citation}, and not run here.", ours]))


def inputs_of(trials: Trials) -> str:
    """The names of the vectors that the trials read."""
    names = dict.fromkeys(name for record in trials.records for name in record.provenance.sources)
    return ", ".join(name for name in names if name != "corpus") or NO_FIGURE


def provenance_notes(trials: Trials) -> list[str]:
    """A line each for every corpus, the vectors, the systems' code, the recipe and commit, and collapsed runs."""
    if not (records := trials.records):
        return []
    corpora = [record.provenance.sources.get("corpus", "unknown") for record in records]
    vectors: dict[str, dict[str, None]] = defaultdict(dict)
    for record in records:
        for name, source in record.provenance.sources.items():
            if name != "corpus":
                vectors[source.rstrip(".")][name] = None
    described = [f"{', '.join(names)} = {source}" for source, names in vectors.items()]
    flat = [record.trial.id for record in records if _is_constant(record.result.predictions.get("test", []))]
    commits = (record.provenance.commit or "none" for record in records)
    return [
        *(f"Corpus: {corpus.rstrip('.')}." for corpus in dict.fromkeys(corpora)),
        *([f"Vectors: {'; '.join(described)}."] if described else []),
        f"Code: {'; '.join(dict.fromkeys(_code(row) for row in trials if row.record))}.",
        f"Recipe: {_recipes(trials)}. Commit: {_listed(commits, ', ')}.",
        *([f"Collapsed, with the same score for every test pair: {_listed(flat, ', ')}."] if flat else []),
    ]


def _code(row: Any) -> str:
    """A trial's system and the digest of its code. The commit is mpsim's, and says nothing of a user's files."""
    return f"{row.system} {row.record.trial.code}" + (" (its source has changed since)" if row.edited else "")


def _is_constant(scores: Sequence[object]) -> bool:
    return len(scores) > 1 and all(score == scores[0] for score in scores)


def _recipes(trials: Trials) -> str:
    """The training recipes: where they differ, by system if there are several, or else by task."""
    several_systems = len({record.trial.system for record in trials.records}) > 1
    sections, places = defaultdict(list), defaultdict(list)
    for row in trials:
        train = row.record and row.record.trial.settings.get("train")
        if isinstance(train, dict) and train.keys() >= _NAMED:  # a user's system may have none, or one of its own
            sections[train["recipe"], row.system if several_systems else row.task_title].append(train)
    for (name, place), trains in sections.items():
        counts = {train["epochs"] for train in trains}
        span = f"{min(counts)} to " if len(counts) > 1 else ""
        places[f"{name}, {span}{counted(max(counts), 'epoch')}{_departures(name, trains)}"].append(place)
    if not several_systems and len({tuple(where) for where in places.values()}) == 1:
        return _listed(places)
    return _listed(f"{recipe} for {', '.join(where)}" for recipe, where in places.items()) or "none"


def _departures(recipe: str, trains: Sequence[dict[str, Any]]) -> str:
    """What all these `train` sections change in the named recipe."""
    named = asdict(Recipe()) | (PAPER if recipe == "paper" else {})
    shared = {key: value for key, value in trains[0].items() if all(train.get(key) == value for train in trains)}
    changes = [f"{key} {shared[key]}" for key in named if key in shared.keys() - _NAMED and shared[key] != named[key]]
    return f" ({', '.join(changes)})" if changes else ""


def _listed(facts: Iterable[str], separator: str = "; ") -> str:
    distinct = list(dict.fromkeys(fact.rstrip(".") for fact in facts))
    rest = f" and {len(distinct) - _MOST_LISTED} more" if len(distinct) > _MOST_LISTED else ""
    return separator.join(distinct[:_MOST_LISTED]) + rest
