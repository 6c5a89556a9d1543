"""Check the arguments of the Python functions, and turn them into what files would give."""

import logging
import os
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np

from mpsim.model.limits import LARGEST_FLOAT
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import validate
from mpsim.pipeline.core.yaml_reader import check_keys
from mpsim.pipeline.data.preprocess import RawTask
from mpsim.pipeline.data.reading import Labels, PairSource, ReadOptions, read_splits

logger = logging.getLogger(__name__)


def as_yaml_value(value: Any, key: str) -> Any:
    """The value as YAML would give it, and checked likewise: without tuples, paths or numpy's types."""
    try:
        plain = _plain(value, key)
    except RecursionError:
        raise UserError(f"{key}: holds itself, or is nested too deeply. Write the settings out.") from None
    check_keys(plain, key)
    return plain


def settings_of(given: object) -> dict[str, Any]:
    """The argument `set`."""
    if not isinstance(given, Mapping | None):
        raise UserError(f"set takes a mapping, such as {{'train.epochs': 10}}, not {given!r}.")
    return dict(as_yaml_value(given or {}, "set"))


def read_task_arguments(
    pairs: PairSource,
    labels: Labels | None,
    dev: PairSource | None,
    test: PairSource | None,
    range: tuple[float, float] | None,
    holdout: float | None,
    reading: Mapping[str, Any],
) -> RawTask:
    """Check the arguments that give `train` and `tune` their data, and read the pairs."""
    options = validate(ReadOptions, as_yaml_value(reading, "the arguments"), "the arguments")
    if range is not None and not (np.shape(range) == (2,) and -LARGEST_FLOAT < range[0] < range[1] < LARGEST_FLOAT):
        raise UserError("--range takes the lowest score and then the highest, as in --range 0 5.")
    if holdout is not None and not 0 <= holdout < 1:
        raise UserError(f"--holdout is a share, at least 0 and below 1, not {holdout:g}.")
    if holdout and dev is not None:
        logger.warning("--holdout has no effect: --dev gives the dev pairs, so none are held out.")

    sources = {split: each for split, each in {"train": pairs, "dev": dev, "test": test}.items() if each is not None}
    files = [split for split, each in sources.items() if isinstance(each, str | os.PathLike)]
    labelled = ["train"]
    if isinstance(labels, str):  # a column's name holds for the other splits too, though a frame's not for a file
        labelled = [split for split in sources if split not in files or "train" in files]
    readings = read_splits(sources, options, dict.fromkeys(labelled, labels), may_all_match=True)
    for each in readings.values():
        logger.info(each.log.summary)
    source = Path(pairs).resolve().name if isinstance(pairs, str | os.PathLike) else "pairs in memory"
    by_split = {split: [each] for split, each in readings.items()}
    return RawTask(Path(source).stem, source, by_split, range, holdout, options.positive)


def _plain(value: Any, key: str) -> Any:
    if isinstance(value, np.floating):
        return float(str(value))  # else a float32 of 0.1 would be another setting than 0.1
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return str(Path(value).expanduser())
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(name): _plain(inner, f"{key}.{name}") for name, inner in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, Set | bytes):
        return [_plain(item, key) for item in value]
    raise UserError(f"{key}: expected a number, a text, a path, a list or a mapping, not {value!r}.")
