"""The one reader of sentence pairs. docs/file-formats.md has the rules.

formats    opens a file and picks its format; delimited, json_files, workbook, parquet and companions turn it into rows
in_memory  turns a data frame, or a program's own pairs, into the same rows
header     finds where the data starts
columns    finds the two sentences and the label
parsing    checks each row against those decisions
labels     turns scores, and yes and no, into numbers; classes does so for names, and groups names a ranking's groups
targets    tells what kind of task the labels make, and holds other files to it
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..pairs import Pairs
from .classes import are_classes, declared_positive, no_class_marks, parse_classes, remark_on_classes
from .companions import GoldFile, find_gold
from .formats import STDIN, open_rows
from .groups import group_names, remark_on_groups
from .in_memory import Labels, read_in_memory
from .labels import DASHES, parse_labels
from .log import ReadError, ReadLog, excerpt
from .names import are_reversed
from .options import ReadOptions
from .parsing import RawPair, check_sentence, labelled_pairs, parse_pairs
from .result import Reading
from .rows import RowStream
from .targets import check_labels, infer_target, options_for, target_of, warn_of_scale

__all__ = [
    "STDIN",
    "Labels",
    "PairSource",
    "ReadError",
    "ReadOptions",
    "Reading",
    "check_labels",
    "check_sentence",
    "infer_target",
    "options_for",
    "read_pairs",
    "read_splits",
    "stream_pairs",
    "target_of",
    "warn_of_scale",
]

PairSource = str | os.PathLike[str] | Iterable[Any]

_GUESS = ReadOptions()


class _Unparsed(NamedTuple):
    """All pairs with their labels still as text, their file's log, and that of the file which holds the labels."""

    pairs: list[RawPair]
    log: ReadLog
    label_log: ReadLog
    sides: tuple[str, str]
    classes: Sequence[str]  # as the file declares them


def read_pairs(
    source: PairSource,
    options: ReadOptions = _GUESS,
    labels: Labels | None = None,
    *,
    name: str = "pairs",
    need_labels: bool = True,
    sides: tuple[str, str] | None = None,
) -> Reading:
    """Read pairs from a path or from memory. What is skipped or doubtful is logged as a warning.

    A path names a file, a Castor folder or `STDIN`. In memory, `source` is a data frame, a mapping of columns, or an
    iterable of `(a, b)`, of `(a, b, label)` or of mappings, and messages call it `name`. Its `labels` may be given
    apart: one for each row, or the name of their column.

    Where there are labels, pairs that lack theirs are skipped. Having none is an error if `need_labels`.
    Columns that have the names in `sides` are taken in that order, unless the options choose.
    """
    if isinstance(source, str | os.PathLike):
        found = _read_file(source, options, labels)
        remedy = "Name their column with --label-column, or their file with --gold."
    else:
        stream, options = read_in_memory(source, labels, options, ReadLog(name, unit="row"))
        found = _all_pairs(stream, options, with_labels=True)
        remedy = "Pass them, or the name of their column, as `labels`."
    if _must_turn(found.sides, sides, options):
        facts = found.log.facts
        facts["a"], facts["b"] = facts["b"], facts["a"]
        turned = [pair._replace(a=pair.b, b=pair.a) for pair in found.pairs]
        found = found._replace(pairs=turned, sides=found.sides[::-1])
    written = {pair.label for pair in found.pairs}
    if written - {"", *DASHES} - no_class_marks(written, options.class_names or ()):
        reading = _labelled(found, options)
    elif need_labels:
        if options.positive is not None:
            remedy = f"No column holds '{options.positive}', which --positive names: check its spelling. {remedy}"
        found.log.refuse(f"found no labels. {remedy}", option="label_column")
    else:
        reading = _unlabelled(found, options)
    if reading.pairs.groups is not None:
        remark_on_groups(reading)
    reading.log.warn()
    return reading


def _unlabelled(found: _Unparsed, options: ReadOptions) -> Reading:
    groups = None if options.group_column is None else group_names(found.pairs, found.log)
    pairs = Pairs([pair.a for pair in found.pairs], [pair.b for pair in found.pairs], groups=groups)
    return Reading(pairs, [pair.line for pair in found.pairs], found.log, found.sides)


def _labelled(found: _Unparsed, options: ReadOptions) -> Reading:
    found = found._replace(pairs=labelled_pairs(found.pairs, options.class_names or (), found.log))
    cells = [(pair.label_line, pair.label) for pair in found.pairs]
    classes: tuple[str, ...] = ()
    if are_classes(cells, found.classes, options, found.label_log):
        values, classes = parse_classes(cells, found.classes, options, found.label_log)
        remark_on_classes(classes, options, found.log)
    else:
        values = parse_labels(cells, declared_positive(options, found.classes), found.label_log, found.log)
    reading = _unlabelled(found, options)
    numbered = bool(classes and found.classes) and not options.wants_classes
    return replace(reading, pairs=replace(reading.pairs, labels=values), classes=classes, numbered=numbered)


def _read_file(file: str | os.PathLike[str], options: ReadOptions, labels: Labels | None) -> _Unparsed:
    path = Path(file)
    if isinstance(file, str) and path != STDIN and not os.path.exists(file):  # noqa: PTH110  (it may be a long sentence)
        raise ReadError(f"{excerpt(file, 200)}: no such file. Pass a path, a data frame or a list of (a, b) pairs.")
    if labels is not None:
        raise ReadError(f"{path}: `labels` is for pairs in memory. For a file, set `label_column` or `gold`.")
    gold_path = find_gold(path, options)
    with open_rows(path, options) as stream:
        found = _all_pairs(stream, options, with_labels=gold_path is None)
    if gold_path is None:
        return found
    gold = GoldFile(gold_path)
    return found._replace(pairs=gold.label(found.pairs, found.log), label_log=gold.log)


def _all_pairs(stream: RowStream, options: ReadOptions, *, with_labels: bool) -> _Unparsed:
    parsed = parse_pairs(stream, options, with_labels=with_labels)
    if not (raw_pairs := list(parsed.pairs)):
        stream.log.refuse("holds no pairs.")
    return _Unparsed(raw_pairs, stream.log, stream.log, parsed.sides, parsed.classes)


def read_splits(
    sources: Mapping[str, PairSource], options: ReadOptions = _GUESS, labels: Mapping[str, Labels | None] | None = None
) -> dict[str, Reading]:
    """Read the labelled splits of one task, which share their options. `labels` holds any that are given apart."""
    files = {Path(source) for source in sources.values() if isinstance(source, str | os.PathLike)}
    if options.gold and "{stem}" not in options.gold and len(files) > 1:
        raise ReadError(
            f"One gold file, {options.gold}, can't label several files. "
            "Write {stem} where each file's own name goes, as in --gold '{stem}.gold'.",
            "gold",
        )
    readings = {}
    for split, source in sources.items():
        reading = readings[split] = read_pairs(source, options, (labels or {}).get(split), name=f"{split} pairs")
        if reading.classes and not reading.numbered:  # a later file may hold just the yes and no of yes, no and maybe
            options = options.model_copy(update={"classes": True})
    return readings


def stream_pairs(
    source: PairSource, options: ReadOptions = _GUESS, sides: tuple[str, str] | None = None
) -> Iterator[tuple[str, str]]:
    """Each row's `(a, b)`, in order and in bounded memory. Labels are not looked at. Warnings come at the end.

    Columns that have the names in `sides` are taken in that order, unless the options choose.
    """
    opened: AbstractContextManager[RowStream]
    if isinstance(source, str | os.PathLike):
        opened = open_rows(Path(source), options)
    else:
        opened = nullcontext(read_in_memory(source, None, options, ReadLog("pairs", unit="row"))[0])
    with opened as stream:
        parsed = parse_pairs(stream, options, with_labels=False)
        turn = _must_turn(parsed.sides, sides, options)
        yield from ((pair.b, pair.a) if turn else (pair.a, pair.b) for pair in parsed.pairs)
    stream.log.warn()


def _must_turn(found: tuple[str, str], sides: tuple[str, str] | None, options: ReadOptions) -> bool:
    return sides is not None and options.a_column is None and options.b_column is None and are_reversed(found, sides)
