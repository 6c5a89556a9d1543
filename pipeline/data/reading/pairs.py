"""Read pairs from a file or from memory: all at once with their labels and groups, or one by one to be scored."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from mpsim.pipeline.core.text import counted

from ..pairs import Pairs
from .clues import candidate_label, is_missing_mark, names_label, plain_name, question_keys
from .clusters import can_retrieve, read_clusters
from .files import STDIN, find_gold, open_table, read_gold
from .labels import LabelColumn, inference_classes, missing_marks
from .layout import Layout, RawPair, find_layout
from .options import ReadOptions
from .reading import Reading
from .records import column_values, read_in_memory
from .table import BadCell, ReadError, ReadLog, Table, excerpt, to_cell

PairSource = str | os.PathLike[str] | Iterable[Any]
Labels = Iterable[Any] | str | int  # one for each pair, or the name of their column

_GUESS = ReadOptions()
_NO_SENTENCES = ("", "total", "sum", "mean", "average")


def read_pairs(
    source: PairSource,
    options: ReadOptions = _GUESS,
    labels: Labels | None = None,
    *,
    name: str = "pairs",
    need_labels: bool = True,
    groups: Labels | None = None,
    may_all_match: bool = False,
) -> Reading:
    """Read pairs. What is skipped or doubtful is logged as a warning, and what can't be read raises `ReadError`.

    Args:
        source: The path of a file, of a Castor folder or `STDIN`; a data frame or a mapping of columns; or an iterable
            of `(a, b)`, of `(a, b, label)` or of mappings.
        options: What should not be worked out from the source.
        labels: A label for each pair, or the name of their column.
        name: What messages call a source in memory.
        need_labels: Whether having no labels is an error. Where there are labels, pairs that lack theirs are skipped.
        groups: A group for each pair, or the name of their column.
        may_all_match: Whether pairs need no labels if nothing suggests that they should have some.
    """
    is_file = isinstance(source, str | os.PathLike)
    if isinstance(source, str) and Path(source) != STDIN and not os.path.exists(source):  # noqa: PTH110  (may be long)
        raise ReadError(f"{excerpt(source, 200)}: no such file. Pass a path, a data frame or a list of (a, b) pairs.")
    if options.cluster_column is not None:
        if labels is not None or groups is not None:
            raise ReadError("With cluster_column, the clusters are the labels. Leave out `labels` and `groups`.")
        with _open(source, options, name) as table:
            return read_clusters(table)
    options, apart = _given_apart({"label": labels, "group": groups}, options)
    gold = find_gold(Path(source), options) if isinstance(source, str | os.PathLike) and "label" not in apart else None
    labels_apart = bool(gold) or "label" in apart
    with _open(source, options, name, labels_apart=labels_apart) as table:
        layout = find_layout(table, labels=not labels_apart, groups="group" not in apart, plain=labels_apart)
        raw = list(filter(None, layout or ()))
    log = table.log
    if not (layout and raw):
        log.refuse("holds no pairs.")
    for noun, given in apart.items():
        values = column_values(given, f"`{noun}s`", log)
        raw = _with_values(raw, noun, values if is_file else values[options.skip_rows :], log)
    if layout.group or "group" in apart:
        options = options.but(group_column=log.facts["group"])

    reading = _labelled(raw, layout, options, gold)
    if reading is None and need_labels and not (may_all_match and _has_only_texts(layout, options, labels_apart)):
        remedy = "Pass them, or the name of their column, as `labels`."
        if is_file:
            remedy = "Name their column with --label-column, or their file with --gold."
        if may_all_match:
            remedy += " If all the pairs match, name their columns with --a-column and --b-column."
        if options.positive is not None:
            remedy = f"No column holds '{options.positive}', which --positive names: check its spelling. {remedy}"
        log.refuse(f"found no labels. {remedy}")
    reading = reading or _unlabelled(raw, layout, options)
    if reading.pairs.groups is not None:
        reading = _with_questions_first(reading, may_swap=all(reading.sides) and not layout.has_chosen_sides)
    log.warn()
    return reading


def read_splits(
    sources: Mapping[str, PairSource],
    options: ReadOptions = _GUESS,
    labels: Mapping[str, Labels | None] | None = None,
    *,
    may_all_match: bool = False,
) -> dict[str, Reading]:
    """Read the labelled splits of one task.

    Args:
        sources: The pairs of each split, as `read_pairs` takes them.
        options: How to read all of them.
        labels: The labels of those splits that have theirs apart.
        may_all_match: As in `read_pairs`. Later splits may lack labels only if the first can be retrieved from.
    """
    files = {Path(source) for source in sources.values() if isinstance(source, str | os.PathLike)}
    if options.gold and "{stem}" not in options.gold and len(files) > 1:
        raise ReadError(
            f"One gold file, {options.gold}, can't label several files. "
            "Write {stem} where each file's own name goes, as in --gold '{stem}.gold'."
        )
    readings = {}
    for split, source in sources.items():
        apart = (labels or {}).get(split)
        reading = readings[split] = read_pairs(
            source, options, apart, name=f"{split} pairs", may_all_match=may_all_match
        )
        may_all_match = may_all_match and can_retrieve(next(iter(readings.values())))
        if reading.classes and not reading.numbered:  # a later file may hold just the yes and no of yes, no and maybe
            options = options.but(classes=True)
    return readings


def stream_pairs(
    source: PairSource, options: ReadOptions = _GUESS, on_pause: Callable[[], None] | None = None
) -> Iterator[tuple[str, str] | None]:
    """Each `(a, b)` in order and in bounded memory, and None for a row among them without one. Warnings come last.

    Args:
        source: The pairs, as `read_pairs` takes them. Their labels are not looked at.
        options: What should not be worked out from the source.
        on_pause: If given, a pipe gives its pairs as they arrive, and this is called whenever its writer pauses.
    """
    if options.cluster_column is not None:
        raise ReadError("--cluster-column is for training and evaluating. To score, give pairs.")
    with _open(source, options, "pairs", on_pause=on_pause) as table:
        for pair in find_layout(table, labels=False, groups=False, plain=bool(options.gold)) or ():
            yield (pair.a, pair.b) if pair else None
    table.log.warn()


def _open(
    source: PairSource,
    options: ReadOptions,
    name: str,
    *,
    labels_apart: bool = False,
    on_pause: Callable[[], None] | None = None,
) -> AbstractContextManager[Table]:
    if isinstance(source, str | os.PathLike):
        return open_table(Path(source), options, on_pause=on_pause)
    return nullcontext(read_in_memory(source, options, ReadLog(name, unit="row"), labels_apart=labels_apart))


def _has_only_texts(layout: Layout, options: ReadOptions, labels_apart: bool) -> bool:
    """Whether no option, and no column besides the sentences and ids, suggests labels that were missed."""
    others = set(layout.columns.all) - {layout.a, layout.b, *(each.column for each in layout.candidates)}
    asked = options.model_dump(include={"label_column", "group_column", "positive", "unlabelled", "class_names"})
    if labels_apart or options.classes or any(value is not None for value in asked.values()):
        return False
    if any(names_label(column.name) for column in others):
        return False
    if options.b_column or candidate_label(layout.b.name):
        return True
    may_be_labels = (column for column in others if column.cells and (column.has_labels or column.is_category))
    return all(column.is_bookkeeping(layout.a, has_header=bool(layout.columns.names)) for column in may_be_labels)


def _given_apart(arguments: dict[str, Labels | None], options: ReadOptions) -> tuple[ReadOptions, dict[str, Labels]]:
    """The options with the columns that `labels` and `groups` name, and those of the two that hold values instead."""
    apart: dict[str, Labels] = {}
    for noun, given in arguments.items():
        if given is not None and f"{noun}_column" in options.columns:
            raise ReadError(f"The arguments: both `{noun}s` and `{noun}_column` are given. Leave one out.")
        if isinstance(given, str | int):
            options = options.but(**{f"{noun}_column": str(given)})
        elif given is not None:
            apart[noun] = given
    return options, apart


def _with_values(raw: list[RawPair], noun: str, values: list[Any], log: ReadLog) -> list[RawPair]:
    """The pairs with the labels or the groups that a program gave: one for each, or one for each row of candidates."""
    log.facts[noun] = f"`{noun}s`"
    rows = dict.fromkeys(pair.line for pair in raw)
    if len(values) == len(rows):
        rows = dict(zip(rows, values, strict=True))
        values = [rows[pair.line] for pair in raw]
    if len(values) != len(raw):
        log.refuse(f"{counted(len(raw), 'pair')} but {counted(len(values), noun)}. Give each pair one {noun}.")
    changed = []
    for pair, cell in zip(raw, map(to_cell, values), strict=True):
        if isinstance(cell, BadCell):
            log.refuse(f"`{noun}s` {cell.problem}.", pair.line)
        changed.append(pair._replace(label=cell) if noun == "label" else pair._replace(group=cell))
    return changed


def _labelled(raw: list[RawPair], layout: Layout, options: ReadOptions, gold: Path | None) -> Reading | None:
    """The reading of the pairs that have a label, or None if none has."""
    log = file = layout.log
    cells = [(pair.line, pair.label) for pair in raw]
    if gold:
        file, log.facts["label"] = ReadLog(str(gold)), str(gold)
        cells = read_gold(gold, [pair.line for pair in raw], log.name)
    written = {label for _, label in cells}
    declared = layout.table.classes.get(layout.label.name, ()) if layout.label else ()
    declared = declared or inference_classes(written, layout.stored_names().get("a", ""), options)
    missing = missing_marks(written, declared, options)
    if written <= missing:
        return None
    kept = [row for row, pair in enumerate(raw) if _is_usable(pair, cells[row][1], missing, log)]
    if not any(raw[row].a and raw[row].b for row in kept):
        log.refuse("no row has two sentences and a label. Check the file, and --a-column and --b-column.")
    if any(each.label for each in layout.candidates):
        if options.positive is not None:
            log.refuse("the names of its columns say which pairs are a yes. Leave out --positive.")
        options = options.remembering()
    lines, texts = [cells[row][0] for row in kept], [cells[row][1] for row in kept]
    values, classes = LabelColumn(texts, lines, declared, options, file, log).parse()
    signed = set(values.tolist()) == {-1, 1}
    reading = _unlabelled([raw[row] for row in kept], layout, options)
    pairs = replace(reading.pairs, labels=values.clip(min=0) if signed else values)
    numbered = bool(classes and declared) and not options.wants_classes
    return replace(reading, pairs=pairs, classes=classes, numbered=numbered, signed=signed)


def _is_usable(pair: RawPair, label: str, missing: set[str], log: ReadLog) -> bool:
    """Whether a pair can be learnt from or evaluated on. The log counts the others."""
    if label in missing:
        reason = f"their label is '{label}'" if label else "they have no label"
        log.tally(f"pairs skipped because {reason}", pair.line)
        return False
    if not (pair.a and pair.b) and (pair.a + pair.b).casefold().rstrip(":") in _NO_SENTENCES:
        log.tally("rows skipped because they have no sentences, like a total", pair.line)
        return False
    return True


def _unlabelled(raw: list[RawPair], layout: Layout, options: ReadOptions) -> Reading:
    groups = None if options.group_column is None else _groups(raw, layout.log)
    pairs = Pairs([pair.a for pair in raw], [pair.b for pair in raw], groups=groups)
    names = layout.stored_names()
    sides = names.get("a", ""), names.get("b", "")
    columns, lines = (sides, names.get("label"), names.get("group")), [pair.line for pair in raw]
    return Reading(pairs, lines, layout.log, *columns, from_candidates=bool(layout.candidates))


def _groups(raw: list[RawPair], log: ReadLog) -> list[str]:
    """Each pair's group. Case counts, and so do leading zeros, since ids may differ in nothing else."""
    names = {cell: plain_name(cell) for cell in {pair.group for pair in raw}}
    for pair in raw:
        if not names[pair.group] or (is_missing_mark(pair.group) and pair.group not in (pair.a, pair.b)):
            content = f"holds {excerpt(pair.group)}" if names[pair.group] else "is empty"
            remedy = "Name one on every row, also where it repeats the one above"
            log.refuse(f"the pair has no group: {log.facts['group']} {content}. {remedy}.", pair.line)
    return [names[pair.group] for pair in raw]


def _with_questions_first(reading: Reading, may_swap: bool) -> Reading:
    """Put first the sentence that the pairs of a group share, or else say so. Count groups of several questions."""
    pairs, log = reading.pairs, reading.log
    first: dict[str, str] = {}
    mixed: dict[str, int] = {}
    for group, question, line in zip(pairs.groups or (), question_keys(pairs.questions), reading.lines, strict=True):
        if first.setdefault(group, question) != question:
            mixed.setdefault(group, line)
    for line in mixed.values():
        log.tally("groups that hold more than one question, and are still ranked as one", line)
    if pairs.questions is pairs.a:
        return reading
    if mixed or not may_swap:
        remedy = "if that is the question, make it the first with --a-column"
        log.remark(f"the pairs of a group share their second sentence, {log.facts['b']}; {remedy}")
        return reading
    log.facts["a"], log.facts["b"] = log.facts["b"], log.facts["a"]
    return replace(reading, pairs=replace(pairs, a=pairs.b, b=pairs.a), sides=reading.sides[::-1])
