"""Python values as the settings that a file would give."""

import os
from collections.abc import Iterable, Mapping, Set
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.yaml_reader import check_keys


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


def whole_number(value: object, name: str, least: int) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise UserError(f"{name} must be a whole number from {least}, not {value!r}.")
    return int(value)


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
