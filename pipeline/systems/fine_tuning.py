"""The base of systems that fine-tune a pretrained encoder. Importing this module does not import torch."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import safe_open

from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.fine_tuning import FineTuning
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.settings import ENCODERS
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import PretrainedEncoder
from mpsim.pipeline.upgrade.weights import HEAD_FORMAT, head_metadata

from .interface import Needs, Runtime, System, Training
from .network_model import NetworkModel

if TYPE_CHECKING:
    from mpsim.model.transformer.networks import FineTunedNetwork
    from mpsim.pipeline.embeddings.transformer.model import Transformer

HEAD = "head.safetensors"
RECIPE = Recipe(epochs=3, learning_rate=7e-5, batch_size=16, l2=0.0, warmup=0.1)  # L2 would wear the weights away


def from_one_encoder(tuning: FineTuning) -> FineTuning:
    """Validate a section's `inputs`."""
    if len(tuning.inputs) != 1 or tuning.inputs[0] not in ENCODERS:
        choices = " or ".join(f"[{name}]" for name in ENCODERS)
        raise ValueError(f"inputs must be {choices}, not [{', '.join(tuning.inputs)}]")
    return tuning


class FineTuningSystem(System):
    """A system that trains its own copy of an encoder, by the `train` section and by its `tuning`."""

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


class FineTunedModel(NetworkModel):
    """A network that trains `transformer`. A subclass saves that, beside the head."""

    _network: "FineTunedNetwork"
    _has_saved_head = False

    def __init__(
        self, network: "FineTunedNetwork", transformer: "Transformer", target: Target, runtime: Runtime
    ) -> None:
        super().__init__(network, target, runtime)
        self.transformer = transformer

    @property
    def network(self) -> "FineTunedNetwork":
        return self._network

    def fit(self, recipe: Recipe, training: Training) -> None:
        self._train(self._batches(training.train, training.tables), recipe, training)

    def known_share(self, sentence: Sentence) -> float:
        return self.transformer.known_share(sentence.text)

    def save(self, folder: Path) -> None:
        from safetensors.torch import save_file

        long_pairs = "repeat_shorter" if self.transformer.reader.repeats_shorter else "cut_both"
        metadata = {"format": str(HEAD_FORMAT), "long_pairs": long_pairs}
        save_file(self._network.head.state_dict(), folder / HEAD, metadata)

    def start_head(self, encoder: PretrainedEncoder) -> None:
        """Go on with the head of the saved model that the encoder came from, if any."""
        self._has_saved_head = encoder.saved_head is not None
        if encoder.saved_head:
            self.load_head(encoder.saved_head)

    def load_head(self, folder: Path) -> None:
        from safetensors.torch import load_file

        self._network.head.load_state_dict(load_file(folder / HEAD))


def read_metadata(folder: Path) -> dict[str, str]:
    """The metadata of the head in `folder`. Raises ValueError if a later release wrote it."""
    with safe_open(folder / HEAD, "np") as head:
        return head_metadata(head.metadata())


def texts_of(pairs: Pairs[Sentence]) -> list[tuple[str, str]]:
    return [(a.text, b.text) for a, b in zip(pairs.a, pairs.b, strict=True)]
