"""The one reader of sentence pairs. docs/file-formats.md has the rules.

formats    opens a file and picks its format; delimited, json_lines, binary and companions turn it into rows
header     finds where the data starts
columns    finds the two sentences and the label
parsing    checks each row against those decisions
labels     turns the labels into numbers
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target

from ..pairs import Pairs
from .companions import GoldFile, find_gold
from .formats import STDIN, open_rows
from .labels import infer_target, parse_labels
from .log import ReadError, ReadLog
from .options import ReadOptions
from .parsing import check_sentence, labelled_pairs, parse_pairs

__all__ = [
    "STDIN",
    "ReadError",
    "ReadOptions",
    "Reading",
    "check_labels",
    "check_sentence",
    "infer_target",
    "read_pairs",
    "read_splits",
    "stream_pairs",
]

logger = logging.getLogger(__name__)

_GUESS = ReadOptions()


@dataclass(frozen=True)
class Reading:
    """A file's pairs, the line or row that each came from, and how the file was read."""

    pairs: Pairs[str]
    lines: list[int]
    log: ReadLog


def read_pairs(path: Path, options: ReadOptions = _GUESS, *, need_labels: bool = True) -> Reading:
    """Read a file, a Castor folder or `STDIN`. What is skipped or doubtful is logged as a warning.

    Where there are labels, pairs that lack theirs are skipped. A file with none is an error if `need_labels`.
    """
    gold_path = find_gold(path, options)
    with open_rows(path, options) as stream:
        raw_pairs = list(parse_pairs(stream, options, with_labels=gold_path is None))
    log = stream.log
    if not raw_pairs:
        log.refuse("holds no pairs.")
    if gold := gold_path and GoldFile(gold_path):
        raw_pairs = gold.label(raw_pairs, log)
    labels = None
    if any(pair.label for pair in raw_pairs):
        raw_pairs = labelled_pairs(raw_pairs, log)
        cells = [(pair.label_line, pair.label) for pair in raw_pairs]
        labels = parse_labels(cells, options, gold.log if gold else log, log)
    elif need_labels:
        log.refuse(
            "found no labels. Name their column with --label-column, or their file with --gold.", option="label_column"
        )
    log.warn()
    pairs = Pairs([pair.a for pair in raw_pairs], [pair.b for pair in raw_pairs], labels)
    return Reading(pairs, [pair.line for pair in raw_pairs], log)


def check_labels(reading: Reading, target: Target, owner: str, *, strict: bool = False) -> None:
    """Warn of labels that seem to be on another scale than `owner`'s. Refuse unknown classes, or all if `strict`."""
    labels, kind = reading.pairs.gold, kind_of(target)
    scale = f"the labels of {owner} are {kind.allowed_labels}"
    if not (fits := kind.admits(labels)).all():
        row = int(fits.argmin())
        problem = f"the label is {labels[row]:g}, but {scale}"
        if strict or kind.classes:
            reading.log.refuse(f"{problem}. Mend it, or train with a range that includes it.", reading.lines[row])
        logger.warning(f"{reading.log.name}: {problem}, as are its predictions. On another scale, mse means nothing.")
    elif labels.min() >= 0 and labels.max() <= 1 and target.high >= 2:
        logger.warning(f"{reading.log.name}: no label is above 1, but {scale}. On another scale, mse means nothing.")


def read_splits(files: Mapping[str, Path], options: ReadOptions = _GUESS) -> dict[str, Reading]:
    """Read the labelled files of one task, which share their options."""
    if options.gold and "{stem}" not in options.gold and len(set(files.values())) > 1:
        raise ReadError(
            f"One gold file, {options.gold}, can't label several files. "
            "Write {stem} where each file's own name goes, as in --gold '{stem}.gold'.",
            "gold",
        )
    return {split: read_pairs(path, options) for split, path in files.items()}


def stream_pairs(path: Path, options: ReadOptions = _GUESS) -> Iterator[tuple[str, str]]:
    """Each row's `(a, b)`, in order and in bounded memory. Labels are not looked at. Warnings come at the end."""
    with open_rows(path, options) as stream:
        yield from ((pair.a, pair.b) for pair in parse_pairs(stream, options, with_labels=False))
    stream.log.warn()
