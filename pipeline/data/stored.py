"""The JSON files that the data stages write. Each has a `format`, and a newer one is refused."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from ..errors import UserError
from ..files import write_text

StoredT = TypeVar("StoredT", bound=BaseModel)


def write_stored(value: BaseModel, path: Path) -> None:
    write_text(path, value.model_dump_json() + "\n")


def read_stored(kind: type[StoredT], path: Path, remedy: str = "Run `dvc repro` to make it.") -> StoredT:
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        raise UserError(f"{path} is missing. {remedy}") from None
    except ValidationError as error:
        for problem in error.errors():
            if problem["loc"] == ("format",) and isinstance(problem["input"], int):
                raise UserError(f"{path} has format {problem['input']}, which needs a newer mpsim.") from None
        raise UserError(f"{path} is damaged. {remedy}") from None
