"""Show how a file of pairs is read."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mpsim.pipeline.core.display import table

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
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print every pair as a line of JSON instead.")] = False,
) -> None:
    """Show how a file of pairs is read."""
    from mpsim.pipeline.data.reading import read_pairs

    reading = read_pairs(file, read, need_labels=False)
    for line in _json_lines(reading) if jsonl else _description(reading):
        print(line)


def _description(reading: "Reading") -> Iterator[str]:
    """The decisions taken, and the first pairs to check them by."""
    from mpsim.pipeline.data.reading.log import excerpt

    pairs, log = reading.pairs, reading.log
    yield table(list({"file": log.name, **log.facts, "pairs": f"{len(pairs):,}", "task": _task(reading)}.items()))
    yield ""
    for row in range(min(len(pairs), _PAIRS_SHOWN)):
        label = "" if pairs.labels is None else f"  {pairs.labels[row]:g}"
        yield f"{log.unit} {reading.lines[row]}: {excerpt(pairs.a[row])}  {excerpt(pairs.b[row])}{label}"


def _json_lines(reading: "Reading") -> Iterator[str]:
    pairs = reading.pairs
    labels = [None] * len(pairs) if pairs.labels is None else pairs.labels.tolist()
    for a, b, label in zip(pairs.a, pairs.b, labels, strict=True):
        yield json.dumps({"a": a, "b": b, "label": label})


def _task(reading: "Reading") -> str:
    from mpsim.model.tasks.kinds import kind_of
    from mpsim.pipeline.data.reading import infer_target

    labels = reading.pairs.labels
    if labels is None:
        return "none: there are no labels, so the pairs can only be scored"
    if labels.min() == labels.max():
        return f"none: every label is {labels[0]:g}"
    return kind_of(infer_target(labels)).summary(labels)
