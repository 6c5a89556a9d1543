"""Turn settings into typed values or into a message that names the key."""

import dataclasses
import typing
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from mpsim.model.files import check_format
from mpsim.model.limits import MOST_COUNTED, MOST_EPOCHS

from .errors import UserError, suggestion

_PROBLEMS_SHOWN = 20


class Strict(BaseModel):
    """Settings that refuse unknown keys. Plain dataclasses nested in them do too."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Versioned(Strict):
    """Something that users keep, with the version of its format. One from a later release is refused."""

    format: Annotated[int, Field(ge=1), AfterValidator(check_format)] = 1


StrictT = TypeVar("StrictT", bound=BaseModel)
Count = Annotated[int, Field(gt=0, le=MOST_COUNTED)]
Epochs = Annotated[int, Field(gt=0, le=MOST_EPOCHS)]


def validate(model: type[StrictT], values: Mapping[str, Any], where: str) -> StrictT:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = list(dict.fromkeys(_describe(model, problem) for problem in error.errors()[:_PROBLEMS_SHOWN]))
        if error.error_count() > _PROBLEMS_SHOWN:
            problems.append(f"and {error.error_count() - _PROBLEMS_SHOWN:,} more problems.")
        raise UserError("\n".join(f"{where}: {problem}" for problem in problems)) from None


def whole_number(value: object, name: str, least: int) -> int:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise UserError(f"{name} must be a whole number from {least}, not {value!r}.")
    return int(value)


def _describe(model: type[BaseModel], problem: ErrorDetails) -> str:
    path = [str(part) for part in problem["loc"]]
    key = ".".join(path)
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"unknown key '{key}'. {suggestion(path[-1], _keys_at(model, path[:-1]))}"
    if problem["type"] == "missing":
        return f"'{key}' is missing."
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"]).rstrip(".")
    else:
        message = f"{problem['msg']}, not {problem['input']!r:.200}"
    message += "" if message.endswith("?") else "."
    return f"{key}: {message}" if key and not message.startswith(f"{key} ") else message


def _keys_at(kind: Any, path: list[str]) -> Iterator[str]:
    """The valid keys of the section that `path` leads to."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
    elif dataclasses.is_dataclass(kind):
        fields = typing.get_type_hints(kind)
    elif typing.get_origin(kind) is Annotated:
        yield from _keys_at(typing.get_args(kind)[0], path)
        return
    else:
        is_collection = typing.get_origin(kind) in (dict, list, tuple)
        for member in typing.get_args(kind):
            yield from _keys_at(member, path[1:] if is_collection else path)
        return
    if not path:
        yield from fields
    else:
        # pydantic adds the name of a union's member to the path.
        yield from _keys_at(fields.get(path[0], kind), path[1:])


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Lay settings over one another, the last on top. A dotted key, `train.epochs`, reaches into a section."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for dotted, value in layer.items():
            key, _, rest = str(dotted).partition(".")
            section = {rest: value} if rest else value
            if isinstance(section, Mapping):
                below = merged.get(key)
                section = merge(below if isinstance(below, Mapping) else {}, section)
            merged[key] = section
    return merged


def with_changes(resolved: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Resolved settings with some of their sections' values changed. Unlike `merge`, it keeps a key such as 'e.g.'."""
    return dict(resolved) | {section: resolved[section] | values for section, values in merge(changes).items()}


def flatten(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings under dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()}
        else:
            flat[key] = value
    return flat
