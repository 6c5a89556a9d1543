"""What the models share that are a fine-tuned transformer with a head."""

from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file

from mpsim.model.files import check_format
from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.network import FineTunedNetwork
from mpsim.pipeline.data.pairs import Sentence
from mpsim.pipeline.embeddings.transformer.model import Transformer

from ..interface import Runtime, Training
from .network_model import NetworkModel

FORMAT = 2  # in format 1, a cross-encoder cut both texts of a long pair into parts
HEAD = "head.safetensors"


class FineTunedModel(NetworkModel):
    """A network that trains `transformer`. A subclass saves that, beside the head."""

    _network: FineTunedNetwork
    _format = FORMAT

    def __init__(self, network: FineTunedNetwork, transformer: Transformer, target: Target, runtime: Runtime) -> None:
        super().__init__(network.to(runtime.device), target, runtime)
        self._transformer = transformer

    def fit(self, recipe: Recipe, training: Training) -> None:
        self._train(self._batches(training.train, training.tables), recipe, training)

    def known_share(self, sentence: Sentence) -> float:
        return self._transformer.known_share(sentence.text)

    def save(self, folder: Path) -> None:
        save_file(self._network.head.state_dict(), folder / HEAD, metadata={"format": str(self._format)})

    def load_head(self, folder: Path) -> None:
        self._network.head.load_state_dict(load_file(folder / HEAD))


def saved_format(folder: Path) -> int:
    """The format of the model in `folder`. One from a later release is refused."""
    with safe_open(folder / HEAD, "pt") as head:
        return check_format(int(head.metadata()["format"]), FORMAT)
