"""The one reader of sentence pairs. docs/file-formats.md has the rules.

source     opens a file and picks its format; delimited, json_lines, binary and companions turn it into rows
header     finds where the data starts
columns    finds the two sentences and the label
records    checks each row against those decisions
labels     turns the labels into numbers
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ....model.target import Target
from ...errors import UserError
from ..pairs import Pairs
from .account import Account
from .companions import Gold, find_gold
from .labels import infer_target, parse_labels
from .limits import check_sentence
from .options import ReadOptions
from .records import labelled_pairs, read_records
from .source import STDIN, open_source

__all__ = [
    "STDIN",
    "Account",
    "PairStream",
    "ReadOptions",
    "Reading",
    "check_labels",
    "check_sentence",
    "infer_target",
    "read_pairs",
    "read_splits",
]

_GUESS = ReadOptions()


@dataclass(frozen=True)
class Reading:
    """A file's pairs, the line or row that each came from, and how the file was read."""

    pairs: Pairs[str]
    lines: list[int]
    account: Account


def read_pairs(path: Path, options: ReadOptions = _GUESS, *, need_labels: bool = True) -> Reading:
    """Read a file, a Castor folder or `STDIN`. Prints nothing: the caller shows `account.notes` as warnings.

    Where there are labels, pairs that lack theirs are skipped. A file with none is an error if `need_labels`.
    """
    gold_file = find_gold(path, options)
    with open_source(path, options) as source:
        records = list(read_records(source, options, with_labels=gold_file is None))
    account = source.account
    if not records:
        account.refuse("holds no pairs.")
    if gold_file:
        gold = Gold(gold_file)
        records = gold.label(records, account)
    labels = None
    if any(record.label for record in records):
        records = labelled_pairs(records, account)
        cells = [(record.label_line, record.label) for record in records]
        labels = parse_labels(cells, options, gold.account if gold_file else account, account)
    elif need_labels:
        account.refuse("found no labels. Name their column with --label-column, or their file with --gold.")
    pairs = Pairs([record.a for record in records], [record.b for record in records], labels)
    return Reading(pairs, [record.line for record in records], account)


def check_labels(reading: Reading, target: Target) -> None:
    """Refuse labels that a model of this target could never predict."""
    for line, label in zip(reading.lines, reading.pairs.gold.tolist(), strict=True):
        if not (label in (0, 1) if target.binary else target.low <= label <= target.high):
            expected = "0 or 1" if target.binary else f"from {target.low:g} to {target.high:g}"
            reading.account.refuse(
                f"the label is {label:g}, but the model's labels are {expected}. Convert them.", line
            )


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

    `account` is complete when the iteration ends.
    """

    def __init__(self, path: Path, options: ReadOptions = _GUESS) -> None:
        self._path, self._options = path, options
        self.account = Account(str(path))

    def __iter__(self) -> Iterator[tuple[str, str]]:
        with open_source(self._path, self._options) as source:
            self.account = source.account
            for record in read_records(source, self._options, with_labels=False):
                yield record.a, record.b
