"""The one reader of sentence pairs. docs/file-formats.md has the rules.

formats    opens a file and picks its format; delimited, json_files, workbook, parquet and companions turn it into rows
in_memory  turns a data frame, or a program's own pairs, into the same rows
header     finds where the data starts
columns    finds the two sentences and the label
candidates finds the rows that hold several pairs, as triplets do
parsing    checks each row against those decisions
labels     turns scores, and yes and no, into numbers; classes does so for names, and groups names a ranking's groups
targets    tells what kind of task the labels make, and holds other files to it
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..pairs import Pairs
from .cells import to_cell
from .classes import (
    are_classes,
    declared_positive,
    no_class_marks,
    numbered_inference_classes,
    parse_classes,
    remark_on_classes,
)
from .companions import GoldFile, find_gold
from .formats import STDIN, open_rows
from .groups import group_names, remark_on_groups, with_question_first
from .in_memory import Labels, given_apart, one_for_each, read_in_memory
from .labels import DASHES, is_numeric, parse_labels
from .log import ReadError, ReadLog, excerpt
from .options import ReadOptions, Remembered
from .parsing import ParsedRows, RawPair, check_sentence, labelled_pairs, parse_pairs
from .result import Reading
from .rows import RowStream
from .spelling import class_key
from .targets import check_labels, infer_target, options_for, target_of

__all__ = [
    "STDIN",
    "Labels",
    "PairSource",
    "ReadError",
    "ReadOptions",
    "Reading",
    "Remembered",
    "check_labels",
    "check_sentence",
    "infer_target",
    "options_for",
    "read_pairs",
    "read_splits",
    "stream_pairs",
    "target_of",
]

PairSource = str | os.PathLike[str] | Iterable[Any]

_GUESS = ReadOptions()


class _Unparsed(NamedTuple):
    """All pairs with their labels still as text, their file's log, and that of the file which holds the labels."""

    pairs: list[RawPair]
    log: ReadLog
    label_log: ReadLog
    parsed: ParsedRows


def read_pairs(
    source: PairSource,
    options: ReadOptions = _GUESS,
    labels: Labels | None = None,
    *,
    name: str = "pairs",
    need_labels: bool = True,
    groups: Labels | None = None,
) -> Reading:
    """Read pairs from a path or from memory. What is skipped or doubtful is logged as a warning.

    A path names a file, a Castor folder or `STDIN`. In memory, `source` is a data frame, a mapping of columns, or an
    iterable of `(a, b)`, of `(a, b, label)` or of mappings, and messages call it `name`. `labels` and `groups`
    may be given apart: one for each pair, or the name of their column.

    Where there are labels, pairs that lack theirs are skipped. Having none is an error if `need_labels`.
    """
    if isinstance(source, str | os.PathLike):
        found = _read_file(source, options, labels, groups)
        remedy = "Name their column with --label-column, or their file with --gold."
    else:
        stream, options = read_in_memory(source, labels, options, ReadLog(name, unit="row"), groups)
        found = _all_pairs(stream, options, with_labels=True)
        remedy = "Pass them, or the name of their column, as `labels`."
    options = found.parsed.options
    written = {pair.label for pair in found.pairs}
    declared = found.parsed.classes
    if not (declared or options.class_names) and options.wants_classes is not False:
        declared = numbered_inference_classes(written, found.parsed.names.get("a_column", ""))
    blanks = DASHES | no_class_marks(written, options.class_names or declared)
    if options.unlabelled is not None:
        blanks |= {label for label in written if class_key(label) == class_key(options.unlabelled)}
    if written - blanks - {""}:
        found = found._replace(pairs=labelled_pairs(found.pairs, blanks, found.log))
        reading = _labelled(found, declared, _with_remembered_positive(found, declared))
    elif need_labels:
        if options.positive is not None:
            remedy = f"No column holds '{options.positive}', which --positive names: check its spelling. {remedy}"
        found.log.refuse(f"found no labels. {remedy}", option="label_column")
    else:
        reading = _unlabelled(found, options)
    if reading.pairs.groups is not None:
        if all(reading.sides) and options.a_column is None and options.b_column is None:
            reading = with_question_first(reading)
        remark_on_groups(reading)
    reading.log.warn()
    return reading


def _unlabelled(found: _Unparsed, options: ReadOptions) -> Reading:
    groups = None if options.group_column is None else group_names(found.pairs, found.log)
    pairs = Pairs([pair.a for pair in found.pairs], [pair.b for pair in found.pairs], groups=groups)
    names = found.parsed.names
    return Reading(
        pairs,
        [pair.line for pair in found.pairs],
        found.log,
        sides=(names.get("a_column", ""), names.get("b_column", "")),
        label_column=names.get("label_column"),
        group_column=names.get("group_column"),
    )


def _labelled(found: _Unparsed, declared: Sequence[str], options: ReadOptions) -> Reading:
    cells = [(pair.label_line, pair.label) for pair in found.pairs]
    classes: tuple[str, ...] = ()
    if are_classes(cells, declared, options, found.label_log):
        values, classes = parse_classes(cells, declared, options, found.label_log)
        remark_on_classes(classes, options, found.log)
    else:
        values = parse_labels(cells, declared_positive(options, declared), found.label_log, found.log)
    signed = set(values) == {-1, 1}
    reading = _unlabelled(found, options)
    pairs = replace(reading.pairs, labels=values.clip(min=0) if signed else values)
    numbered = bool(classes and declared) and not options.wants_classes
    return replace(reading, pairs=pairs, classes=classes, numbered=numbered, signed=signed)


def _with_remembered_positive(found: _Unparsed, declared: Sequence[str]) -> ReadOptions:
    """The options, with the label that meant yes in a model's training. After a word, 1 and 0 are still yes and no."""
    options = found.parsed.options
    positive = options.likely_positive
    if found.parsed.labels_from_names:
        if options.positive is not None:
            found.log.refuse("the names of its columns say which pairs are a yes. Leave out --positive.")
        return options
    if options.positive is not None or positive is None:
        return options
    plain = {"0", "1", "true", "false"}
    is_word = not (is_numeric(positive) or class_key(positive) in plain)
    if is_word and not declared and {class_key(label) for label in {pair.label for pair in found.pairs}} <= plain:
        return options
    return options.model_copy(update={"positive": positive})


def _read_file(
    file: str | os.PathLike[str], options: ReadOptions, labels: Labels | None, groups: Labels | None
) -> _Unparsed:
    path = Path(file)
    if isinstance(file, str) and path != STDIN and not os.path.exists(file):  # noqa: PTH110  (it may be a long sentence)
        raise ReadError(f"{excerpt(file, 200)}: no such file. Pass a path, a data frame or a list of (a, b) pairs.")
    apart = given_apart(labels, groups, options, ReadLog(str(path)))
    values = {noun: given for noun, given in apart.items() if not isinstance(given, str | int)}
    options = options.model_copy(update={f"{noun}_column": str(apart[noun]) for noun in apart.keys() - values})
    gold_path = None if "label" in values else find_gold(path, options)
    with open_rows(path, options) as stream:
        found = _all_pairs(stream, options, with_labels=gold_path is None and "label" not in values)
    for noun, given in values.items():
        found = _with_values(found, noun, one_for_each(given, noun, len(found.pairs), found.log))
    if gold_path is None:
        return found
    gold = GoldFile(gold_path)
    return found._replace(pairs=gold.label(found.pairs, found.log), label_log=gold.log)


def _with_values(found: _Unparsed, noun: str, values: Sequence[Any]) -> _Unparsed:
    """A file's pairs with the labels or the groups that a program gave for them."""
    cells = zip(found.pairs, map(to_cell, values), strict=True)
    found.log.facts[noun] = f"`{noun}s`"
    if noun == "label":
        return found._replace(pairs=[pair._replace(label=cell.strip()) for pair, cell in cells])
    parsed = found.parsed._replace(options=found.parsed.options.model_copy(update={"group_column": "groups"}))
    return found._replace(pairs=[pair._replace(group=cell) for pair, cell in cells], parsed=parsed)


def _all_pairs(stream: RowStream, options: ReadOptions, *, with_labels: bool) -> _Unparsed:
    parsed = parse_pairs(stream, options, with_labels=with_labels, with_groups=True)
    raw_pairs = [pair for pair in parsed.pairs if pair]
    if not raw_pairs:
        stream.log.refuse("holds no pairs.")
    return _Unparsed(raw_pairs, stream.log, stream.log, parsed)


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
    source: PairSource, options: ReadOptions = _GUESS, on_pause: Callable[[], None] | None = None
) -> Iterator[tuple[str, str] | None]:
    """Each row's `(a, b)`, in order and in bounded memory. Labels are not looked at. Warnings come at the end.

    None stands for a row among the pairs that holds none, such as a blank one.
    With `on_pause`, a pipe gives its pairs as they arrive, and that is called whenever its writer pauses.
    """
    opened: AbstractContextManager[RowStream]
    if isinstance(source, str | os.PathLike):
        opened = open_rows(Path(source), options, on_pause=on_pause)
    else:
        opened = nullcontext(read_in_memory(source, None, options, ReadLog("pairs", unit="row"))[0])
    with opened as stream:
        for pair in parse_pairs(stream, options, with_labels=False, with_groups=False).pairs:
            yield (pair.a, pair.b) if pair else None
    stream.log.warn()
