"""The JSON that mpsim stores, and names for the files that hold it. A newer `format` is refused."""

import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from .errors import UserError
from .files import value_digest, write_text
from .validation import StrictT


def write_stored(value: BaseModel, path: Path, **options: Any) -> None:
    """Write a value as JSON. The `options` are those of pydantic's `model_dump_json`."""
    write_text(path, value.model_dump_json(**options) + "\n")


def read_stored(model: type[StrictT], path: Path, remedy: str = "Run `dvc repro` to make it.") -> StrictT:
    try:
        return parse_stored(model, path.read_bytes(), str(path), remedy)
    except FileNotFoundError:
        raise UserError(f"{path} is missing. {remedy}".rstrip()) from None


def parse_stored(model: type[StrictT], text: bytes, where: str, remedy: str) -> StrictT:
    """A stored value. `remedy` says what to do about a damaged one."""
    try:
        return model.model_validate_json(text.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        problems = error.errors()
    for problem in problems:
        if problem["loc"][-1:] == ("format",) and problem["type"] == "value_error":
            raise UserError(f"{where}: {problem['ctx']['error']}. Upgrade it.")
    key = ".".join(map(str, problems[0]["loc"]))
    detail = ": ".join(filter(None, [key, problems[0]["msg"]]))
    raise UserError(f"{where} is damaged ({detail}). {remedy}".rstrip())


def safe_name(name: str) -> str:
    """A name fit for a file, a link or an MLflow key. Plain names stay as they are, and different ones stay apart."""
    if re.fullmatch(r"[A-Za-z0-9]+([_.-][A-Za-z0-9]+)*", name) and len(name) <= 80:
        return name
    return "-".join([*re.findall(r"[A-Za-z0-9]+", name[:60]), value_digest(name)[:8]])
