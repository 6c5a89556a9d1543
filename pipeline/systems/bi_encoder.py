"""A pretrained sentence encoder, fine-tuned on each sentence alone, as a `System`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.fine_tuning import FineTuning, starts_balanced
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

from .common.fine_tuning_system import FineTuningSystem, from_one_encoder
from .common.sentence_vectors import long_text_corrections, roles
from .interface import Model, Runtime, Training


class BiEncoderSystem(FineTuningSystem):
    """The system `bi_encoder`: a sentence encoder, fine-tuned so that its vectors' cosine follows the labels."""

    version = "1"
    padding = 2.5  # on a GPU, a batch is as wide as its longest sentence

    class Settings(Strict):
        bi_encoder: Annotated[FineTuning, AfterValidator(from_one_encoder)] = FineTuning()
        train: Recipe = Recipe(epochs=3, learning_rate=7e-5, batch_size=16, l2=0.0, warmup=0.1)  # as cross_encoder's

    settings: Settings

    @property
    def tuning(self) -> FineTuning:
        return self.settings.bi_encoder

    def pooling_digest(self, tables: Tables, target: Target, sentences: Sequence[Sentence]) -> str | None:
        return self.encoder(tables).pooling_digest(roles(target))

    def corrections(self, target: Target, sentences: Sequence[Sentence]) -> list[str]:
        return ["balanced-start"] if starts_balanced(self.settings.train, target) else []

    def encoder_corrections(self, training: Training, scored: Sequence[Pairs[Sentence]]) -> list[str]:
        return long_text_corrections(self.encoder(training.tables), training.target, [training.train, *scored])

    def unused_settings(self) -> dict[str, str]:
        return super().unused_settings() | {"train.swap": "reads each sentence alone"}

    def fit(self, training: Training, runtime: Runtime) -> Model:
        from .common.bi_encoder_model import new_model

        pretrained = self.encoder(training.tables)
        model = new_model(pretrained.with_modules(pretrained.load()), self.tuning, training.target, runtime)
        model.fit(self.settings.train, training)
        return model

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        from .common.bi_encoder_model import load_model

        return load_model(folder, self.tuning, target, runtime)
