"""A task of params.yaml: find its files, read them, and hand them to the one preparation."""

import glob
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from mpsim.pipeline.core.errors import UserError

from .corpora.download import corpus_info
from .preprocess import RawTask, Readings
from .reading import ReadError, read_splits
from .reading.files import find_gold, sentence_files
from .settings import TaskSettings
from .task import Task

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
    files = files_by_split(settings, folder)
    for split, paths in files.items():
        for path in paths:
            _check_exists(path, folder, f"tasks.{name}.{split}")
    files["train"] = list({path.resolve(): path for path in files["train"]}.values())  # patterns may overlap
    with _naming_keys(name):
        by_file = read_splits({str(file): file for each in files.values() for file in each}, settings)
    return {split: [by_file[str(file)] for file in each] for split, each in files.items()}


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

    def name_of(file: Path) -> str:
        return (file.relative_to(folder) if file.is_relative_to(folder) else file).as_posix()

    files: dict[str, Path] = {}
    for path in chain(*files_by_split(settings, folder).values()):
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


def files_by_split(settings: TaskSettings, folder: Path) -> dict[str, list[Path]]:
    """The files of each split that has any. A pattern leaves out those of dev and test, or else stands for itself."""
    tests = settings.test.values() if isinstance(settings.test, dict) else [settings.test]
    scored = {
        split: [folder / name for name in names if name is not None]
        for split, names in {"dev": [settings.dev], "test": tests}.items()
    }
    reserved = {file.resolve() for file in chain(*scored.values())}
    train = []
    for name in settings.train:
        train += [file for file in _matches(name, folder) if file.resolve() not in reserved] or [folder / name]
    return {"train": train} | {split: files for split, files in scored.items() if files}


def _matches(name: str, folder: Path) -> list[Path]:
    """The file of that name or, if there is none, those that fit it as a pattern."""
    if (folder / name).exists():
        return [folder / name]
    # Unlike Path.glob, this passes over hidden files, such as the ._ twins that macOS leaves.
    return [folder / match for match in sorted(glob.glob(name, root_dir=folder, recursive=True))]  # noqa: PTH207


def _check_exists(path: Path, folder: Path, key: str) -> None:
    if path.exists():
        return
    name = str(path.relative_to(folder) if path.is_relative_to(folder) else path)
    problem = "is missing"
    if key.endswith(".train") and glob.escape(name) != name:
        problem = "matches only dev and test files" if _matches(name, folder) else "matches no file"
    raise UserError(
        f"{path} {problem}. Correct {key} in params.yaml or, if a stage makes the task's files, run `dvc repro`."
    )
