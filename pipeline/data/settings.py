"""The `download` and `tasks` sections of params.yaml."""

from typing import Literal

from pydantic import Field

from ..validation import Strict


class DownloadSettings(Strict):
    source: Literal["public", "sample"] = "public"


class TaskSettings(Strict):
    """A task's files, named from `folder`. Without a dev file, a share `holdout` of the training pairs is held out."""

    folder: str
    train: str
    dev: str | None = None
    test: str | None = None
    holdout: float = Field(0.1, ge=0, lt=1)
    range: tuple[float, float] | None = None
    pairs: dict[Literal["train", "dev", "test"], int] = {}
