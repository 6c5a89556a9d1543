"""The `embeddings` section of params.yaml.

Each table has a `path` for DVC to watch. By default it is an earlier stage's output, which stands for the built-in
source even outside a workspace. Any other value names the user's own file.
"""

from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from ..validation import Strict
from .public import PUBLIC_VECTORS


class _Table(Strict):
    path: str

    @property
    def own_file(self) -> str | None:
        return None if self.path == type(self).model_fields["path"].default else self.path


class PretrainedSettings(_Table):
    """`url` is an address or the name of a well-known file. `member` picks one of several files in a zip archive."""

    url: str | None = None
    checksum: str | None = Field(default=None, pattern=r"^(sha256:[0-9a-f]{64}|md5:[0-9a-f]{32})$")
    member: str | None = None

    @property
    def names_a_file(self) -> bool:
        return bool(self.own_file or self.url)

    @field_validator("url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        if url is None or url in PUBLIC_VECTORS or url.startswith(("http://", "https://")):
            return url
        raise ValueError(f"expected an http(s) address or one of {', '.join(PUBLIC_VECTORS)}; a file goes in `path`")

    @model_validator(mode="after")
    def _names_one_file(self) -> Self:
        if self.own_file and self.url:
            raise ValueError("set `path` or `url`, not both")
        if (self.checksum or self.member) and not self.names_a_file:
            raise ValueError("`checksum` and `member` describe a file, so set `path` or `url` too")
        return self


class GloveSettings(PretrainedSettings):
    path: str = Field(default="data/raw/spacy", min_length=1)


class ParagramSettings(PretrainedSettings):
    """All from `dim` on is the recipe for PARAGRAM-style vectors, and does not apply to a file."""

    path: str = Field(default="data/raw/ppdb", min_length=1)
    dim: int = Field(default=25, ge=2)
    epochs: PositiveInt = 3
    batch_size: int = Field(default=100, ge=2)
    learning_rate: PositiveFloat = 0.1
    margin: PositiveFloat = 0.6
    pull: float = Field(default=0.01, ge=0)
    seed: int = Field(default=0, ge=0, lt=2**32)


class Word2VecSettings(_Table):
    """`path` may name a text file with a sentence on each line, to learn from in place of the training sentences."""

    path: str = Field(default="data/prepared", min_length=1)
    dim: int = Field(default=100, ge=2)
    window: PositiveInt = 5
    epochs: PositiveInt = 10
    seed: int = Field(default=0, ge=0, lt=2**32)


class PosSettings(Word2VecSettings):
    dim: int = Field(default=200, ge=2)
    epochs: PositiveInt = 5


class EmbeddingSettings(Strict):
    glove: GloveSettings = GloveSettings()
    paragram: ParagramSettings = ParagramSettings()
    pos: PosSettings = PosSettings()
    learned: Word2VecSettings = Word2VecSettings()


TABLES = tuple(EmbeddingSettings.model_fields)
