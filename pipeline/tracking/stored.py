"""Read the JSON that mpsim stores, and name the files that hold it."""

import re

from pydantic import ValidationError

from ..errors import UserError
from ..files import value_digest
from ..validation import StrictT


def parse_stored(model: type[StrictT], text: bytes, where: str, remedy: str) -> StrictT:
    """A stored value. `remedy` says what to do about a damaged one."""
    try:
        return model.model_validate_json(text.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        problems = error.errors()
    for problem in problems:
        if problem["loc"][-1:] == ("format",) and isinstance(problem["input"], int):
            raise UserError(f"{where}: format {problem['input']} needs a newer mpsim. Upgrade it.")
    key = ".".join(map(str, problems[0]["loc"]))
    detail = ": ".join(filter(None, [key, problems[0]["msg"]]))
    raise UserError(f"{where}: not a {model.__name__.lower()} that mpsim can read ({detail}). {remedy}")


def safe_name(name: str) -> str:
    """A name fit for a file, a link or an MLflow key. Plain names stay as they are, and different ones stay apart."""
    if re.fullmatch(r"[A-Za-z0-9]+([_.-][A-Za-z0-9]+)*", name) and len(name) <= 80:
        return name
    return "-".join([*re.findall(r"[A-Za-z0-9]+", name[:60]), value_digest(name)[:8]])
