"""What the systems share that give each sentence one vector."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.data.pairs import Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.encoder import Role


@runtime_checkable
class Pools(Protocol):
    """A system that may read an encoder through its pooling and prompts, which the encoder's own digest leaves out."""

    def pooling_digest(self, tables: Tables, sentences: Sequence[Sentence]) -> str | None:
        """The digest of those, for a trial's id. None, if they have no bearing on its result for these sentences."""


def roles(target: Target) -> tuple[Role, Role]:
    """The roles of a pair's first and second sentence, by which an encoder chooses its prompts."""
    return ("query", "document") if kind_of(target).grouped else (None, None)
