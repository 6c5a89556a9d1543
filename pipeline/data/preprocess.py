"""The preprocess stage: read a task's files, check them, hold out dev pairs, tokenise and tag."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ...model.target import Target
from ..console import say, warn
from ..errors import UserError, suggestion
from ..trial.task import Task
from ..workspace import Workspace
from .download import downloaded_model, origin_of
from .reading import Reading, infer_target, read_splits
from .settings import Split, TaskSettings
from .spacy_model import model_folder
from .split import count_shared, hold_out
from .task_store import save_splits
from .tokeniser import Tokeniser


def preprocess(workspace: Workspace, name: str, tasks: Mapping[str, TaskSettings]) -> None:
    if name not in tasks:
        raise UserError(f"{workspace.params} declares no task '{name}'. {suggestion(name, tasks)}")
    if not re.fullmatch(r"\w[\w-]*", name):
        raise UserError(f"{workspace.params}: rename the task '{name}', using only letters, digits, - and _.")
    folder = workspace.root / Path(tasks[name].folder).expanduser()
    task = prepare_task(name, tasks[name], folder, model_folder(downloaded_model(workspace.raw)))
    save_splits(task, workspace.prepared / name)
    sizes = ", ".join(f"{len(pairs):,} {split}" for split, pairs in task.splits.items())
    labels = "yes or no" if task.target.binary else f"scores from {task.target.low:g} to {task.target.high:g}"
    say(f"{name}: {sizes} pairs; {labels}. From {task.source}.")


def prepare_task(name: str, settings: TaskSettings, folder: Path, tagger: Path | None) -> Task:
    """The declared task whose files are in `folder`, without tables."""
    readings = _read(name, settings, folder)
    origin = origin_of(folder)
    if not (origin and origin.source == "sample"):
        _check_counts(name, readings, settings.pairs)
    source = origin.title if origin else f"{settings.folder}/{settings.train}"
    return assemble_task(name, source, readings, settings.range, settings.holdout, tagger)


def assemble_task(
    name: str,
    source: str,
    readings: Mapping[str, Reading],
    range: tuple[float, float] | None,
    holdout: float,
    tagger: Path | None,
) -> Task:
    """A task from the readings of "train" and, if there are any, of "dev" and "test"."""
    target = _target(readings, range)
    if overlap := _overlap(readings):
        warn(f"{name}: {overlap} also occur in the training file. They are kept, and may flatter the scores.")
        source += f"; {overlap} also occur in training"  # which carries it into the reports
    splits = {split: reading.pairs for split, reading in readings.items()}
    if "dev" not in splits and holdout:
        splits["train"], splits["dev"] = hold_out(splits["train"], holdout)
    tokeniser = Tokeniser(tagger)
    tokenised = {split: tokeniser.pairs(pairs) for split, pairs in splits.items()}
    return Task(name, source, target, tokenised["train"], tokenised.get("dev"), tokenised.get("test"), {})


def _read(name: str, settings: TaskSettings, folder: Path) -> dict[str, Reading]:
    named = {"train": settings.train, "dev": settings.dev, "test": settings.test}
    files = {split: folder / file for split, file in named.items() if file is not None}
    for split, file in files.items():
        if not file.exists():
            raise UserError(f"{file} is missing. Run `dvc repro`, or correct tasks.{name}.{split} in params.yaml.")
    try:
        readings = read_splits(files, settings)
    except UserError as error:
        if flag := re.search(r" (--([a-z][a-z-]+))", str(error)):
            key = f"tasks.{name}.{flag[2].removeprefix('no-').replace('-', '_')}"
            raise UserError(f"{error}\nIn params.yaml, {flag[1]} is the key {key}.") from None
        raise
    for reading in readings.values():
        for note in reading.account.notes:
            warn(note)
    return readings


def _check_counts(name: str, readings: Mapping[str, Reading], expected: Mapping[Split, int]) -> None:
    for split, count in expected.items():
        if (reading := readings.get(split)) and len(reading.pairs) != count:
            reading.account.refuse(
                f"has {len(reading.pairs):,} pairs, but tasks.{name}.pairs expects {count:,}. "
                "Restore the file, or correct that setting."
            )


def _target(readings: Mapping[str, Reading], declared: tuple[float, float] | None) -> Target:
    """The training labels decide, and the other splits must fit."""
    target = infer_target(readings["train"].pairs.gold, declared, readings["train"].account.name)
    allowed = "0 or 1" if target.binary else f"from {target.low:g} to {target.high:g}"
    for reading in readings.values():
        labels = reading.pairs.gold
        fits = np.isin(labels, (0, 1)) if target.binary else (target.low <= labels) & (labels <= target.high)
        if not fits.all():
            row = int(fits.argmin())
            problem = f"the label is {labels[row]:g}, but this task's labels are {allowed}"
            if target.binary or declared:
                reading.account.refuse(f"{problem}. Mend it, or give a range that includes it.", reading.lines[row])
            warn(f"{reading.account.name}: {problem}, and so are its predictions. Give a range to widen that.")
    return target


def _overlap(readings: Mapping[str, Reading]) -> str:
    return " and ".join(
        f"{shared:,} of {len(reading.pairs):,} {split} pairs"
        for split, reading in readings.items()
        if split != "train" and (shared := count_shared(readings["train"].pairs, reading.pairs))
    )
