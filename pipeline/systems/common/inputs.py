"""Which vectors a network reads, and how."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.encoder import Encoder
from mpsim.pipeline.embeddings.table import EmbeddingTable


@dataclass(frozen=True)
class Inputs:
    """The embedding tables that a network reads, by their `names`, and how it reads them."""

    names: Sequence[str]
    lowercase: bool = True
    updated: bool = False  # whether training changes the vectors
    scales: Mapping[str, float] = field(default_factory=dict)  # a factor on some tables' values

    def dim(self, tables: Tables) -> int:
        self.encoder(tables)
        return sum(tables[name].dim for name in self.names)

    def encoder(self, tables: Tables) -> Encoder | None:
        """The encoder, if that is what is read."""
        for name in self.names:
            if isinstance(encoder := tables[name], EmbeddingTable):
                continue
            if len(self.names) > 1:
                raise UserError(f"The input '{name}' cuts text into tokens of its own, so it must be the only input.")
            if self.updated:
                raise UserError(f"The input '{name}' stays frozen. Set update_embeddings to false.")
            return cast(Encoder, encoder)
        return None
