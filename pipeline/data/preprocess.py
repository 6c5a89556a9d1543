"""Make a task: read a task's files, check them, hold out dev pairs, tokenise, tag and parse."""

import logging
import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from mpsim.model.tasks.kinds import TaskKind, kind_of
from mpsim.model.tasks.metrics import group_rows

from .corpora.catalogue import CORPORA
from .corpora.download import corpus_info
from .pairs import Pairs
from .reading import Reading
from .reading.groups import check_groups, joined_groups
from .reading.log import excerpt
from .reading.names import are_reversed
from .reading.targets import match_labels, names_of, target_of
from .settings import TaskSettings
from .split import hold_out, shared_rows
from .task import Task
from .task_files import Readings, check_counts, naming_keys, read_task
from .task_store import stored_source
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
    holdout, official = settings.holdout, _is_benchmark(settings)
    with naming_keys(name):
        return assemble_task(
            name, source, readings, settings.range, holdout, tagger, parse=True, tracks=tracks, official=official
        )


def _is_benchmark(settings: TaskSettings) -> bool:
    """Whether the task reads a public corpus from where it is downloaded to."""
    return any(Path(settings.folder).is_relative_to(f"data/raw/{corpus}") for corpus in CORPORA)


def has_leaking_dev(settings: TaskSettings, prepared: Path) -> bool:
    """Whether a user's task was prepared by a release that kept training pairs among the dev pairs, and said so."""
    if settings.dev is None or _is_benchmark(settings):
        return False
    return re.search(r"; [\d,]+ of [\d,]+ dev (pairs|groups) ", stored_source(prepared)) is not None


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
    official: bool = False,
) -> Task:
    """A task from the readings of "train" and, if there are any, of "dev" and "test". `tracks` names the last.

    Dev pairs that are also training pairs would favour a model that learns by heart, and are left out unless the
    splits are a benchmark's `official` ones. Test pairs choose nothing, and stay as they are.
    """
    target = target_of(readings["train"], range)
    kind = kind_of(target)
    if kind.ordered:
        _check_order([reading for files in readings.values() for reading in files])
    splits = {}
    for split, files in readings.items():
        matched = [match_labels(reading, target, "this task", strict=range is not None) for reading in files]
        splits[split] = _joined(matched, tracks=split == "test")
    if "dev" in splits and not official:
        own, note = _without_copies(splits["train"], splits["dev"], kind)
        if own is None:
            del splits["dev"]
            logger.warning(f"{name}: {note}. Going on as if no dev pairs were given.")
        elif note:
            splits["dev"] = own
            logger.warning(f"{name}: {note}.")
        source += f"; {note}" if note else ""
    if overlap := _overlap(splits, kind):
        logger.warning(f"{name}: {overlap} also occur in the training data. They are kept, and may flatter the scores.")
        source += f"; {overlap} also occur in training"  # which carries it into the reports
    if "dev" not in splits and holdout:
        splits["train"], splits["dev"] = hold_out(splits["train"], holdout)
    tokeniser = Tokeniser(tagger, parse)
    tokenised = {split: tokeniser.pairs(pairs) for split, pairs in splits.items()}
    sizes = {track: len(readings["test"][number].pairs) for number, track in enumerate(tracks)}
    train, dev, test = tokenised["train"], tokenised.get("dev"), tokenised.get("test")
    sides = next((reading.sides for reading in readings["train"] if all(reading.sides)), None)
    first = readings["train"][0]
    return Task(name, source, target, train, dev, test, {}, sizes, sides, first.label_column, first.group_column)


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


def _without_copies(train: Pairs[str], dev: Pairs[str], kind: TaskKind) -> tuple[Pairs[str] | None, str]:
    """The dev pairs that are no training pairs, if they can still judge a model, and a note on those left out."""
    shared = shared_rows(train, dev, ordered=kind.ordered)
    if not shared:
        return dev, ""
    rest = dev.take(np.setdiff1d(np.arange(len(dev)), shared))
    note = f"left out {_count(dev.take(shared))} of the {_count(dev)} dev {kind.units}, which training has too"
    if any(np.ptp(rest.gold[rows]) > 0 for rows in group_rows(rest.groups or [""] * len(rest))):
        return rest, note
    return None, note + (", and the rest, whose labels don't vary" if len(rest) else "")


def _overlap(splits: Mapping[str, Pairs[str]], kind: TaskKind) -> str:
    """How much of the other splits the training data holds: of their pairs or, in a ranking, of their groups."""
    shares = []
    for split, pairs in splits.items():
        shared = [] if split == "train" else shared_rows(splits["train"], pairs, ordered=kind.ordered)
        if shared:
            shares.append(f"{_count(pairs.take(shared))} of {_count(pairs)} {split} {kind.units}")
    return " and ".join(shares)


def _count(pairs: Pairs[str]) -> str:
    """The number of pairs or, in a ranking, of groups."""
    return f"{len(set(pairs.groups)) if pairs.groups else len(pairs):,}"
