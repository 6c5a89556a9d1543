"""The one preparation of a task: check its pairs, hold out dev pairs, and tokenise, tag and parse the sentences."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Self

import numpy as np

from mpsim.model.tasks.kinds import TaskKind, kind_of
from mpsim.model.tasks.metrics import group_rows

from .pairs import Pairs
from .reading import Reading
from .reading.clues import are_reversed
from .reading.clusters import as_retrieval
from .reading.table import excerpt
from .reading.targets import check_groups, joined_groups, match_labels, names_of, target_of
from .settings import HOLDOUT
from .split import hold_out, hold_out_groups, shared_rows, text_key
from .task import Task
from .tokeniser import Tokeniser

logger = logging.getLogger(__name__)

Readings = Mapping[str, Sequence[Reading]]  # of each split's files, in order


@dataclass(frozen=True)
class RawTask:
    """A task's pairs as they were read, from the files of params.yaml or the arguments of `train` or `tune`."""

    name: str
    source: str  # describes the corpus in reports
    readings: Readings  # of "train" and, if there are any, of "dev" and "test"
    range: tuple[float, float] | None = None
    holdout: float | None = None  # the share of the training pairs that stands in for dev pairs; None is HOLDOUT
    positive: str | None = None  # the label that means yes, if the user named one
    tracks: Sequence[str] = ()  # a name for each test file, if they are scored apart
    official: bool = False  # whether the splits are a benchmark's, which stay as they are

    def as_retrieval(self) -> Self:
        """The task of finding each pair's second text among those of all its split's pairs."""
        return replace(self, readings={split: list(map(as_retrieval, files)) for split, files in self.readings.items()})

    def prepare(self, tagger: Path | None = None, parse: bool = False) -> Task:
        """The task, without tables. `tagger` is the folder of a spaCy model, which adds tags and can `parse`.

        Dev pairs that are also training pairs would favour a model that learns by heart, and are left out. Test pairs
        choose nothing, and stay.
        """
        target = target_of(self.readings["train"], self.range)
        kind = kind_of(target)
        if kind.ordered:
            _check_order([reading for files in self.readings.values() for reading in files])
        splits = {}
        for split, files in self.readings.items():
            matched = [match_labels(each, target, "this task", strict=self.range is not None) for each in files]
            splits[split] = _joined(matched, tracks=split == "test")

        source = self.source  # the notes that join it reach the reports
        if "dev" in splits and not self.official:
            dev, note = _without_copies(splits["train"], splits["dev"], kind)
            if dev is None:
                del splits["dev"]
                logger.warning(f"{self.name}: {note}. Going on as if no dev pairs were given.")
            elif note:
                splits["dev"] = dev
                logger.warning(f"{self.name}: {note}.")
            source += f"; {note}" if note else ""
        if overlap := _overlap(splits, kind):
            logger.warning(
                f"{self.name}: {overlap} also occur in the training data. They are kept, and may flatter the scores."
            )
            source += f"; {overlap} also occur in training"
        holdout = HOLDOUT if self.holdout is None else self.holdout
        if "dev" not in splits and holdout and target.kind == "retrieval":
            clusters = group_rows(splits["train"].groups or ())
            splits["train"], splits["dev"] = hold_out_groups(splits["train"], clusters, holdout)
        elif "dev" not in splits and holdout:
            splits["train"], splits["dev"] = hold_out(splits["train"], holdout)

        tokeniser = Tokeniser(tagger, parse)
        tokenised = {split: tokeniser.pairs(pairs) for split, pairs in splits.items()}
        training_files = self.readings["train"]
        return Task(
            name=self.name,
            source=source,
            target=target,
            train=tokenised["train"],
            dev=tokenised.get("dev"),
            test=tokenised.get("test"),
            tables={},
            tracks={track: len(self.readings["test"][number].pairs) for number, track in enumerate(self.tracks)},
            sides=next((each.sides for each in training_files if all(each.sides)), None),
            label_column=training_files[0].label_column,
            group_column=training_files[0].group_column,
        )


def _check_order(readings: Sequence[Reading]) -> None:
    """Columns whose names tell no order are taken as they come, which may differ from file to file."""
    for earlier, later in combinations(readings, 2):
        if are_reversed(later.sides, earlier.sides):
            later.log.refuse(
                f"its first sentence is {excerpt(later.sides[0])}, which is the second in {earlier.log.name}. "
                "Their order matters in this task, so name the first with --a-column."
            )


def _joined(readings: Sequence[Reading], *, tracks: bool) -> Pairs[str]:
    """The pairs of a split's files. No group spans two `tracks`."""
    parts = [reading.pairs for reading in readings]
    if readings[0].retrieval:
        return parts[0]  # `train` and `tune` read one file for each split
    a, b = [text for part in parts for text in part.a], [text for part in parts for text in part.b]
    groups = None if parts[0].groups is None else joined_groups(readings, keep_apart=tracks)
    pairs = Pairs(a, b, np.concatenate([part.gold for part in parts]), groups)
    if groups is not None:
        check_groups(groups, pairs.gold, names_of(readings))
    return pairs


def _shared(train: Pairs[str], other: Pairs[str], kind: TaskKind) -> list[int]:
    """The rows that training gives away. In retrieval, a new query may well have a known match."""
    if kind.target.kind != "retrieval":
        return shared_rows(train, other, ordered=kind.ordered)
    known = set(map(text_key, train.take(np.flatnonzero(train.gold)).sentences))
    return [row for row, query in enumerate(other.a) if text_key(query) in known]


def _without_copies(train: Pairs[str], dev: Pairs[str], kind: TaskKind) -> tuple[Pairs[str] | None, str]:
    """The dev pairs that are no training pairs, if they can still judge a model, and a note on those left out."""
    shared = _shared(train, dev, kind)
    if not shared:
        return dev, ""
    rest = dev.take(np.setdiff1d(np.arange(len(dev)), shared))
    copies = dev.take(shared).unit_count
    note = f"left out {copies:,} of the {dev.unit_count:,} dev {kind.units}, which training has too"
    varies = any(np.ptp(rest.gold[rows]) > 0 for rows in group_rows(rest.groups or [""] * len(rest)))
    if varies or (kind.target.kind == "retrieval" and rest.gold.sum() > 1):
        return rest, note
    return None, note + (", and the rest, whose labels don't vary" if len(rest) else "")


def _overlap(splits: Mapping[str, Pairs[str]], kind: TaskKind) -> str:
    """How much of the other splits the training data holds: of their pairs or, in a ranking, of their groups."""
    shares = []
    for split, pairs in splits.items():
        shared = [] if split == "train" else _shared(splits["train"], pairs, kind)
        if shared:
            shares.append(f"{pairs.take(shared).unit_count:,} of {pairs.unit_count:,} {split} {kind.units}")
    return " and ".join(shares)
