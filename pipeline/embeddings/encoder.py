"""What systems ask of a pretrained encoder. It takes a table's place, and gives vectors of tokens or of whole texts."""

from collections.abc import Iterable, Sequence
from typing import Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.data.task import Embedding

Role = Literal["query", "document"] | None  # of a text, for an encoder that has a prompt for each; None is for any text


@runtime_checkable
class Encoder(Embedding, Protocol):
    """A source of contextual vectors. Pickled, it needs no file: that is how it reaches a cluster's workers."""

    @property
    def has_pooling(self) -> bool:
        """Whether it has a pooling or prompts of its own."""

    def token_vectors(self, texts: Sequence[str], device: str, threads: int) -> list[NDArray[np.float32]]:
        """[tokens, dim] for each text, whatever the other texts are."""

    def sentence_vectors(self, texts: Sequence[str], role: Role, device: str, threads: int) -> NDArray[np.float32]:
        """A row for each text, by its own pooling and prompts or, if it has none, the mean of the token vectors."""

    def pooling_digest(self, roles: Iterable[Role]) -> str | None:
        """Of its pooling and its prompts for these roles, if it has any. `digest` covers only the token vectors."""

    def pools_in_parts(self, texts: Iterable[str], role: Role) -> bool:
        """Whether any of these texts is too long for its pooling to take at once."""

    def averages_tokens(self, texts: Iterable[str]) -> bool:
        """Whether the sentence vector of each of these texts points the same way as the mean of its token vectors."""
