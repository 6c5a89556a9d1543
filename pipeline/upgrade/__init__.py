"""The one door for old data: what earlier releases stored is brought to today's format here, as it is opened.

A format has a list of steps. The first turns version 1 into version 2, and so on, so today's version is one more than
their number. To change a format, append a step. Users' saved models, indexes and records are upgraded in memory, and
their files are never rewritten.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

from pydantic import Field, field_validator, model_validator

from mpsim.model.files import check_format
from mpsim.pipeline.core.validation import Strict

Stored = TypeVar("Stored")
Json = dict[str, Any]


def upgraded(stored: Stored, version: int, steps: Sequence[Callable[[Stored], Stored]]) -> Stored:
    """Apply the steps that something of this `version` has not had. Raises ValueError if a later release wrote it."""
    check_format(version, newest=len(steps) + 1)
    for step in steps[version - 1 :]:
        stored = step(stored)
    return stored


class Upgradable(Strict):
    """A JSON document whose older formats go through `steps` as they are parsed. A newer format is refused."""

    steps: ClassVar[Sequence[Callable[[Json], Json]]] = ()

    format: int = Field(default=1, ge=1)  # always today's, once it is parsed

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        newest = len(cls.steps) + 1
        version = stored.get("format", newest)
        if version not in range(1, newest):
            return stored | {"format": version}
        try:
            return upgraded(stored, int(version), cls.steps) | {"format": newest}
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"it is not as format {version} has it: {error!r}") from None

    @field_validator("format")
    @classmethod
    def _refuse_newer(cls, version: int) -> int:
        return check_format(version, newest=len(cls.steps) + 1)
