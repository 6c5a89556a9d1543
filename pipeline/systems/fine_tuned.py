"""A cross-encoder as a `Model`: fit it, score with it, save it and load it."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.model.training.loop import Trainer, predict, train
from mpsim.model.training.recipe import Recipe
from mpsim.model.transformer.cross_encoder import CrossEncoder, JoinedPairs
from mpsim.model.transformer.fine_tuning import FineTuning
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.transformer.hub import first_line
from mpsim.pipeline.embeddings.transformer.model import Transformer

from .interface import Runtime, Training

FORMAT = 1
HEAD, TRANSFORMER = "head.safetensors", "transformer"


class FineTunedModel:
    def __init__(self, transformer: Transformer, tuning: FineTuning, target: Target, runtime: Runtime) -> None:
        self._transformer, self._target, self._runtime = transformer, target, runtime
        self._network = CrossEncoder(transformer.reader, transformer.dim, tuning).to(runtime.device)

    def fit(self, recipe: Recipe, training: Training) -> None:
        if recipe.keep == "best" and not training.dev:
            raise UserError("train.keep: 'best' needs dev pairs to choose an epoch by. Add some, or set it to 'last'.")

        def dev_metrics() -> dict[str, float]:
            assert training.dev is not None
            return kind_of(self._target).evaluate(self.predict(training.dev, training.tables), training.dev.gold)

        trainer = Trainer(self._network, self._joined(training.train), training.train.gold, self._target, recipe)
        judge, runtime = dev_metrics if training.dev else None, self._runtime
        train(trainer, training.seed, runtime.threads, judge, runtime.checkpoint, runtime.on_progress, runtime.on_epoch)

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        return predict(self._network, self._joined(pairs), self._target, self._runtime.threads)

    def save(self, folder: Path) -> None:
        self._transformer.save(folder / TRANSFORMER)
        save_file(self._network.head.state_dict(), folder / HEAD, metadata={"format": str(FORMAT)})

    @classmethod
    def load(cls, folder: Path, tuning: FineTuning, target: Target, runtime: Runtime) -> "FineTunedModel":
        try:
            with safe_open(folder / HEAD, "pt") as head:
                version = int(head.metadata()["format"])
            if version > FORMAT:
                raise ValueError(f"{HEAD} has format {version}, which needs a newer mpsim")
            model = cls(Transformer(folder / TRANSFORMER), tuning, target, runtime)
            model._network.head.load_state_dict(load_file(folder / HEAD))
        except (KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise ValueError(f"{HEAD} is damaged or doesn't fit the transformer: {first_line(error)}") from None
        return model

    def _joined(self, pairs: Pairs[Sentence]) -> JoinedPairs:
        texts = [(a.text, b.text) for a, b in zip(pairs.a, pairs.b, strict=True)]
        return JoinedPairs(texts, self._transformer.tokens, torch.device(self._runtime.device))
