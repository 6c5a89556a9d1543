"""The base of systems that fine-tune a pretrained encoder. Importing it does not import torch."""

from abc import abstractmethod

from mpsim.model.transformer.fine_tuning import FineTuning
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.settings import ENCODERS
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import PretrainedEncoder

from ..interface import Needs, System, Training
from .gpu_memory import TOKENS_PER_WORD, batch_words, reading_bytes


def from_one_encoder(tuning: FineTuning) -> FineTuning:
    """The validator of a section's `inputs`."""
    if len(tuning.inputs) != 1 or tuning.inputs[0] not in ENCODERS:
        choices = " or ".join(f"[{name}]" for name in ENCODERS)
        raise ValueError(f"inputs must be {choices}, not [{', '.join(tuning.inputs)}]")
    return tuning


class FineTuningSystem(System):
    """A system that trains its own copy of an encoder, by the `train` section and by its `tuning`."""

    padding = 1.0  # the tokens that a training step reads, for each of its sentences' own

    @property
    @abstractmethod
    def tuning(self) -> FineTuning:
        """Its own section of the settings."""

    def encoder(self, tables: Tables) -> PretrainedEncoder:
        encoder = tables[self.tuning.inputs[0]]
        assert isinstance(encoder, PretrainedEncoder)
        return encoder

    def needs(self) -> Needs:
        return Needs(self.tuning.inputs)

    def scoring_needs(self) -> Needs:
        return Needs()  # the trained model has its own copy of the encoder

    def unused_settings(self) -> dict[str, str]:
        return {
            "train.embedding_rate": "has no rate of its own for embeddings",
            "train.hidden_rate": "has head_rate instead",
        }

    def selects_on_dev(self) -> bool:
        return bool(self.settings.train.keep == "best")

    def estimated_bytes(self, training: Training) -> int:
        return 4 * self.encoder(training.tables).weight_count

    def estimated_gpu_memory(self, training: Training) -> int | None:
        weights = self.estimated_bytes(training)  # gradients and Adam's moments take three times as much again
        tokens = self.padding * TOKENS_PER_WORD * batch_words(training, self.settings.train.batch_size)
        # A layer has 12 dim² weights, and keeps about 18 dim values of each token.
        activations = 1.5 * weights / self.encoder(training.tables).dim * tokens
        return int(reading_bytes(training.tables) + 3 * weights + activations)
