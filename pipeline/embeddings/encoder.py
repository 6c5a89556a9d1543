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

    def token_vectors(self, texts: Sequence[str], device: str, threads: int) -> list[NDArray[np.float32]]:
        """[tokens, dim] for each text, whatever the other texts are."""

    def sentence_vectors(self, texts: Sequence[str], role: Role, device: str, threads: int) -> NDArray[np.float32]:
        """A row for each text, by its own pooling and prompts or, if it has none, the mean of the token vectors."""

    def pooling_digest(self, roles: Iterable[Role]) -> str | None:
        """Of its pooling and its prompts for these roles, if it has any. `digest` covers only the token vectors."""
