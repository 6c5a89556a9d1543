"""A cross-encoder as a `Model`: fit it, score with it, save it and load it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from mpsim.model.tasks.target import Target
from mpsim.model.transformer.cross_encoder import ChosenLabels, CrossEncoder, JoinedPairs, PublishedCrossEncoder
from mpsim.model.transformer.fine_tuning import CrossTuning
from mpsim.model.transformer.network import FineTunedNetwork
from mpsim.model.transformer.published_head import matching_labels
from mpsim.model.transformer.token_reader import SPECIAL
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.transformer.model import Transformer, published_labels

from ..interface import Runtime
from .fine_tuned import FineTunedModel, saved_format

TRANSFORMER = "transformer"


class CrossEncoderModel(FineTunedModel):
    """A pretrained transformer that is trained as a cross-encoder."""

    def __init__(self, transformer: Transformer, tuning: CrossTuning, target: Target, runtime: Runtime) -> None:
        """`tuning` comes from `for_encoder`. For the head `published`, the transformer is one loaded `with_head`."""
        super().__init__(new_network(transformer, tuning, target), transformer, target, runtime)

    def sentence_vectors(
        self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool = False
    ) -> NDArray[np.float32]:
        """[sentences, dim]: the mean token vector of each, read alone. Their cosine only approximates `predict`."""
        texts = [sentence.text for sentence in sentences]
        return self._transformer.mean_vectors(texts, self._runtime.device, self._runtime.threads)

    def save(self, folder: Path) -> None:
        self._transformer.save(folder / TRANSFORMER)
        super().save(folder)

    @classmethod
    def load(cls, folder: Path, tuning: CrossTuning, target: Target, runtime: Runtime) -> Self:
        version = saved_format(folder)
        labels = published_labels(folder / TRANSFORMER)
        tuning = tuning.for_encoder(labels, target)
        model = cls(Transformer(folder / TRANSFORMER, with_head=tuning.head == "published"), tuning, target, runtime)
        # It goes on reading long pairs in the way that it was trained to.
        model._format, model._transformer.reader.repeats_shorter = version, version > 1
        model.load_head(folder)
        return model

    def _batches(self, pairs: Pairs[Sentence], tables: Tables) -> JoinedPairs:
        texts = [(a.text, b.text) for a, b in zip(pairs.a, pairs.b, strict=True)]
        return JoinedPairs(texts, self._transformer.tokens, torch.device(self._runtime.device))


def new_network(transformer: Transformer, tuning: CrossTuning, target: Target) -> FineTunedNetwork:
    if tuning.head == "published":
        head = ChosenLabels(matching_labels(transformer.labels, target) or [], len(transformer.labels))
        return PublishedCrossEncoder(transformer.logit_reader(), head, tuning, target)
    if tuning.head == "first_token" and SPECIAL not in transformer.tokens("a", "b").sides[:1]:
        raise UserError(
            "cross_encoder.head: first_token needs an encoder that starts each text with a token such as [CLS], "
            "and this one does not. Set it to cosine."
        )
    return CrossEncoder(transformer.reader, transformer.dim, tuning, target)
