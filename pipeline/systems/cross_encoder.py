"""A pretrained encoder, fine-tuned on both sentences at once, as a `System`."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.fine_tuning import CrossTuning
from mpsim.pipeline.core.validation import Strict

from .common.fine_tuning_system import FineTuningSystem, from_one_encoder
from .interface import Model, Runtime, Training


class CrossEncoderSystem(FineTuningSystem):
    """The system `cross_encoder`: a pretrained encoder, fine-tuned on both sentences at once."""

    version = "59d878c50dd42c08"

    class Settings(Strict):
        cross_encoder: Annotated[CrossTuning, AfterValidator(from_one_encoder)] = CrossTuning()
        # No L2: it would pull the pretrained weights towards zero.
        train: Recipe = Recipe(epochs=3, learning_rate=7e-5, batch_size=16, l2=0.0, warmup=0.1)

    settings: Settings

    @property
    def tuning(self) -> CrossTuning:
        return self.settings.cross_encoder

    def fit(self, training: Training, runtime: Runtime) -> Model:
        from .common.cross_encoder_model import CrossEncoderModel

        model = CrossEncoderModel(self.encoder(training.tables).load(), self.tuning, training.target, runtime)
        model.fit(self.settings.train, training)
        return model

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        from .common.cross_encoder_model import CrossEncoderModel

        return CrossEncoderModel.load(folder, self.tuning, target, runtime)
