"""The notes around a table: its seeds, corpora, embeddings, training and code, as the trials recorded them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from mpsim.model.training.recipe import PAPER, Recipe
from mpsim.pipeline.core.text import counted

from ..derived import NOT_DERIVED
from ..formats.page import Block, Caution, Cell, Heading, Table
from ..trials import OTHER_VERSION, Trials
from .cells import NO_FIGURE

_MOST_LISTED = 6
_ALWAYS_NAMED = {"recipe", "optimizer", "epochs"}
_OPTIMISERS = {"adam": "Adam", "sgd": "SGD"}
_UNDERIVED = (
    "Not derived: this needs the gold labels. Run mpsim report where the task is prepared with the pairs that these "
    "trials scored."
)


def section(title: str, table: Table, used: Trials) -> list[Block]:
    """A table under its heading, with notes on the corpora, embeddings, training and code behind it.

    Args:
        title: The heading.
        table: The table. With a `name`, it is also written as CSV and LaTeX.
        used: The trials that it was made from.
    """
    return [Heading(title), *sample_caution(used), with_sources(table, used)]


def with_sources(table: Table, used: Trials) -> Table:
    notes = list(table.notes)
    if any(Cell(NOT_DERIVED) in row for row in table.rows):
        notes.append(_UNDERIVED)
    studies = used.where(other_version=True).values("study")
    if studies:
        notes.append(
            f"{OTHER_VERSION.capitalize()}: left out, since the system's code or the task's pairs were not those of "
            f"this table's other runs. To compare them, sweep its studies again. The runs are of {', '.join(studies)}."
        )
    return replace(table, notes=notes, sources=provenance_notes(used))


def sample_caution(trials: Trials) -> list[Block]:
    text = "Sample only: these figures come from the small bundled sample, and are not comparable with published ones."
    return [Caution(text)] if trials.is_sample else []


def origin_note(lead: str, trials: Trials, citation: str | None = None) -> str:
    """A note that says where a table's figures come from, and over how many seeds they are averaged.

    Args:
        lead: The sentences that open the note, such as "On the test split."
        trials: The trials behind the figures that were measured here.
        citation: The source of the quoted figures, if the table has any.
    """
    tasks = defaultdict(list)
    for title, on_task in trials.by("task_title").items():
        seeds = [variant.seed_count for variant in on_task.by("variant").values()]
        tasks[_counted_range(seeds, "seed")].append(title)
    counts = [count + (f" ({', '.join(on)})" if len(tasks) > 1 else "") for count, on in tasks.items()]
    sentences, whose = [lead], "Scores"
    if citation:
        sentences.append(f"Quoted: copied from {citation}, and not run here.")
        whose = "Ours"
    if list(tasks) == ["1 seed"]:
        sentences.append(f"{whose}: 1 seed, so small differences are noise.")
    elif tasks:
        sentences.append(f"{whose}: mean ± standard deviation over {' or '.join(counts)}.")
    return " ".join(sentences).strip()


def inputs_of(trials: Trials) -> str:
    """The names of the embeddings that some trials read, for a cell."""
    names = dict.fromkeys(name for record in trials.records for name in record.provenance.sources)
    return ", ".join(name for name in names if name != "corpus") or NO_FIGURE


def provenance_notes(trials: Trials) -> list[str]:
    """A line each for every corpus, the embeddings, the training, the code, and any runs that collapsed."""
    records = trials.records
    if not records:
        return []
    corpora = dict.fromkeys(record.provenance.sources.get("corpus", "unknown") for record in records)
    embeddings: dict[str, dict[str, None]] = defaultdict(dict)
    for record in records:
        for name, source in record.provenance.sources.items():
            if name != "corpus":
                embeddings[source.rstrip(".")][name] = None
    code = dict.fromkeys(
        f"{row.system} {row.record.trial.code}" + (" (its source has changed since)" if row.edited else "")
        for row in trials
        if row.record
    )
    commits = _listed(record.provenance.commit or "none" for record in records)
    facts = {
        "Embeddings": "; ".join(f"{', '.join(names)} = {source}" for source, names in embeddings.items()),
        "Training": _training(trials),
        "Code": f"{'; '.join(code)}. Commit of mpsim: {commits}",
        "Collapsed, with the same score for every test pair": _listed(
            record.trial.id for record in records if _is_constant(record.result.predictions.get("test", []))
        ),
    }
    notes = [f"Corpus: {corpus.rstrip('.')}." for corpus in corpora]
    return notes + [f"{name}: {fact}." for name, fact in facts.items() if fact]


def _is_constant(scores: Sequence[object]) -> bool:
    return len(scores) > 1 and all(score == scores[0] for score in scores)


def _training(trials: Trials) -> str:
    """How the trials were trained. Where that differs, it is told by system if there are several, or else by task."""
    several_systems = len({record.trial.system for record in trials.records}) > 1
    sections = defaultdict(list)
    for row in trials:
        train = row.record.trial.settings.get("train") if row.record else None
        if isinstance(train, dict) and train.keys() >= _ALWAYS_NAMED:  # a user's system may have none, or its own
            place = row.system if several_systems else row.task_title
            sections[train["recipe"], train["optimizer"], place].append(train)
    places = defaultdict(list)
    for (*_, place), trains in sections.items():
        places[_recipe_text(trains)].append(place)
    if not several_systems and len({tuple(where) for where in places.values()}) == 1:
        return _listed(places, "; ")
    return _listed((f"{recipe} for {', '.join(where)}" for recipe, where in places.items()), "; ")


def _recipe_text(trains: Sequence[dict[str, Any]]) -> str:
    """The optimiser and the epochs of some `train` sections, and what they all change in their recipe's defaults."""
    first, epochs = trains[0], {train["epochs"] for train in trains}
    text, defaults = _OPTIMISERS.get(first["optimizer"], first["optimizer"]), asdict(Recipe())
    if first["recipe"] == "paper":
        text, defaults = f"{text} with the paper's recipe", defaults | PAPER
    text += f", {_counted_range(epochs, 'epoch')}"
    shared = {key for key, value in first.items() if all(train.get(key) == value for train in trains)} - _ALWAYS_NAMED
    changes = [f"{key} {first[key]}" for key in defaults if key in shared and first[key] != defaults[key]]
    return f"{text} ({', '.join(changes)})" if changes else text


def _counted_range(counts: Collection[int], noun: str) -> str:
    """As in "3 seeds" or "3 to 5 seeds"."""
    most = counted(max(counts), noun)
    return most if min(counts) == max(counts) else f"{min(counts)} to {most}"


def _listed(facts: Iterable[str], separator: str = ", ") -> str:
    distinct = list(dict.fromkeys(facts))
    rest = f" and {len(distinct) - _MOST_LISTED} more" if len(distinct) > _MOST_LISTED else ""
    return separator.join(distinct[:_MOST_LISTED]) + rest
