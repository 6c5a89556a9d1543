"""The preprocess stage: read a task's files, check them, hold out dev pairs, tokenise, tag and parse."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from ...model.target import Target
from ..console import say, warn
from ..errors import UserError, suggestion
from ..trial.task import Task
from ..workspace import Workspace
from .download import downloaded_model, origin_of
from .pairs import Pairs
from .reading import Reading, infer_target
from .settings import PLAIN_NAME, TaskSettings
from .spacy_model import model_folder
from .split import count_shared, hold_out
from .task_files import Readings, check_counts, read_task
from .task_store import save_splits
from .tokeniser import Tokeniser


def preprocess(workspace: Workspace, name: str, tasks: Mapping[str, TaskSettings]) -> None:
    if name not in tasks:
        raise UserError(f"{workspace.params} declares no task '{name}'. {suggestion(name, tasks)}")
    if not PLAIN_NAME.fullmatch(name):
        raise UserError(f"{workspace.params}: rename the task '{name}', using only letters, digits, - and _.")
    folder = workspace.root / Path(tasks[name].folder).expanduser()
    task = prepare_task(name, tasks[name], folder, model_folder(downloaded_model(workspace.raw)))
    save_splits(task, workspace.prepared / name)
    sizes = ", ".join(f"{len(pairs):,} {split}" for split, pairs in task.splits.items())
    labels = "yes or no" if task.target.binary else f"scores from {task.target.low:g} to {task.target.high:g}"
    tracks = f", in the tracks {', '.join(task.tracks)}" if task.tracks else ""
    say(f"{name}: {sizes} pairs{tracks}; {labels}. From {task.source}.")


def prepare_task(name: str, settings: TaskSettings, folder: Path, tagger: Path | None) -> Task:
    """The declared task whose files are in `folder`, without tables."""
    readings = read_task(name, settings, folder)
    origin = origin_of(folder)
    if not (origin and origin.source == "sample"):
        check_counts(name, settings, readings)
    source = origin.title if origin else ", ".join(f"{settings.folder}/{file}" for file in settings.train)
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
    target = infer_target(splits["train"].gold, range, ", ".join(each.account.name for each in readings["train"]))
    for reading in chain.from_iterable(readings.values()):
        _check_fit(reading, target, declared=range is not None)
    if overlap := _overlap(splits):
        warn(f"{name}: {overlap} also occur in the training data. They are kept, and may flatter the scores.")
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


def _check_fit(reading: Reading, target: Target, declared: bool) -> None:
    """The training labels decide the target, and the other splits must fit."""
    labels = reading.pairs.gold
    fits = np.isin(labels, (0, 1)) if target.binary else (target.low <= labels) & (labels <= target.high)
    allowed = "0 or 1" if target.binary else f"from {target.low:g} to {target.high:g}"
    if not fits.all():
        row = int(fits.argmin())
        problem = f"the label is {labels[row]:g}, but this task's labels are {allowed}"
        if target.binary or declared:
            reading.account.refuse(f"{problem}. Mend it, or give a range that includes it.", reading.lines[row])
        warn(f"{reading.account.name}: {problem}, and so are its predictions. Give a range to widen that.")
    elif labels.min() >= 0 and labels.max() <= 1 and target.high >= 2:
        warn(f"{reading.account.name}: no label is above 1, but this task's are {allowed}. Is it on another scale?")


def _overlap(splits: Mapping[str, Pairs[str]]) -> str:
    return " and ".join(
        f"{shared:,} of {len(pairs):,} {split} pairs"
        for split, pairs in splits.items()
        if split != "train" and (shared := count_shared(splits["train"], pairs))
    )
