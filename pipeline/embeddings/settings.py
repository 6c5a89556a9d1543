"""The `embeddings` section of params.yaml."""

from ..validation import Strict


class EmbeddingSettings(Strict):
    pass
