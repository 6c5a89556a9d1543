"""A cross-encoder as a `Model`: fit it, score with it, save it and load it."""

from pathlib import Path
from typing import Self

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from mpsim.model.files import check_format
from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.cross_encoder import CrossEncoder, JoinedPairs
from mpsim.model.transformer.fine_tuning import FineTuning
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.transformer.model import Transformer

from ..interface import Runtime, Training
from .network_model import NetworkModel

FORMAT = 1
HEAD, TRANSFORMER = "head.safetensors", "transformer"


class FineTunedModel(NetworkModel):
    """A pretrained transformer that is trained as a cross-encoder."""

    _network: CrossEncoder

    def __init__(self, transformer: Transformer, tuning: FineTuning, target: Target, runtime: Runtime) -> None:
        network = CrossEncoder(transformer.reader, transformer.dim, tuning, target)
        super().__init__(network.to(runtime.device), target, runtime)
        self._transformer = transformer

    def fit(self, recipe: Recipe, training: Training) -> None:
        self._train(self._batches(training.train, training.tables), recipe, training)

    def known_share(self, sentence: Sentence) -> float:
        return self._transformer.known_share(sentence.text)

    def save(self, folder: Path) -> None:
        self._transformer.save(folder / TRANSFORMER)
        save_file(self._network.head.state_dict(), folder / HEAD, metadata={"format": str(FORMAT)})

    @classmethod
    def load(cls, folder: Path, tuning: FineTuning, target: Target, runtime: Runtime) -> Self:
        with safe_open(folder / HEAD, "pt") as head:
            check_format(int(head.metadata()["format"]), FORMAT)
        model = cls(Transformer(folder / TRANSFORMER), tuning, target, runtime)
        model._network.head.load_state_dict(load_file(folder / HEAD))
        return model

    def _batches(self, pairs: Pairs[Sentence], tables: Tables) -> JoinedPairs:
        texts = [(a.text, b.text) for a, b in zip(pairs.a, pairs.b, strict=True)]
        return JoinedPairs(texts, self._transformer.tokens, torch.device(self._runtime.device))
