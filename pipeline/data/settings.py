"""The `download` and `tasks` sections of params.yaml."""

from typing import Literal

from pydantic import Field, field_validator

from ..validation import Strict
from .reading.options import ReadOptions

Source = Literal["public", "sample"]
Split = Literal["train", "dev", "test"]


class DownloadSettings(Strict):
    """`names` is for dvc.yaml, which makes a stage of each."""

    source: Source = "public"
    names: tuple[str, ...] = ("sick", "msrvid", "msrp", "ppdb", "spacy")


class TaskSettings(ReadOptions):
    """A task's files, named from `folder`. Without a dev file, a share `holdout` of the training pairs is held out.

    `pairs` holds the number of pairs that each file must have.
    """

    folder: str
    train: str
    dev: str | None = None
    test: str | None = None
    holdout: float = Field(default=0.1, ge=0, lt=1)
    range: tuple[float, float] | None = None
    pairs: dict[Split, int] = Field(default_factory=dict)

    @field_validator("range")
    @classmethod
    def _rises(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and not ends[0] < ends[1]:
            raise ValueError("expected the lowest score and then the highest, as in [0, 5]")
        return ends
