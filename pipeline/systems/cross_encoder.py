"""A pretrained encoder, fine-tuned on both sentences at once, as a `System`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator

from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.fine_tuning import CrossTuning
from mpsim.model.transformer.published_head import matching_labels
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

from .common.fine_tuning_system import FineTuningSystem, from_one_encoder
from .interface import Model, Runtime, Training

logger = logging.getLogger(__name__)


class CrossEncoderSystem(FineTuningSystem):
    """The system `cross_encoder`: a pretrained encoder, fine-tuned on both sentences at once."""

    version = "59d878c50dd42c08"
    encoder_defaults: ClassVar[tuple[str, ...]] = ("cross_encoder.head", "cross_encoder.attention_across")

    class Settings(Strict):
        cross_encoder: Annotated[CrossTuning, AfterValidator(from_one_encoder)] = CrossTuning()
        # No L2: it would pull the pretrained weights towards zero.
        train: Recipe = Recipe(epochs=3, learning_rate=7e-5, batch_size=16, l2=0.0, warmup=0.1)

    settings: Settings

    @property
    def tuning(self) -> CrossTuning:
        return self.settings.cross_encoder

    def chosen_settings(self, tables: Tables, target: Target) -> dict[str, Any]:
        tuning = self._tuning_for(tables, target)
        return {"cross_encoder": {"head": tuning.head, "attention_across": tuning.attention_across}}

    def encoder_corrections(self, training: Training, scored: Sequence[Pairs[Sentence]]) -> list[str]:
        encoder, tuning = self.encoder(training.tables), self._tuning_for(training.tables, training.target)
        splits = [training.train, *scored]
        pairs = [(a.text, b.text) for split in splits for a, b in zip(split.a, split.b, strict=True)]
        found = ["long-pairs"] if encoder.repeats_a_text(pairs) else []
        if tuning.attention_across != 1 and encoder.outgrows_sliding_window(pairs):
            found.append("sliding-window")
        return found

    def unused_settings(self) -> dict[str, str]:
        no_new_weights = {"cross_encoder.head_rate": "trains a published head at the rate of the other weights"}
        return super().unused_settings() | (no_new_weights if self.tuning.head == "published" else {})

    def fit(self, training: Training, runtime: Runtime) -> Model:
        from .common.cross_encoder_model import CrossEncoderModel

        encoder, tuning = self.encoder(training.tables), self._tuning_for(training.tables, training.target)
        if encoder.labels:
            start = "its published head" if tuning.head == "published" else "a new head in place of its published one"
            logger.info(f"{encoder.name} starts with {start}, whose labels are {', '.join(encoder.labels)}.")
        transformer = encoder.load(with_head=tuning.head == "published")
        model = CrossEncoderModel(transformer, tuning, training.target, runtime)
        model.fit(self.settings.train, training)
        return model

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        from .common.cross_encoder_model import CrossEncoderModel

        return CrossEncoderModel.load(folder, self.tuning, target, runtime)

    def _tuning_for(self, tables: Tables, target: Target) -> CrossTuning:
        encoder = self.encoder(tables)
        if self.tuning.head == "published" and matching_labels(encoder.labels, target) is None:
            has = f"one for {', '.join(encoder.labels)}" if encoder.labels else "none"
            raise UserError(
                f"cross_encoder.head: published needs a head for the task's labels, and {encoder.name} has {has}. "
                "Set it to null for a new head, or give the classes the names of its labels."
            )
        return self.tuning.for_encoder(encoder.labels, target)
