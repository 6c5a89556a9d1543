"""What `mpsim inspect` prints."""

import json
from collections.abc import Iterator

from mpsim.model.tasks.kinds import kind_of

from . import Reading
from .labels import infer_target
from .log import excerpt

_PAIRS_SHOWN = 3


def describe(read: Reading) -> Iterator[str]:
    """The decisions taken, and the first pairs to check them by."""
    pairs, log = read.pairs, read.log
    facts = {"file": log.name, **log.facts, "pairs": f"{len(pairs):,}", "task": _task(read)}
    width = max(map(len, facts))
    yield from (f"{key:{width}}  {value}" for key, value in facts.items())
    yield ""
    for row in range(min(len(pairs), _PAIRS_SHOWN)):
        label = "" if pairs.labels is None else f"  {pairs.labels[row]:g}"
        yield f"{log.unit} {read.lines[row]}: {excerpt(pairs.a[row])}  {excerpt(pairs.b[row])}{label}"


def as_json_lines(read: Reading) -> Iterator[str]:
    pairs = read.pairs
    labels = [None] * len(pairs) if pairs.labels is None else pairs.labels.tolist()
    for a, b, label in zip(pairs.a, pairs.b, labels, strict=True):
        yield json.dumps({"a": a, "b": b, "label": label})


def _task(read: Reading) -> str:
    labels = read.pairs.labels
    if labels is None:
        return "none: there are no labels, so the pairs can only be scored"
    if labels.min() == labels.max():
        return f"none: every label is {labels[0]:g}"
    return kind_of(infer_target(labels)).summary(labels)
