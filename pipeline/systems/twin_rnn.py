"""The system `twin_rnn`, after Arroyo-Fernández and Meza (2017). Its network is in model/semeval/networks.py."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pydantic import Field

from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.pipeline.core.validation import Count, Strict

from .inputs import Inputs
from .interface import Model, Runtime, Training
from .network_system import ONE_RATE, NetworkSystem

if TYPE_CHECKING:
    import torch

    from mpsim.model.training.network import Network


class TwinSettings(Strict):
    """The `twin_rnn` section of params.yaml. The defaults are our variant."""

    inputs: tuple[str, ...] = Field(default=("glove",), min_length=1)
    hidden_units: Count = 32  # of each recurrent layer: the "Time steps" of the paper's Table 2
    maxout_units: Count = 100
    maxout_pieces: Count = 4
    attention: bool = True
    train_pairs: Count | None = None  # learn from at most this many, drawn by the seed
    dev_pairs: Count | None = None  # and judge the epochs on at most this many
    # Ours: the paper has none of these.
    difference_and_product: bool = True  # in place of concatenation
    max_pooling: bool = True  # over time, in place of the last state
    skip_connections: bool = True  # the word vectors and the lower layers join the sentence vector


class TwinRNNSystem(NetworkSystem):
    """Twin recurrent networks: the same layers read both sentences."""

    version = "81be9291e8b0362f"

    class Settings(Strict):
        twin_rnn: TwinSettings = TwinSettings()
        train: Recipe = Recipe(epochs=4, learning_rate=2e-3, batch_size=128)

    settings: Settings

    def inputs(self) -> Inputs:
        return Inputs(self.settings.twin_rnn.inputs)

    def network(self, dim: int, target: Target, device: "torch.device") -> "Network":
        from mpsim.model.semeval.networks import Twin, TwinRNN

        own = self.settings.twin_rnn
        twin = Twin(dim, own.hidden_units, own.attention, own.max_pooling, own.skip_connections)
        return TwinRNN(twin, target, own.maxout_units, own.maxout_pieces, own.difference_and_product)

    def unused_settings(self) -> dict[str, str]:
        return super().unused_settings() | ONE_RATE

    def estimated_bytes(self, training: Training) -> int:
        own = self.settings.twin_rnn
        dim, units = self.inputs().dim(training.tables), own.hidden_units
        lstm_width = 2 * units if own.attention else units
        width = dim + 2 * lstm_width + 2 * units if own.skip_connections else units
        recurrent = units * (4 * dim + 7 * lstm_width + 13 * units)  # the four layers have 4, 4, 3 and 1 gates
        return 4 * (recurrent + 2 * width * own.maxout_pieces * own.maxout_units)

    def _widest_layer(self, training: Training) -> int:
        return self.settings.twin_rnn.maxout_units * self.settings.twin_rnn.maxout_pieces

    def fit(self, training: Training, runtime: Runtime) -> Model:
        own = self.settings.twin_rnn
        train = training.train.sample(own.train_pairs, training.seed)
        dev = training.dev and training.dev.sample(own.dev_pairs, training.seed)
        runtime = replace(runtime, on_epoch=partial(runtime.on_epoch, most_pairs=own.dev_pairs))
        return super().fit(replace(training, train=train, dev=dev), runtime)
