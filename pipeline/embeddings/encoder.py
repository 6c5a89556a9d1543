"""What systems ask of a pretrained encoder. It takes a table's place, and gives a word's vector in its sentence."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.data.task import Embedding


@runtime_checkable
class Encoder(Embedding, Protocol):
    """A source of contextual token vectors. Pickled, it needs no file: that is how it reaches a cluster's workers."""

    def token_vectors(self, texts: Sequence[str], device: str, threads: int) -> list[NDArray[np.float32]]:
        """[tokens, dim] for each text, whatever the other texts are."""
