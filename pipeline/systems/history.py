"""What the systems share that give each sentence one vector."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, runtime_checkable

from mpsim.model.tasks.target import Target
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.encoder import Encoder

from .inputs import roles
from .interface import Training


@runtime_checkable
class Pools(Protocol):
    """A system that may read an encoder through its pooling and prompts, which the encoder's own digest leaves out."""

    def pooling_digest(self, tables: Tables, target: Target, sentences: Sequence[Sentence]) -> str | None:
        """The digest of those, for a trial's id. None, if they have no bearing on its result for these sentences."""


@runtime_checkable
class HasEncoderCorrections(Protocol):
    """A system whose corrections depend on how its encoder cuts the texts into tokens."""

    def encoder_corrections(self, training: Training, scored: Sequence[Pairs[Sentence]]) -> list[str]:
        """As `System.corrections`, for a trial that learns from `training` and then scores these pairs."""


@runtime_checkable
class HasEncoderDefaults(Protocol):
    """A system with settings whose defaults depend on its encoder."""

    encoder_defaults: ClassVar[tuple[str, ...]]  # their dotted keys

    def chosen_settings(self, tables: Tables, target: Target) -> dict[str, Any]:
        """Their values, by section. A trial holds these in place of None."""


def long_text_corrections(encoder: Encoder, target: Target, splits: Sequence[Pairs[Sentence]]) -> list[str]:
    """The correction for a pooling that used to cut off any of these pairs' texts."""
    for pairs in splits:
        for side, role in zip((pairs.a, pairs.b), roles(target), strict=True):
            if encoder.pools_in_parts({sentence.text for sentence in side}, role):
                return ["long-texts"]
    return []
