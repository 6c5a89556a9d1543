"""Show how a file of pairs is read."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import printable, table

from .models import ScoreRange
from .read_flags import with_read_flags

if TYPE_CHECKING:
    from mpsim.pipeline.data.reading import Reading, ReadOptions

_PAIRS_SHOWN = 3

app = typer.Typer()


@app.command()
@with_read_flags
def inspect(
    file: Annotated[Path, typer.Argument(help="A file of pairs, a Castor folder, or - for standard input.")],
    read: "ReadOptions",
    score_range: ScoreRange = None,
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print every pair as a line of JSON instead.")] = False,
) -> None:
    """Show how a file of pairs is read."""
    from mpsim.pipeline.data.reading import read_pairs
    from mpsim.pipeline.data.reading.targets import check_lone_negative

    reading = read_pairs(file, read, need_labels=False)
    if reading.pairs.labels is not None:
        if score_range:
            reading = reading.as_scores()
        else:
            check_lone_negative([reading])
    as_json = (json.dumps(_fields(reading, row)) for row in range(len(reading.pairs)))
    for line in as_json if jsonl else _description(reading, score_range):
        print(printable(line))


def _description(reading: "Reading", score_range: tuple[float, float] | None) -> Iterator[str]:
    """The decisions taken, and the first pairs to check them by."""
    from mpsim.pipeline.data.reading.table import excerpt

    pairs, log = reading.pairs, reading.log
    counts = {"pairs": len(pairs)} | ({} if pairs.groups is None else {"groups": len(set(pairs.groups))})
    facts = {"file": log.name, **log.facts, **{name: f"{count:,}" for name, count in counts.items()}}
    yield table([*facts.items(), ("task", _task(reading, score_range))])
    yield ""
    for row in range(min(len(pairs), _PAIRS_SHOWN)):
        values = [value for value in _fields(reading, row).values() if value is not None]
        shown = (excerpt(value) if isinstance(value, str) else f"{value:g}" for value in values)
        yield f"{log.unit} {reading.lines[row]}: {'  '.join(shown)}"


def _fields(reading: "Reading", row: int) -> dict[str, str | float | None]:
    pairs = reading.pairs
    number = None if pairs.labels is None else float(pairs.labels[row])
    label = reading.classes[int(number)] if reading.classes and number is not None else number
    group = {} if pairs.groups is None else {"group": pairs.groups[row]}
    return {"a": pairs.a[row], "b": pairs.b[row], "label": label, **group}


def _task(reading: "Reading", score_range: tuple[float, float] | None) -> str:
    from mpsim.model.tasks.kinds import kind_of
    from mpsim.pipeline.data.reading import check_labels, target_of
    from mpsim.pipeline.data.reading.clusters import can_retrieve

    if reading.pairs.labels is None:
        return "retrieval, if all the pairs match: there are no labels"
    retrieves = can_retrieve(reading) and not (reading.retrieval or score_range)
    if retrieves and reading.pairs.gold.all():
        return "retrieval: all the pairs match"
    try:
        target = target_of([reading], score_range)
        summary = kind_of(target).summary(check_labels(reading, target, "this task").pairs.gold)
        return f"retrieval; or with a --system, {summary}" if retrieves else summary
    except UserError as error:
        return f"none: {str(error).removeprefix(f'{reading.log.name}: ')}"
