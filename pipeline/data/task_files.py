"""Find and read the files that params.yaml names for a task."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path

from mpsim.pipeline.core.errors import UserError

from .reading import ReadError, Reading, read_splits
from .settings import TaskSettings

Readings = Mapping[str, Sequence[Reading]]  # of each split's files, in order


def read_task(name: str, settings: TaskSettings, folder: Path) -> Readings:
    files = _find(f"tasks.{name}", settings, folder)
    try:
        by_file = read_splits({str(file): file for each in files.values() for file in each}, settings)
    except ReadError as error:
        if option := error.option:
            flag = f"--{option.replace('_', '-')}"
            raise UserError(f"{error}\nIn params.yaml, {flag} is the key tasks.{name}.{option}.") from None
        raise
    return {split: [by_file[str(file)] for file in each] for split, each in files.items()}


def check_counts(name: str, settings: TaskSettings, readings: Readings) -> None:
    for split, expected in settings.pairs.items():
        counts = [len(reading.pairs) for reading in readings.get(split, ())]
        if counts and sum(counts) != expected:
            raise UserError(
                f"The {split} split has {sum(counts):,} pairs, but tasks.{name}.pairs expects {expected:,}:\n"
                + "".join(f"  {each.log.name}: {len(each.pairs):,}\n" for each in readings[split])
                + "Restore what has changed, or correct that setting."
            )


def _find(key: str, settings: TaskSettings, folder: Path) -> dict[str, list[Path]]:
    tests = list(settings.test.values()) if isinstance(settings.test, dict) else [settings.test]
    scored = {
        split: [_existing(folder / name, f"{key}.{split}") for name in names if name is not None]
        for split, names in {"dev": [settings.dev], "test": tests}.items()
    }
    reserved = {file.resolve() for files in scored.values() for file in files}
    train = {
        file.resolve(): file for name in settings.train for file in _matches(name, folder, reserved, f"{key}.train")
    }
    return {"train": list(train.values())} | {split: files for split, files in scored.items() if files}


def _matches(name: str, folder: Path, reserved: set[Path], key: str) -> list[Path]:
    """The file of that name or, for a pattern, the files that fit it and are not `reserved` for scoring."""
    if (folder / name).exists() or glob.escape(name) == name:
        return [_existing(folder / name, key)]
    # Unlike Path.glob, this passes over hidden files, such as the ._ twins that macOS leaves.
    fitting = [folder / match for match in sorted(glob.glob(name, root_dir=folder, recursive=True))]  # noqa: PTH207
    if not (files := [file for file in fitting if file.resolve() not in reserved]):
        problem = "only dev and test files" if fitting else "no file"
        raise UserError(f"{folder / name} matches {problem}. Run `dvc repro`, or correct {key} in params.yaml.")
    return files


def _existing(file: Path, key: str) -> Path:
    if not file.exists():
        raise UserError(f"{file} is missing. Run `dvc repro`, or correct {key} in params.yaml.")
    return file
