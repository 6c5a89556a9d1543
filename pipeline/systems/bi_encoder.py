"""The system `bi_encoder`: a pretrained sentence encoder, fine-tuned on each sentence alone.

Its networks are in model/transformer/networks.py. Its weights are saved as a folder that sentence-transformers loads.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.fine_tuning import FineTuning
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

from .fine_tuning import RECIPE, FineTunedModel, FineTuningSystem, from_one_encoder, read_metadata, texts_of
from .inputs import roles
from .interface import Model, Runtime, Training
from .retrieving import relevance_of

if TYPE_CHECKING:
    from mpsim.model.transformer.networks import BiEncoder, CosineHead, TextPairs
    from mpsim.pipeline.embeddings.transformer.sentence_encoder import SentenceEncoder


class BiEncoderModel(FineTunedModel):
    """A pretrained sentence encoder that is trained with a head on its two vectors."""

    _network: "BiEncoder"

    def __init__(self, encoder: "SentenceEncoder", tuning: FineTuning, target: Target, runtime: Runtime) -> None:
        from mpsim.model.transformer.networks import BiEncoder

        network = BiEncoder(encoder, encoder.dim, roles(target), tuning, target)
        super().__init__(network, encoder.transformer, target, runtime)
        self.encoder = encoder

    def sentence_vectors(
        self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool = False
    ) -> NDArray[np.float32]:
        """[sentences, dim]. The first sentences of pairs are `queries`."""
        texts = [sentence.text for sentence in sentences]
        role = roles(self._target)[0 if queries else 1]
        return self.encoder.vectors(texts, role, self._runtime.device, self._runtime.threads)

    def save(self, folder: Path) -> None:
        self.encoder.save(folder)
        super().save(folder)

    def _batches(self, pairs: Pairs[Sentence], tables: Tables) -> "TextPairs":
        from mpsim.model.transformer.networks import TextPairs

        return TextPairs(texts_of(pairs), self._runtime.device)


class CosineBiEncoderModel(BiEncoderModel):
    """A bi-encoder whose output rises with the cosine of its two vectors, and depends on nothing else."""

    def fit(self, recipe: Recipe, training: Training) -> None:
        # If the loss weighs yes and no equally, the head has to start at even odds.
        balanced = self._target.kind == "ranking" or (self._target.kind == "binary" and recipe.balance_classes)
        if not self._has_saved_head:
            with self._evaluating():
                self._network.start_cosine_head(texts_of(training.train), training.train.gold, self._target, balanced)
        super().fit(recipe, training)

    def from_cosines(self, cosines: NDArray[np.float64]) -> NDArray[np.float64]:
        """What `predict` gives for pairs whose sentence vectors have these cosines."""
        head = cast("CosineHead", self._network.head)
        outputs = self._predict_with(head.logits, cosines.astype(np.float32).ravel())
        return outputs.astype(np.float64).reshape(cosines.shape)


class RetrieverModel(CosineBiEncoderModel):
    """A bi-encoder that learns from in-batch negatives. Its output is the cosine itself."""

    def fit(self, recipe: Recipe, training: Training) -> None:
        from mpsim.model.transformer.in_batch import InBatch

        pairs = training.train
        tokens = [[self.transformer.tokens(sentence.text).ids for sentence in side] for side in (pairs.a, pairs.b)]
        objective = InBatch(relevance_of(pairs), tokens, recipe.batch_size)
        self._train(self._batches(pairs, training.tables), recipe, training, objective)


class BiEncoderSystem(FineTuningSystem):
    """A sentence encoder, fine-tuned so that its vectors' cosine follows the labels."""

    version = "1"

    class Settings(Strict):
        bi_encoder: Annotated[FineTuning, AfterValidator(from_one_encoder)] = FineTuning()
        train: Recipe = RECIPE

    settings: Settings

    @property
    def tuning(self) -> FineTuning:
        return self.settings.bi_encoder

    def pooling_digest(self, tables: Tables, target: Target) -> str | None:
        return self.encoder(tables).pooling_digest(roles(target))

    def unused_settings(self) -> dict[str, str]:
        return super().unused_settings() | {"train.swap": "reads each sentence alone"}

    def fit(self, training: Training, runtime: Runtime) -> Model:
        pretrained = self.encoder(training.tables)
        model = self._model(pretrained.with_modules(pretrained.load()), training.target, runtime)
        model.start_head(pretrained)
        model.fit(self.settings.train, training)
        return model

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        from mpsim.pipeline.embeddings.transformer.model import Transformer
        from mpsim.pipeline.embeddings.transformer.sentence_encoder import SentenceEncoder

        read_metadata(folder)  # refuses a newer format
        model = self._model(SentenceEncoder(folder, Transformer(folder)), target, runtime)
        model.load_head(folder)
        return model

    def _model(self, encoder: "SentenceEncoder", target: Target, runtime: Runtime) -> BiEncoderModel:
        model_class = {"classes": BiEncoderModel, "retrieval": RetrieverModel}.get(target.kind, CosineBiEncoderModel)
        return model_class(encoder, self.tuning, target, runtime)
