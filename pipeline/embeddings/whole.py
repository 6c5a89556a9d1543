"""Any input that a system can name, in full, and made without a workspace."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.settings import Source

from .build import Vectors, build_vectors
from .pretrained.sources import VectorSource
from .settings import ENCODER, EmbeddingSettings
from .table import EmbeddingTable
from .transformer.named_encoder import EncoderSource, NamedEncoder, named_encoder

if TYPE_CHECKING:
    from .transformer.hugging_face import PretrainedEncoder

Whole = Vectors | NamedEncoder
WholeTable: TypeAlias = "EmbeddingTable | PretrainedEncoder"
Origin = VectorSource | EncoderSource | None  # what was learnt here has none


def whole_input(
    name: str, train: Pairs[Sentence], settings: EmbeddingSettings, source: Source, folder: Path = Path()
) -> Whole:
    if name == ENCODER:
        return named_encoder(settings.encoder, folder)
    return build_vectors(name, train, settings, source, folder)
