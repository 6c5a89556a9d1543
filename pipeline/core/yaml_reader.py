"""Read the YAML that users write: params.yaml, study files and the values of `--set`."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from .decoding import TextFile
from .errors import UserError


def parse_yaml(text: str, where: str) -> Any:
    """YAML 1.2, as DVC reads it: `1e-4` is a number, and a repeated key is an error."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{where}, line {mark.line + 1}" if mark else where
        raise UserError(f"{place}: not valid YAML: {getattr(error, 'problem', error)}.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            content = parse_yaml("".join(f"{line}\n" for _, line in TextFile(stream, str(path))), str(path))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected lines of the form 'key: value'.")
    return content
