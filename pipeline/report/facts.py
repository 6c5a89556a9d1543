"""What a table says of its own making, from the records behind it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from mpsim.model.training.recipe import PAPER, Recipe
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.trial.record import Record

from .derived import NOT_DERIVED
from .exports import Run, records_of
from .page import Block, Caution, Row
from .paper import title_of
from .scores import NO_FIGURE

_SAMPLE_MARK = "a model-labelled sample"  # in the source of each bundled corpus
_MOST_LISTED = 6
_NAMED = {"recipe", "epochs"}


def is_sample(runs: Sequence[Run]) -> bool:
    return any(_SAMPLE_MARK in record.provenance.sources.get("corpus", "") for record in records_of(runs))


def sample_caution(runs: Sequence[Run]) -> list[Block]:
    text = "Sample only: our figures come from the small bundled sample, and are not comparable with published ones."
    return [Caution(text)] if is_sample(runs) else []


def quoted_note(citation: str) -> str:
    return f"Quoted: copied from {citation}, and not run here."


def seeds_note(runs: Sequence[Run]) -> list[str]:
    seeds, tasks = defaultdict(set), defaultdict(list)
    for run in runs:
        seeds[run.entry.task].add(run.entry.seed)
    for task, planned in seeds.items():
        tasks[len(planned)].append(title_of(task))
    if max(tasks, default=1) == 1:
        return ["Ours: 1 seed, so small differences are noise."] if tasks else []
    counts = (counted(count, "seed") + (f" ({', '.join(on)})" if len(tasks) > 1 else "") for count, on in tasks.items())
    return [f"Ours: mean ± standard deviation over {' or '.join(counts)}."]


def underived_note(rows: Iterable[Row]) -> list[str]:
    text = (
        f"{NOT_DERIVED.capitalize()}: this needs the gold labels. Run mpsim report where the task is prepared with "
        "the pairs that these trials scored."
    )
    return [text] if any(str(cell) == NOT_DERIVED for row in rows for cell in row.cells) else []


def inputs_of(runs: Sequence[Run]) -> str:
    """The names of the vectors that the runs read."""
    names = dict.fromkeys(name for record in records_of(runs) for name in record.provenance.sources)
    return ", ".join(name for name in names if name != "corpus") or NO_FIGURE


def provenance_notes(runs: Sequence[Run]) -> list[str]:
    """A line for each corpus, one for the vectors, one for the recipe and the commit, and one for collapsed runs."""
    if not (records := records_of(runs)):
        return []
    corpora = [record.provenance.sources.get("corpus", "unknown") for record in records]
    vectors: dict[str, dict[str, None]] = defaultdict(dict)
    for record in records:
        for name, source in record.provenance.sources.items():
            if name != "corpus":
                vectors[source.rstrip(".")][name] = None
    described = [f"{', '.join(names)} = {source}" for source, names in vectors.items()]
    flat = [record.trial.id for record in records if _is_constant(record.result.predictions.get("test", []))]
    commits = (record.provenance.commit or f"none (installed code {record.trial.code})" for record in records)
    return [
        *(f"Corpus: {corpus.rstrip('.')}." for corpus in dict.fromkeys(corpora)),
        *([f"Vectors: {'; '.join(described)}."] if described else []),
        f"Recipe: {_recipes(records)}. Commit: {_listed(commits, ', ')}.",
        *([f"Collapsed, with the same score for every test pair: {_listed(flat, ', ')}."] if flat else []),
    ]


def _is_constant(scores: Sequence[float]) -> bool:
    return len(scores) > 1 and min(scores) == max(scores)


def _recipes(records: Sequence[Record]) -> str:
    """Where they differ, by system if there are several, or else by task."""
    several_systems = len({record.trial.system for record in records}) > 1
    sections, places = defaultdict(list), defaultdict(list)
    for trial in (record.trial for record in records if "train" in record.trial.settings):
        train = trial.settings["train"]
        sections[train["recipe"], trial.system if several_systems else title_of(trial.task)].append(train)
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
