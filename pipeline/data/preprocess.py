"""Make a task: read a task's files, check them, hold out dev pairs, tokenise, tag and parse."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from mpsim.model.tasks.kinds import kind_of

from .corpora.download import corpus_info
from .pairs import Pairs
from .reading import Reading
from .reading.groups import check_groups, count_shared_groups, joined_groups
from .reading.log import excerpt
from .reading.names import are_reversed
from .reading.targets import match_labels, names_of, target_of
from .settings import TaskSettings
from .split import count_shared, hold_out
from .task import Task
from .task_files import Readings, check_counts, naming_keys, read_task
from .tokeniser import Tokeniser

logger = logging.getLogger(__name__)


def prepare_task(name: str, settings: TaskSettings, folder: Path, tagger: Path | None) -> Task:
    """The declared task whose files are in `folder`, without tables."""
    if settings.dev and settings.holdout and "holdout" in settings.model_fields_set:
        logger.warning(f"tasks.{name}.holdout has no effect: `dev` gives the dev pairs, so none are held out.")
    readings = read_task(name, settings, folder)
    info = corpus_info(folder)
    if not (info and info.source == "sample"):
        check_counts(name, settings, readings)
    source = info.title if info else ", ".join(f"{settings.folder}/{file}" for file in settings.train)
    tracks = list(settings.test) if isinstance(settings.test, dict) else []
    with naming_keys(name):
        return assemble_task(
            name, source, readings, settings.range, settings.holdout, tagger, parse=True, tracks=tracks
        )


def assemble_task(
    name: str,
    source: str,
    readings: Readings,
    range: tuple[float, float] | None,
    holdout: float,
    tagger: Path | None,
    *,
    parse: bool,
    tracks: Sequence[str] = (),
) -> Task:
    """A task from the readings of "train" and, if there are any, of "dev" and "test". `tracks` names the last."""
    target = target_of(readings["train"], range)
    ordered = kind_of(target).ordered
    if ordered:
        _check_order([reading for files in readings.values() for reading in files])
    splits = {}
    for split, files in readings.items():
        matched = [match_labels(reading, target, "this task", strict=range is not None) for reading in files]
        splits[split] = _joined(matched, tracks=split == "test")
    if overlap := _overlap(splits, ordered=ordered):
        logger.warning(f"{name}: {overlap} also occur in the training data. They are kept, and may flatter the scores.")
        source += f"; {overlap} also occur in training"  # which carries it into the reports
    if "dev" not in splits and holdout:
        splits["train"], splits["dev"] = hold_out(splits["train"], holdout)
    tokeniser = Tokeniser(tagger, parse)
    tokenised = {split: tokeniser.pairs(pairs) for split, pairs in splits.items()}
    sizes = {track: len(readings["test"][number].pairs) for number, track in enumerate(tracks)}
    train, dev, test = tokenised["train"], tokenised.get("dev"), tokenised.get("test")
    sides = next((reading.sides for reading in readings["train"] if ordered and all(reading.sides)), None)
    return Task(name, source, target, train, dev, test, {}, sizes, sides)


def _check_order(readings: Sequence[Reading]) -> None:
    """Columns whose names tell no order are taken as they come, which may differ from file to file."""
    for earlier, later in combinations(readings, 2):
        if are_reversed(later.sides, earlier.sides):
            later.log.refuse(
                f"its first sentence is {excerpt(later.sides[0])}, which is the second in {earlier.log.name}. "
                "Their order matters in this task, so name the first with --a-column.",
                option="a_column",
            )


def _joined(readings: Sequence[Reading], *, tracks: bool) -> Pairs[str]:
    """The pairs of a split's files. No group spans two `tracks`."""
    parts = [reading.pairs for reading in readings]
    a, b = [text for part in parts for text in part.a], [text for part in parts for text in part.b]
    groups = None if parts[0].groups is None else joined_groups(readings, keep_apart=tracks)
    pairs = Pairs(a, b, np.concatenate([part.gold for part in parts]), groups)
    if groups is not None:
        check_groups(groups, pairs.gold, names_of(readings))
    return pairs


def _overlap(splits: Mapping[str, Pairs[str]], *, ordered: bool) -> str:
    """How much of the other splits the training data holds: of their pairs or, in a ranking, of their groups."""
    if ordered:  # marked, a second sentence equals no first one, so (b, a) is no copy of (a, b)
        splits = {split: replace(pairs, b=[f"\0{text}" for text in pairs.b]) for split, pairs in splits.items()}
    train, shares = splits["train"], []
    for split, pairs in splits.items():
        if split == "train":
            continue
        if pairs.groups and (shared := count_shared_groups(train, pairs)):
            shares.append(f"{shared:,} of {len(set(pairs.groups)):,} {split} groups")
        elif not pairs.groups and (shared := count_shared(train, pairs)):
            shares.append(f"{shared:,} of {len(pairs):,} {split} pairs")
    return " and ".join(shares)
