"""What systems ask of a pretrained encoder. It takes a table's place, and gives a word's vector in its sentence."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from .table import Table


class Encoder(Protocol):
    """It can be pickled, and then needs no file: that is how it reaches a cluster's workers."""

    @property
    def source(self) -> str: ...

    @property
    def dim(self) -> int: ...

    @property
    def digest(self) -> str: ...

    def token_vectors(self, texts: Sequence[str], device: str, threads: int) -> list[NDArray[np.float32]]:
        """[tokens, dim] for each text, whatever the other texts are."""


Tables = Mapping[str, Table | Encoder]
