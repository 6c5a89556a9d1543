"""The one reader of sentence pairs. docs/file-formats.md has the rules.

source     opens a file and picks its format; delimited, json_lines, binary and companions turn it into rows
header     finds where the data starts
columns    finds the two sentences and the label
records    checks each row against those decisions
labels     turns the labels into numbers
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError

from ..pairs import Pairs
from .companions import Gold, find_gold
from .labels import infer_target, parse_labels
from .limits import check_sentence
from .log import ReadLog
from .options import ReadOptions
from .records import labelled_pairs, read_records
from .source import STDIN, open_source

__all__ = [
    "STDIN",
    "PairStream",
    "ReadLog",
    "ReadOptions",
    "Reading",
    "check_labels",
    "check_sentence",
    "infer_target",
    "read_pairs",
    "read_splits",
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
    """Read a file, a Castor folder or `STDIN`. Prints nothing: the caller shows `log.notes` as warnings.

    Where there are labels, pairs that lack theirs are skipped. A file with none is an error if `need_labels`.
    """
    gold_file = find_gold(path, options)
    with open_source(path, options) as source:
        records = list(read_records(source, options, with_labels=gold_file is None))
    log = source.log
    if not records:
        log.refuse("holds no pairs.")
    if gold_file:
        gold = Gold(gold_file)
        records = gold.label(records, log)
    labels = None
    if any(record.label for record in records):
        records = labelled_pairs(records, log)
        cells = [(record.label_line, record.label) for record in records]
        labels = parse_labels(cells, options, gold.log if gold_file else log, log)
    elif need_labels:
        log.refuse("found no labels. Name their column with --label-column, or their file with --gold.")
    pairs = Pairs([record.a for record in records], [record.b for record in records], labels)
    return Reading(pairs, [record.line for record in records], log)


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
        raise UserError(
            f"One gold file, {options.gold}, can't label several files. "
            "Write {stem} where each file's own name goes, as in --gold '{stem}.gold'."
        )
    return {split: read_pairs(path, options) for split, path in files.items()}


class PairStream:
    """Iterate once for `(a, b)` of every row, in order and in constant memory. Labels are not looked at.

    `log` is complete when the iteration ends.
    """

    def __init__(self, path: Path, options: ReadOptions = _GUESS) -> None:
        self._path, self._options = path, options
        self.log = ReadLog(str(path))

    def __iter__(self) -> Iterator[tuple[str, str]]:
        with open_source(self._path, self._options) as source:
            self.log = source.log
            for record in read_records(source, self._options, with_labels=False):
                yield record.a, record.b
