"""A bi-encoder as a `Model`. Its weights are saved as a folder that sentence-transformers loads."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import Indices
from mpsim.model.training.loop import cpu_settings
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.bi_encoder import BiEncoder, ClassHead, CosineHead, TextPairs
from mpsim.model.transformer.fine_tuning import FineTuning, starts_balanced
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.transformer.model import Transformer
from mpsim.pipeline.embeddings.transformer.sentence_encoder import SentenceEncoder

from ..interface import Runtime, Training
from .fine_tuned import FineTunedModel, saved_format
from .sentence_vectors import roles

_SAMPLE = 128  # training pairs: enough for the mean and the spread of their cosines


class BiEncoderModel(FineTunedModel):
    """A pretrained sentence encoder that is trained with a `head` on its two vectors."""

    _network: BiEncoder

    def __init__(
        self, encoder: SentenceEncoder, head: nn.Module, tuning: FineTuning, target: Target, runtime: Runtime
    ) -> None:
        super().__init__(BiEncoder(encoder, roles(target), head, tuning), encoder.transformer, target, runtime)
        self._encoder = encoder

    def sentence_vectors(
        self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool = False
    ) -> NDArray[np.float32]:
        """[sentences, dim]. The first sentences of pairs are `queries`."""
        texts, role = [sentence.text for sentence in sentences], roles(self._target)[0 if queries else 1]
        return self._encoder.vectors(texts, role, self._runtime.device, self._runtime.threads)

    def save(self, folder: Path) -> None:
        self._encoder.save(folder)
        super().save(folder)

    def _batches(self, pairs: Pairs[Sentence], tables: Tables) -> TextPairs:
        texts = [(a.text, b.text) for a, b in zip(pairs.a, pairs.b, strict=True)]
        return TextPairs(texts, torch.device(self._runtime.device))


class CosineBiEncoderModel(BiEncoderModel):
    """A bi-encoder whose output rises with the cosine of its two vectors, and depends on nothing else."""

    def __init__(self, encoder: SentenceEncoder, tuning: FineTuning, target: Target, runtime: Runtime) -> None:
        self._head = CosineHead()
        super().__init__(encoder, self._head, tuning, target, runtime)

    def fit(self, recipe: Recipe, training: Training) -> None:
        train, target = training.train, self._target
        by_label = [np.flatnonzero(train.gold == label) for label in (0, 1)]
        # Training hardly moves the line, so it must start where the loss wants it.
        if starts_balanced(recipe, target) and all(map(len, by_label)):
            samples = (np.resize(_spread(rows, _SAMPLE // 2), _SAMPLE // 2) for rows in by_label)
            self._head.start_between(*(self._cosines(train, rows) for rows in samples))
        else:
            share = (train.gold.mean() - target.low) / (target.high - target.low)
            self._head.start_from(self._cosines(train, _spread(np.arange(len(train)), _SAMPLE)), share)
        super().fit(recipe, training)

    @torch.no_grad()
    def from_cosines(self, cosines: NDArray[np.float64]) -> NDArray[np.float64]:
        """What `predict` gives for pairs whose sentence vectors have these cosines."""
        logits = self._head.logits(torch.tensor(cosines.ravel(), dtype=torch.float32, device=self._runtime.device))
        outputs = self._network.loss(self._target).predict(logits)
        return outputs.cpu().numpy().astype(np.float64).reshape(cosines.shape)

    @torch.no_grad()
    def _cosines(self, pairs: Pairs[Sentence], rows: Indices) -> torch.Tensor:
        with cpu_settings(self._runtime.threads):
            a, b = self._network.eval().vectors(self._batches(pairs, {}).batch(rows))
        return functional.cosine_similarity(a, b)


def _spread(rows: Indices, most: int) -> Indices:
    """At most so many of the rows, at even steps."""
    return rows[:: math.ceil(len(rows) / most)]


def new_model(encoder: SentenceEncoder, tuning: FineTuning, target: Target, runtime: Runtime) -> BiEncoderModel:
    """With an untrained head. No cosine tells classes such as entailment from contradiction."""
    if classes := kind_of(target).output_shape:
        return BiEncoderModel(encoder, ClassHead(encoder.dim, *classes), tuning, target, runtime)
    return CosineBiEncoderModel(encoder, tuning, target, runtime)


def load_model(folder: Path, tuning: FineTuning, target: Target, runtime: Runtime) -> BiEncoderModel:
    saved_format(folder)
    model = new_model(SentenceEncoder(folder, Transformer(folder)), tuning, target, runtime)
    model.load_head(folder)
    return model
