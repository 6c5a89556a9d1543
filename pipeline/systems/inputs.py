"""The vectors that a system reads: tables of words or tags, or a pretrained encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.encoder import Encoder, Role
from mpsim.pipeline.embeddings.settings import ENCODERS
from mpsim.pipeline.embeddings.table import EmbeddingTable


@dataclass(frozen=True)
class Inputs:
    """The embeddings that a network reads, and how it reads them.

    A token's vector is its vectors from all the tables, side by side: first those of words, in the order of `names`,
    and then that of `pos`. An encoder cuts text into tokens of its own, so it must be the only input, and stays frozen.

    Args:
        names: The embeddings, such as `["glove", "pos"]` or `["encoder"]`.
        lowercase: Whether words are looked up in lower case.
        updated: Whether training changes the vectors. The saved model then keeps those of the training words.
        scales: A factor on the values of some tables, by their names.
    """

    names: Sequence[str]
    lowercase: bool = True
    updated: bool = False
    scales: Mapping[str, float] = field(default_factory=dict)

    def dim(self, tables: Tables) -> int:
        """The length of a token's vector.

        Args:
            tables: The task's embeddings.
        """
        self.encoder(tables)  # refuses an encoder beside other inputs
        return sum(tables[name].dim for name in self.names)

    def encoder(self, tables: Tables) -> Encoder | None:
        """The encoder, or None if the inputs are tables.

        Args:
            tables: The task's embeddings.
        """
        for name in self.names:
            if isinstance(tables[name], EmbeddingTable):
                continue
            if len(self.names) > 1:
                raise UserError(f"The input '{name}' cuts text into tokens of its own, so it must be the only input.")
            if self.updated:
                raise UserError(f"The input '{name}' stays frozen. Set update_embeddings to false.")
            return cast(Encoder, tables[name])
        return None


def word_vectors(words: Sequence[str], tables: Tables, names: Sequence[str]) -> NDArray[np.float32]:
    """[words, dim]: each word's vectors from the named tables, side by side.

    Args:
        words: The words, which are looked up in lower case. An unknown one gets a fixed random vector.
        tables: The embeddings that the system was given.
        names: The tables to read, such as `["glove"]`. `System.needs` must name them.
    """
    keys = [word.lower() for word in words]
    columns = []
    for name in names:
        if name not in tables:
            raise UserError(f"The system looks words up in '{name}', which its `needs()` must name among its tables.")
        table = tables[name]
        if not isinstance(table, EmbeddingTable) or table.keyed_by != "word":
            raise UserError(f"The input '{name}' is not a table of word vectors. Name one that is, such as glove.")
        columns.append(table.lookup(keys))
    return np.hstack(columns)


def roles(target: Target) -> tuple[Role, Role]:
    """The roles of a pair's first and second sentence, by which an encoder chooses its prompts."""
    return ("query", "document") if kind_of(target).grouped else (None, None)


def unused_prompts(names: Sequence[str]) -> dict[str, str]:
    """For `System.unused_settings`: the prompts of the encoders among these inputs, if only their tokens are read."""
    return {
        f"embeddings.{name}.prompts.{role}": "adds no prompts to its texts; only cosine and bi_encoder do"
        for name in names
        if name in ENCODERS
        for role in ("query", "document")
    }
