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
from .pairs import Pairs
from .reading import infer_target, read_splits
from .settings import Split, TaskSettings
from .spacy_model import model_folder
from .split import count_shared, hold_out
from .task_store import save_splits, splits_of
from .tokeniser import Tokeniser


def preprocess(workspace: Workspace, name: str, tasks: Mapping[str, TaskSettings]) -> None:
    if name not in tasks:
        raise UserError(f"{workspace.params} declares no task '{name}'. {suggestion(name, tasks)}")
    if not re.fullmatch(r"\w[\w-]*", name):
        raise UserError(f"{workspace.params}: rename the task '{name}', using only letters, digits, - and _.")
    folder = workspace.root / Path(tasks[name].folder).expanduser()
    task = prepare_task(name, tasks[name], folder, model_folder(downloaded_model(workspace.raw)))
    save_splits(task, workspace.prepared / name)
    sizes = ", ".join(f"{len(pairs):,} {split}" for split, pairs in splits_of(task).items())
    labels = "yes or no" if task.target.binary else f"scores from {task.target.low:g} to {task.target.high:g}"
    say(f"{name}: {sizes} pairs; {labels}. From {task.source}.")


def prepare_task(name: str, settings: TaskSettings, folder: Path, tagger: Path | None) -> Task:
    """The task whose files are in `folder`, without tables."""
    named: dict[Split, str | None] = {"train": settings.train, "dev": settings.dev, "test": settings.test}
    files = {split: folder / file for split, file in named.items() if file}
    splits = _read(name, files, settings)
    origin = origin_of(folder)
    if not (origin and origin.source == "sample"):
        _check_counts(name, splits, files, settings.pairs)
    target = _target(splits, files, settings.range)
    source = (origin.title if origin else f"{settings.folder}/{settings.train}") + _overlap(splits)
    if "dev" not in splits and settings.holdout:
        splits["train"], splits["dev"] = hold_out(splits["train"], settings.holdout)
    tokeniser = Tokeniser(tagger)
    tokenised = {split: tokeniser.pairs(pairs) for split, pairs in splits.items()}
    return Task(name, source, target, tokenised["train"], tokenised.get("dev"), tokenised.get("test"), {})


def _read(name: str, files: Mapping[Split, Path], settings: TaskSettings) -> dict[Split, Pairs[str]]:
    for split, file in files.items():
        if not file.exists():
            raise UserError(f"{file} is missing. Run `dvc repro`, or correct tasks.{name}.{split} in params.yaml.")
    try:
        readings = read_splits({str(split): file for split, file in files.items()}, settings)
    except UserError as error:
        if flag := re.search(r"--([a-z-]+)", str(error)):
            key = f"tasks.{name}.{flag[1].removeprefix('no-').replace('-', '_')}"
            raise UserError(f"{error}\nIn params.yaml, {flag[0]} is the key {key}.") from None
        raise
    for reading in readings.values():
        for note in reading.account.notes:
            warn(note)
    return {split: readings[split].pairs for split in files}


def _check_counts(
    name: str, splits: Mapping[Split, Pairs[str]], files: Mapping[Split, Path], expected: Mapping[Split, int]
) -> None:
    for split, pairs in splits.items():
        if len(pairs) != expected.get(split, len(pairs)):
            raise UserError(
                f"{files[split]} has {len(pairs):,} pairs, but tasks.{name}.pairs expects {expected[split]:,}. "
                "Restore the file, or correct that setting."
            )


def _target(
    splits: Mapping[Split, Pairs[str]], files: Mapping[Split, Path], declared: tuple[float, float] | None
) -> Target:
    """The training labels decide, and the other splits must fit."""
    target = infer_target(splits["train"].gold, declared, str(files["train"]))
    for split, pairs in splits.items():
        labels = pairs.gold
        fits = np.isin(labels, (0, 1)) if target.binary else (target.low <= labels) & (labels <= target.high)
        if not fits.all():
            allowed = "0 or 1" if target.binary else f"from {target.low:g} to {target.high:g}"
            problem = f"{files[split]} has the label {labels[~fits][0]:g}, but this task's labels are {allowed}"
            if target.binary or declared:
                raise UserError(f"{problem}. Mend the label, or set the task's `range` to include it.")
            warn(f"{problem}, and so are its predictions. The task's `range` can widen that.")
    return target


def _overlap(splits: Mapping[Split, Pairs[str]]) -> str:
    """A remark for the task's description, which carries it into the reports."""
    counts = [
        f"{shared:,} of {len(pairs):,} {split} pairs"
        for split, pairs in splits.items()
        if split != "train" and (shared := count_shared(splits["train"], pairs))
    ]
    return f"; its training file also holds {' and '.join(counts)}" if counts else ""
