"""What a table says of its own making, from the records behind it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..trial.record import Record
from .exports import Run, records_of
from .page import Block, Caution
from .scores import seed_count
from .text import counted

_SAMPLE_MARK = "a model-labelled sample"  # in the source of each bundled corpus
_MOST_LISTED = 6


def is_sample(runs: Sequence[Run]) -> bool:
    return any(_SAMPLE_MARK in record.provenance.sources.get("corpus", "") for record in records_of(runs))


def sample_caution(runs: Sequence[Run]) -> list[Block]:
    text = "Sample only: our figures come from the small bundled sample, and are not comparable with published ones."
    return [Caution(text)] if is_sample(runs) else []


def seeds_note(runs: Sequence[Run]) -> list[str]:
    if (seeds := seed_count(runs)) > 1:
        return [f"Ours: mean ± standard deviation over {seeds} seeds."]
    return ["Ours: 1 seed, so small differences are noise."] if seeds else []


def provenance_notes(runs: Sequence[Run]) -> list[str]:
    if not (records := records_of(runs)):
        return []
    sources = defaultdict(list)
    by_task = defaultdict(list)
    for record in records:
        by_task[record.trial.task].append(record)
        for name, source in record.provenance.sources.items():
            sources[name].append(source)
    recipes = (_recipe(trained) + (f" for {task}" if len(by_task) > 1 else "") for task, trained in by_task.items())
    commits = (record.provenance.commit or f"none (installed code {record.trial.code})" for record in records)
    return [
        *(
            f"{'Corpus' if name == 'corpus' else f'Vectors ({name})'}: {source.rstrip('.')}."
            for name, used in sources.items()
            for source in dict.fromkeys(used)
        ),
        f"Recipe: {_listed(recipes)}. Commit: {_listed(commits, ', ')}.",
    ]


def _recipe(records: Sequence[Record]) -> str:
    sections = [record.trial.settings.get("train", {}) for record in records]
    names = _listed((str(section["recipe"]) for section in sections if "recipe" in section), " or ")
    epochs = sorted({section["epochs"] for section in sections if "epochs" in section})
    span = f"{epochs[0]} to " if len(epochs) > 1 else ""
    return ", ".join(filter(None, [names, span + counted(epochs[-1], "epoch") if epochs else ""])) or "none"


def _listed(facts: Iterable[str], separator: str = "; ") -> str:
    distinct = list(dict.fromkeys(fact.rstrip(".") for fact in facts))
    rest = f" and {len(distinct) - _MOST_LISTED} more" if len(distinct) > _MOST_LISTED else ""
    return separator.join(distinct[:_MOST_LISTED]) + rest
