"""A pretrained encoder, fine-tuned on both sentences at once, as a `System`."""

from pathlib import Path

from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.fine_tuning import FineTuning
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.embeddings.transformer.hugging_face import PretrainedEncoder

from .common.gpu_memory import TOKENS_PER_WORD, batch_words, reading_bytes
from .interface import Model, Needs, Runtime, System, Training


class CrossEncoderSystem(System):
    """The system `cross_encoder`: a pretrained encoder, fine-tuned on both sentences at once."""

    version = "59d878c50dd42c08"

    class Settings(Strict):
        cross_encoder: FineTuning = FineTuning()
        # No L2: it would pull the pretrained weights towards zero.
        train: Recipe = Recipe(epochs=3, learning_rate=7e-5, batch_size=16, l2=0.0, warmup=0.1)

    settings: Settings

    def needs(self) -> Needs:
        return Needs(("encoder",))

    def scoring_needs(self) -> Needs:
        return Needs()  # the trained model has its own copy of the encoder

    def unused_settings(self) -> dict[str, str]:
        return {"train.embedding_rate": "keeps its embeddings frozen", "train.hidden_rate": "has head_rate instead"}

    def selects_on_dev(self) -> bool:
        return self.settings.train.keep == "best"

    def estimated_bytes(self, training: Training) -> int:
        return 4 * _encoder(training).weight_count

    def estimated_gpu_memory(self, training: Training) -> int | None:
        weights = self.estimated_bytes(training)  # gradients and Adam's moments take three times as much again
        tokens = TOKENS_PER_WORD * batch_words(training, self.settings.train.batch_size)
        # A layer has 12 dim² weights, and keeps about 18 dim values of each token.
        activations = 1.5 * weights / _encoder(training).dim * tokens
        return int(reading_bytes(training.tables) + 3 * weights + activations)

    def fit(self, training: Training, runtime: Runtime) -> Model:
        from .common.fine_tuned import FineTunedModel

        model = FineTunedModel(_encoder(training).load(), self.settings.cross_encoder, training.target, runtime)
        model.fit(self.settings.train, training)
        return model

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        from .common.fine_tuned import FineTunedModel

        return FineTunedModel.load(folder, self.settings.cross_encoder, target, runtime)


def _encoder(training: Training) -> PretrainedEncoder:
    encoder = training.tables["encoder"]
    assert isinstance(encoder, PretrainedEncoder)
    return encoder
