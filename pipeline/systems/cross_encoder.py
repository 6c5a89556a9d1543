"""The system `cross_encoder`: a pretrained encoder, fine-tuned on both sentences at once.

Its networks are in model/transformer/networks.py.
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.fine_tuning import CrossTuning, matching_labels
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

from .fine_tuning import RECIPE, FineTunedModel, FineTuningSystem, from_one_encoder, read_metadata, texts_of
from .inputs import unused_prompts
from .interface import Model, Runtime, Training

if TYPE_CHECKING:
    from mpsim.model.transformer.networks import FineTunedNetwork, JoinedPairs
    from mpsim.pipeline.embeddings.transformer.model import Transformer

logger = logging.getLogger(__name__)

TRANSFORMER = "transformer"  # its folder in a saved model


class CrossEncoderModel(FineTunedModel):
    """A pretrained transformer that is trained as a cross-encoder."""

    def __init__(self, transformer: "Transformer", tuning: CrossTuning, target: Target, runtime: Runtime) -> None:
        """`tuning` comes from `for_encoder`. For the head `published`, the transformer is one loaded `with_head`."""
        super().__init__(new_network(transformer, tuning, target), transformer, target, runtime)

    def sentence_vectors(
        self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool = False
    ) -> NDArray[np.float32]:
        """[sentences, dim]: the mean token vector of each, read alone. Their cosine only approximates `predict`."""
        texts = [sentence.text for sentence in sentences]
        return self.transformer.mean_vectors(texts, self._runtime.device, self._runtime.threads)

    def save(self, folder: Path) -> None:
        self.transformer.save(folder / TRANSFORMER)
        super().save(folder)

    def _batches(self, pairs: Pairs[Sentence], tables: Tables) -> "JoinedPairs":
        from mpsim.model.transformer.networks import JoinedPairs

        return JoinedPairs(texts_of(pairs), self.transformer.tokens, self._runtime.device)


def new_network(transformer: "Transformer", tuning: CrossTuning, target: Target) -> "FineTunedNetwork":
    from mpsim.model.transformer.networks import ChosenLabels, CrossEncoder, PublishedCrossEncoder
    from mpsim.model.transformer.token_reader import SPECIAL

    if tuning.head == "published":
        head = ChosenLabels(matching_labels(transformer.labels, target) or [], len(transformer.labels))
        return PublishedCrossEncoder(transformer.logit_reader(), head, tuning, target)
    if tuning.head == "first_token" and SPECIAL not in transformer.tokens("a", "b").sides[:1]:
        raise UserError(
            "cross_encoder.head: first_token needs an encoder that starts each text with a token such as [CLS], "
            "and this one does not. Set it to cosine."
        )
    return CrossEncoder(transformer.reader, transformer.dim, tuning, target)


class CrossEncoderSystem(FineTuningSystem):
    """A pretrained encoder, fine-tuned on both sentences as one text."""

    version = "59d878c50dd42c08"

    class Settings(Strict):
        cross_encoder: Annotated[CrossTuning, AfterValidator(from_one_encoder)] = CrossTuning()
        train: Recipe = RECIPE

    settings: Settings

    @property
    def tuning(self) -> CrossTuning:
        return self.settings.cross_encoder

    def chosen_settings(self, tables: Tables, target: Target) -> dict[str, Any]:
        tuning = self._tuning_for(tables, target)
        return {"cross_encoder": {"head": tuning.head, "attention_across": tuning.attention_across}}

    def unused_settings(self) -> dict[str, str]:
        unused = super().unused_settings() | unused_prompts(self.tuning.inputs)
        if self.tuning.head == "published":
            unused["cross_encoder.head_rate"] = "trains a published head at the rate of the other weights"
        return unused

    def fit(self, training: Training, runtime: Runtime) -> Model:
        encoder, tuning = self.encoder(training.tables), self._tuning_for(training.tables, training.target)
        if encoder.labels:
            start = "its published head" if tuning.head == "published" else "a new head in place of its published one"
            logger.info(f"{encoder.name} starts with {start}, whose labels are {', '.join(encoder.labels)}.")
        transformer = encoder.load(with_head=tuning.head == "published")
        model = CrossEncoderModel(transformer, tuning, training.target, runtime)
        model.start_head(encoder)
        model.fit(self.settings.train, training)
        return model

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        from mpsim.pipeline.embeddings.transformer.model import Transformer, published_labels

        metadata = read_metadata(folder)
        tuning = self.tuning.for_encoder(published_labels(folder / TRANSFORMER), target)
        transformer = Transformer(folder / TRANSFORMER, with_head=tuning.head == "published")
        model = CrossEncoderModel(transformer, tuning, target, runtime)
        # It goes on reading long pairs in the way that it was trained to.
        transformer.reader.repeats_shorter = metadata.get("long_pairs") != "cut_both"
        model.load_head(folder)
        return model

    def _tuning_for(self, tables: Tables, target: Target) -> CrossTuning:
        encoder = self.encoder(tables)
        if self.tuning.head == "published" and matching_labels(encoder.labels, target) is None:
            has = f"one for {', '.join(encoder.labels)}" if encoder.labels else "none"
            raise UserError(
                f"cross_encoder.head: published needs a head for the task's labels, and {encoder.name} has {has}. "
                "Set it to null for a new head, or give the classes the names of its labels."
            )
        return self.tuning.for_encoder(encoder.labels, target)
