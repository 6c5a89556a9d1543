"""The one reader of sentence pairs. docs/file-formats.md has the rules.

formats    opens a file and picks its format; delimited, json_files, workbook, parquet and companions turn it into rows
in_memory  turns a data frame, or a program's own pairs, into the same rows
header     finds where the data starts
columns    finds the two sentences and the label
parsing    checks each row against those decisions
labels     turns the labels into numbers
"""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target

from ..pairs import Pairs
from .companions import GoldFile, find_gold
from .formats import STDIN, open_rows
from .in_memory import Labels, read_in_memory
from .labels import DASHES, infer_target, parse_labels
from .log import ReadError, ReadLog, excerpt
from .options import ReadOptions
from .parsing import RawPair, check_sentence, labelled_pairs, parse_pairs
from .rows import RowStream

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
    "read_pairs",
    "read_splits",
    "stream_pairs",
    "warn_of_scale",
]

logger = logging.getLogger(__name__)

PairSource = str | os.PathLike[str] | Iterable[Any]

_GUESS = ReadOptions()


@dataclass(frozen=True)
class Reading:
    """Pairs as they were read, the line or row that each came from, and the reader's decisions."""

    pairs: Pairs[str]
    lines: list[int]
    log: ReadLog


def read_pairs(
    source: PairSource,
    options: ReadOptions = _GUESS,
    labels: Labels | None = None,
    *,
    name: str = "pairs",
    need_labels: bool = True,
) -> Reading:
    """Read pairs from a path or from memory. What is skipped or doubtful is logged as a warning.

    A path names a file, a Castor folder or `STDIN`. In memory, `source` is a data frame, a mapping of columns, or an
    iterable of `(a, b)`, of `(a, b, label)` or of mappings, and messages call it `name`. Its `labels` may be given
    apart: one for each row, or the name of their column.

    Where there are labels, pairs that lack theirs are skipped. Having none is an error if `need_labels`.
    """
    if isinstance(source, str | os.PathLike):
        raw_pairs, log, label_log = _read_file(source, options, labels)
        remedy = "Name their column with --label-column, or their file with --gold."
    else:
        log = label_log = ReadLog(name, unit="row")
        stream, options = read_in_memory(source, labels, options, log)
        raw_pairs = _all_pairs(stream, options, with_labels=True)
        remedy = "Pass them, or the name of their column, as `labels`."
    values = None
    if any(pair.label and pair.label not in DASHES for pair in raw_pairs):
        raw_pairs = labelled_pairs(raw_pairs, log)
        values = parse_labels([(pair.label_line, pair.label) for pair in raw_pairs], options, label_log, log)
    elif need_labels:
        if options.positive is not None:
            remedy = f"No column holds '{options.positive}', which --positive names: check its spelling. {remedy}"
        log.refuse(f"found no labels. {remedy}", option="label_column")
    log.warn()
    pairs = Pairs([pair.a for pair in raw_pairs], [pair.b for pair in raw_pairs], values)
    return Reading(pairs, [pair.line for pair in raw_pairs], log)


def _read_file(
    file: str | os.PathLike[str], options: ReadOptions, labels: Labels | None
) -> tuple[list[RawPair], ReadLog, ReadLog]:
    """The pairs, their file's log, and that of the file which holds their labels."""
    path = Path(file)
    if isinstance(file, str) and path != STDIN and not os.path.exists(file):  # noqa: PTH110  (it may be a long sentence)
        raise ReadError(f"{excerpt(file, 200)}: no such file. Pass a path, a data frame or a list of (a, b) pairs.")
    if labels is not None:
        raise ReadError(f"{path}: `labels` is for pairs in memory. For a file, set `label_column` or `gold`.")
    gold_path = find_gold(path, options)
    with open_rows(path, options) as stream:
        raw_pairs = _all_pairs(stream, options, with_labels=gold_path is None)
    if gold_path is None:
        return raw_pairs, stream.log, stream.log
    gold = GoldFile(gold_path)
    return gold.label(raw_pairs, stream.log), stream.log, gold.log


def _all_pairs(stream: RowStream, options: ReadOptions, *, with_labels: bool) -> list[RawPair]:
    if not (raw_pairs := list(parse_pairs(stream, options, with_labels=with_labels))):
        stream.log.refuse("holds no pairs.")
    return raw_pairs


def check_labels(reading: Reading, target: Target, owner: str, *, strict: bool = False) -> None:
    """Warn of labels that seem to be on another scale than `owner`'s. Refuse unknown classes, or all if `strict`."""
    labels, kind = reading.pairs.gold, kind_of(target)
    if (strict or kind.classes) and not (fits := kind.admits(labels)).all():
        row = int(fits.argmin())
        problem = f"the label is {labels[row]:g}, but the labels of {owner} are {kind.allowed_labels}"
        reading.log.refuse(f"{problem}. Mend it, or train with a range that includes it.", reading.lines[row])
    warn_of_scale(labels, reading.log.name, target, owner)


def warn_of_scale(labels: NDArray[np.float64], name: str, target: Target, owner: str) -> None:
    """Warn if the labels of the pairs called `name` seem to be on another scale than `owner`'s."""
    kind = kind_of(target)
    scale = f"the labels of {owner} are {kind.allowed_labels}"
    if not (fits := kind.admits(labels)).all():
        problem = f"the label is {labels[fits.argmin()]:g}, but {scale}, as are its predictions"
        logger.warning(f"{name}: {problem}. On another scale, mse means nothing.")
    elif labels.min() >= 0 and labels.max() <= 1 and target.high >= 2:
        logger.warning(f"{name}: no label is above 1, but {scale}. On another scale, mse means nothing.")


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
    return {
        split: read_pairs(source, options, (labels or {}).get(split), name=f"{split} pairs")
        for split, source in sources.items()
    }


def stream_pairs(source: PairSource, options: ReadOptions = _GUESS) -> Iterator[tuple[str, str]]:
    """Each row's `(a, b)`, in order and in bounded memory. Labels are not looked at. Warnings come at the end."""
    opened: AbstractContextManager[RowStream]
    if isinstance(source, str | os.PathLike):
        opened = open_rows(Path(source), options)
    else:
        opened = nullcontext(read_in_memory(source, None, options, ReadLog("pairs", unit="row"))[0])
    with opened as stream:
        yield from ((pair.a, pair.b) for pair in parse_pairs(stream, options, with_labels=False))
    stream.log.warn()
