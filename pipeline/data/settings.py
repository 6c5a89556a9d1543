"""The `download` and `tasks` sections of params.yaml."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from mpsim.model.limits import LARGEST_FLOAT
from mpsim.pipeline.core.validation import Strict

from .corpora.catalogue import CORPORA, DownloadSource
from .reading.options import ReadOptions

Split = Literal["train", "dev", "test"]
PLAIN_NAME = re.compile(r"\w[\w-]*")  # of a task or a track
HOLDOUT = 0.1  # the share of the training pairs that stands in for a dev file


class DownloadSettings(Strict):
    """What to download. `dvc repro` fetches those of the `names` that something reads."""

    source: DownloadSource = "public"
    names: tuple[str, ...] = ("sick", "msrvid", "msrp", "sts", "stsb", "ppdb", "spacy")


class TaskSettings(ReadOptions):
    """A task's files, named from `folder`. Without a dev file, a share `holdout` of the training pairs is held out.

    `train` holds names or patterns. `test` is one file, or a file for each track. `pairs` holds each split's size.
    """

    folder: str
    train: tuple[str, ...]
    dev: str | None = None
    test: str | dict[str, str] | None = None
    holdout: float = Field(default=HOLDOUT, ge=0, lt=1)
    range: tuple[float, float] | None = None
    pairs: dict[Split, int] = Field(default_factory=dict)
    cluster_column: None = Field(default=None, exclude=True)  # only `train` and `tune` learn to retrieve
    adapt: bool | None = Field(default=None, exclude=True)  # see `Params.adapts`; no prepared data depends on it

    @property
    def is_benchmark(self) -> bool:
        """Whether the task reads a public corpus from where it is downloaded to."""
        return any(Path(self.folder).is_relative_to(f"data/raw/{corpus}") for corpus in CORPORA)

    @field_validator("train", mode="before")
    @classmethod
    def _is_one_or_more(cls, given: object) -> object:
        files = [given] if isinstance(given, str) else given
        if not (isinstance(files, list | tuple) and files):
            raise ValueError("expected a file or a list of files, as in [old.csv, new/*.csv]")
        return files

    @field_validator("test", mode="before")
    @classmethod
    def _is_file_or_tracks(cls, given: object) -> object:
        if given is None or isinstance(given, str):
            return given
        if not (isinstance(given, dict) and given and all(isinstance(file, str) for file in given.values())):
            raise ValueError("expected a file, or a file for each track, as in {news: news.csv, chat: chat.csv}")
        tracks = {str(track): file for track, file in given.items()}  # YAML reads the name 1 as a number
        for track in tracks:
            if not PLAIN_NAME.fullmatch(track):
                raise ValueError(f"rename the track '{track}', using only letters, digits, - and _")
        return tracks

    @field_validator("range")
    @classmethod
    def _rises(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and not -LARGEST_FLOAT < ends[0] < ends[1] < LARGEST_FLOAT:
            raise ValueError("expected the lowest score and then the highest, as in [0, 5]")
        return ends
