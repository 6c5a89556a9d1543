"""The base of systems that train a PyTorch network on word vectors. Importing it does not import torch."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.pipeline.core.validation import Strict

from ..interface import Model, Needs, Runtime, System, Training
from .gpu_memory import TOKENS_PER_WORD, batch_words, reading_bytes
from .inputs import Inputs

if TYPE_CHECKING:
    import torch

    from mpsim.model.training.network import Network

ONE_RATE = {"train.hidden_rate": "has no such layer as MP-CNN's hidden one"}
_BATCH_BYTES = 4 * 256 * 2  # for each value of a layer: float32, the pairs that are scored at once, and one copy


class NetworkSystem(System):
    """The base of systems that train a PyTorch network on word vectors.

    A subclass builds its `network`, and gets training by the `train` section, checkpoints, GPUs and saving.
    """

    class Settings(Strict):
        train: Recipe = Recipe()

    def inputs(self) -> Inputs:
        """The vectors that the network reads."""
        return Inputs(["glove"])

    @abstractmethod
    def network(self, dim: int, target: Target, device: "torch.device") -> "Network":
        """A new network for vectors of `dim` dimensions. The caller seeds it, and moves it to `device`."""

    def needs(self) -> Needs:
        return Needs(tuple(self.inputs().names))

    def unused_settings(self) -> dict[str, str]:
        return {} if self.inputs().updated else {"train.embedding_rate": "does not update its word vectors here"}

    def widest_layer(self, training: Training) -> int:
        """How many values the widest layer holds for one pair."""
        return 0

    def estimated_memory(self, training: Training) -> int:
        copies = 4 if self.settings.train.optimizer == "adam" else 2  # the weights, their gradients and Adam's moments
        return copies * self.estimated_bytes(training) + _BATCH_BYTES * self.widest_layer(training)

    def activation_bytes(self) -> float:
        """Roughly what a training step on a GPU holds for each value of its batch's word vectors."""
        return 200

    def estimated_gpu_memory(self, training: Training) -> int | None:
        dim, encoder = sum(table.dim for table in training.tables.values()), reading_bytes(training.tables)
        words = [word for sentence in training.train.sentences for word in sentence.words]
        rows = TOKENS_PER_WORD * len(words) if encoder else len(set(words))  # an encoder's tokens share no vector
        # Scoring takes larger batches, and keeps no activations for a backward pass.
        step = self.activation_bytes() * batch_words(training, max(self.settings.train.batch_size, 64))
        return int(self.estimated_memory(training) + encoder + dim * (4 * rows + step))

    def selects_on_dev(self) -> bool:
        return bool(self.settings.train.keep == "best")

    def fit(self, training: Training, runtime: Runtime) -> Model:
        from .word_network import WordNetworkModel

        return WordNetworkModel.fit(self, training, runtime)

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        from .word_network import WordNetworkModel

        return WordNetworkModel.load(self, folder, target, runtime)
