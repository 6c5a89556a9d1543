"""Make a task: read a task's files, check them, hold out dev pairs, tokenise, tag and parse."""

import logging
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from .corpora.download import corpus_info
from .pairs import Pairs
from .reading import Reading, check_labels, infer_target
from .settings import TaskSettings
from .split import count_shared, hold_out
from .task import Task
from .task_files import Readings, check_counts, read_task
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
    return assemble_task(name, source, readings, settings.range, settings.holdout, tagger, parse=True, tracks=tracks)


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
    splits = {split: _joined(files) for split, files in readings.items()}
    target = infer_target(splits["train"].gold, range, ", ".join(each.log.name for each in readings["train"]))
    for reading in chain.from_iterable(readings.values()):
        check_labels(reading, target, "this task", strict=range is not None)
    if overlap := _overlap(splits):
        logger.warning(f"{name}: {overlap} also occur in the training data. They are kept, and may flatter the scores.")
        source += f"; {overlap} also occur in training"  # which carries it into the reports
    if "dev" not in splits and holdout:
        splits["train"], splits["dev"] = hold_out(splits["train"], holdout)
    tokeniser = Tokeniser(tagger, parse)
    tokenised = {split: tokeniser.pairs(pairs) for split, pairs in splits.items()}
    sizes = {track: len(readings["test"][number].pairs) for number, track in enumerate(tracks)}
    return Task(name, source, target, tokenised["train"], tokenised.get("dev"), tokenised.get("test"), {}, sizes)


def _joined(readings: Sequence[Reading]) -> Pairs[str]:
    parts = [reading.pairs for reading in readings]
    a, b = [text for part in parts for text in part.a], [text for part in parts for text in part.b]
    return Pairs(a, b, np.concatenate([part.gold for part in parts]))


def _overlap(splits: Mapping[str, Pairs[str]]) -> str:
    return " and ".join(
        f"{shared:,} of {len(pairs):,} {split} pairs"
        for split, pairs in splits.items()
        if split != "train" and (shared := count_shared(splits["train"], pairs))
    )
