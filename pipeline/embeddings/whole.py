"""Any input that a system can name, in full, and made without a workspace."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ..data.pairs import Pairs, Sentence
from ..data.settings import Source
from .build import Vectors, build_vectors
from .named_encoder import EncoderSource, NamedEncoder, named_encoder
from .pretrained import VectorSource
from .settings import ENCODER, EmbeddingSettings
from .table import Table

if TYPE_CHECKING:
    from .hugging_face import PretrainedEncoder

Whole = Vectors | NamedEncoder
WholeTable: TypeAlias = "Table | PretrainedEncoder"
Origin = VectorSource | EncoderSource | None  # what was learnt here has none


def whole_input(
    name: str, train: Pairs[Sentence], settings: EmbeddingSettings, source: Source, folder: Path = Path()
) -> Whole:
    if name == ENCODER:
        return named_encoder(settings.encoder, folder)
    return build_vectors(name, train, settings, source, folder)
