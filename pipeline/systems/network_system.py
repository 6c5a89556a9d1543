"""The base of systems that train a PyTorch network on word vectors. Importing it does not import torch."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.pipeline.core.validation import Strict

from .inputs import Inputs, unused_prompts
from .interface import Model, Needs, Runtime, System, Training

if TYPE_CHECKING:
    import torch

    from mpsim.model.training.network import Network

ONE_RATE = {"train.hidden_rate": "has no such layer as MP-CNN's hidden one"}
_BATCH_BYTES = 4 * 256 * 2  # for each value of a layer: float32, the pairs that are scored at once, and one copy


class NetworkSystem(System):
    """The base of systems that train a PyTorch network on word vectors.

    A subclass builds its `network`, and gets training by the `train` section, checkpoints, GPUs and saving.

    Args:
        settings: A checked instance of the class's `Settings`, which has the section `train`.
    """

    class Settings(Strict):
        train: Recipe = Recipe()

    def inputs(self) -> Inputs:
        """The vectors that the network reads: by default, frozen GloVe."""
        return Inputs(["glove"])

    @abstractmethod
    def network(self, dim: int, target: Target, device: "torch.device") -> "Network":
        """Make an untrained `mpsim.nn.Network`. The caller seeds it, and moves it to the device.

        Args:
            dim: The length of a token's vector.
            target: The task's labels. `network.loss(target).outputs` is the number of outputs for a pair.
            device: Where it will run.
        """

    def needs(self) -> Needs:
        return Needs(tuple(self.inputs().names))

    def unused_settings(self) -> dict[str, str]:
        unused = unused_prompts(self.inputs().names)
        if not self.inputs().updated:
            unused["train.embedding_rate"] = "does not update its word vectors here"
        return unused

    def estimated_memory(self, training: Training) -> int:
        copies = 4 if self.settings.train.optimizer == "adam" else 2  # the weights, their gradients and Adam's moments
        return copies * self.estimated_bytes(training) + _BATCH_BYTES * self._widest_layer(training)

    def trains_word_vectors(self) -> bool:
        return self.inputs().updated

    def selects_on_dev(self) -> bool:
        return bool(self.settings.train.keep == "best")

    def fit(self, training: Training, runtime: Runtime) -> Model:
        from .word_network import WordNetworkModel

        return WordNetworkModel.fit(self.network, self.inputs(), self.settings.train, training, runtime)

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        from .word_network import WordNetworkModel

        return WordNetworkModel.load(self.network, self.inputs(), folder, target, runtime)

    def _widest_layer(self, training: Training) -> int:
        """How many values the widest layer holds for one pair."""
        return 0
