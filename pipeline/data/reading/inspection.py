"""What `mpsim inspect` prints."""

import json
from collections.abc import Iterator

from . import Reading
from .account import excerpt
from .labels import infer_target

_PAIRS_SHOWN = 3


def describe(read: Reading) -> Iterator[str]:
    """The decisions taken, and the first pairs to check them by."""
    pairs, account = read.pairs, read.account
    facts = {"file": account.name, **account.facts, "pairs": f"{len(pairs):,}", "task": _task(read)}
    width = max(map(len, facts))
    yield from (f"{key:{width}}  {value}" for key, value in facts.items())
    yield ""
    for row in range(min(len(pairs), _PAIRS_SHOWN)):
        label = "" if pairs.labels is None else f"  {pairs.labels[row]:g}"
        yield f"{account.unit} {read.lines[row]}: {excerpt(pairs.a[row])}  {excerpt(pairs.b[row])}{label}"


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
    target = infer_target(labels)
    if target.binary:
        return f"binary, {labels.mean():.1%} positive"
    return f"graded from {target.low:g} to {target.high:g}, mean {labels.mean():.3g}"
