"""Find and read the files that params.yaml names for a task."""

import glob
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mpsim.pipeline.core.errors import UserError

from .corpora.download import corpus_info
from .preprocess import RawTask, Readings
from .reading import ReadError, read_splits
from .reading.companions import find_gold, sentence_files
from .settings import TaskSettings
from .task import Task, stored_source

logger = logging.getLogger(__name__)


def prepare_task(name: str, settings: TaskSettings, folder: Path, tagger: Path | None) -> Task:
    """Read and prepare a task of params.yaml, whose files are in `folder`."""
    if settings.dev and settings.holdout and "holdout" in settings.model_fields_set:
        logger.warning(f"tasks.{name}.holdout has no effect: `dev` gives the dev pairs, so none are held out.")
    readings, corpus = read_task(name, settings, folder), corpus_info(folder)
    if not (corpus and corpus.source == "sample"):
        check_counts(name, settings, readings)
    source = corpus.title if corpus else ", ".join(f"{settings.folder}/{file}" for file in settings.train)
    tracks = list(settings.test) if isinstance(settings.test, dict) else []
    raw = RawTask(
        name, source, readings, settings.range, settings.holdout, settings.positive, tracks, settings.is_benchmark
    )
    with _naming_keys(name):
        return raw.prepare(tagger, parse=True)


def read_task(name: str, settings: TaskSettings, folder: Path) -> Readings:
    """Read the files of a task of params.yaml, which are in `folder`."""
    files = _find(f"tasks.{name}", settings, folder)
    with _naming_keys(name):
        by_file = read_splits({str(file): file for each in files.values() for file in each}, settings)
    return {split: [by_file[str(file)] for file in each] for split, each in files.items()}


def has_leaking_dev(settings: TaskSettings, prepared: Path) -> bool:
    """Whether a user's task was prepared by a release that kept training pairs among the dev pairs, and said so."""
    if settings.dev is None or settings.is_benchmark:
        return False
    return re.search(r"; [\d,]+ of [\d,]+ dev (pairs|groups) ", stored_source(prepared)) is not None


@contextmanager
def _naming_keys(task: str) -> Iterator[None]:
    """Where one of the reader's messages suggests a flag, add the task's key that stands for it."""
    try:
        yield
    except ReadError as error:
        if option := error.option:
            flag = f"--{option.replace('_', '-')}"
            raise UserError(f"{error}\nIn params.yaml, {flag} is the key tasks.{task}.{option}.") from None
        raise


def source_files(settings: TaskSettings, folder: Path) -> dict[str, Path]:
    """Each file that `read_task` reads, by a name that holds no more of its path than the settings do.

    Files that are absent are listed too, and a pattern that matches none stands for itself.
    """
    scored = [folder / name for names in _scored_names(settings).values() for name in names]
    reserved = {file.resolve() for file in scored}
    train = [
        file
        for name in settings.train
        for file in [each for each in _matches(name, folder) if each.resolve() not in reserved] or [folder / name]
    ]

    def name_of(file: Path) -> str:
        return (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()

    files: dict[str, Path] = {}
    for path in [*train, *scored]:
        files |= {name_of(file): file for file in sentence_files(path)}
        if gold := find_gold(path, settings):
            files[f"the gold file of {name_of(path)}"] = gold
    return files


def check_counts(name: str, settings: TaskSettings, readings: Readings) -> None:
    """Refuse a split whose size is not the one that the task's `pairs` expects."""
    for split, expected in settings.pairs.items():
        counts = [len(reading.pairs) for reading in readings.get(split, ())]
        if counts and sum(counts) != expected:
            raise UserError(
                f"The {split} split has {sum(counts):,} pairs, but tasks.{name}.pairs expects {expected:,}:\n"
                + "".join(f"  {each.log.name}: {len(each.pairs):,}\n" for each in readings[split])
                + "Restore what has changed, or correct that setting."
            )


def _find(key: str, settings: TaskSettings, folder: Path) -> dict[str, list[Path]]:
    scored = {
        split: [_existing(folder / name, f"{key}.{split}") for name in names]
        for split, names in _scored_names(settings).items()
    }
    reserved = {file.resolve() for files in scored.values() for file in files}
    train = {
        file.resolve(): file for name in settings.train for file in _training(name, folder, reserved, f"{key}.train")
    }
    return {"train": list(train.values())} | {split: files for split, files in scored.items() if files}


def _scored_names(settings: TaskSettings) -> dict[str, list[str]]:
    tests = list(settings.test.values()) if isinstance(settings.test, dict) else [settings.test]
    return {
        split: [n for n in names if n is not None] for split, names in {"dev": [settings.dev], "test": tests}.items()
    }


def _training(name: str, folder: Path, reserved: set[Path], key: str) -> list[Path]:
    """The file of that name or, for a pattern, the files that fit it and are not `reserved` for scoring."""
    if not _is_pattern(name, folder):
        return [_existing(folder / name, key)]
    fitting = _matches(name, folder)
    if not (files := [file for file in fitting if file.resolve() not in reserved]):
        problem = "only dev and test files" if fitting else "no file"
        raise UserError(f"{folder / name} matches {problem}. {_remedy(key)}")
    return files


def _is_pattern(name: str, folder: Path) -> bool:
    return not (folder / name).exists() and glob.escape(name) != name


def _matches(name: str, folder: Path) -> list[Path]:
    if not _is_pattern(name, folder):
        return [folder / name]
    # Unlike Path.glob, this passes over hidden files, such as the ._ twins that macOS leaves.
    return [folder / match for match in sorted(glob.glob(name, root_dir=folder, recursive=True))]  # noqa: PTH207


def _existing(file: Path, key: str) -> Path:
    if not file.exists():
        raise UserError(f"{file} is missing. {_remedy(key)}")
    return file


def _remedy(key: str) -> str:
    return f"Correct {key} in params.yaml or, if a stage makes the task's files, run `dvc repro`."
