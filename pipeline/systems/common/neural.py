"""A network over embedding tables as a `Model`: fit it, score with it, save it and load it."""

import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import Batcher
from mpsim.model.training.loop import Trainer, predict, seeded, train
from mpsim.model.training.network import Network
from mpsim.model.training.recipe import Recipe
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

from ..interface import Runtime, Training
from .encoding import Vocabulary, encode
from .inputs import Inputs

FORMAT = 1
WEIGHTS, DESCRIPTION = "weights.safetensors", "network.json"


@dataclass(frozen=True)
class Blueprint:
    """What a system says about its network."""

    build: Callable[[int, Target, torch.device], Network]  # the number is Dim
    inputs: Inputs


class NeuralModel:
    def __init__(self, blueprint: Blueprint, dim: int, target: Target, runtime: Runtime, seed: int = 0) -> None:
        self._blueprint, self._dim, self._target, self._runtime = blueprint, dim, target, runtime
        self._device = torch.device(runtime.device)
        with seeded(self._device, seed):
            self._network = blueprint.build(dim, target, self._device)
        # With updated embeddings: for each vocabulary, the rows of the training keys, and their vectors.
        self._trained: list[tuple[dict[str, int], torch.Tensor]] = []
        self._scoring = threading.Lock()  # the kernels reuse their buffers, and servers call from threads

    @classmethod
    def fit(cls, blueprint: Blueprint, recipe: Recipe, training: Training, runtime: Runtime) -> "NeuralModel":
        if recipe.keep == "best" and not training.dev:
            raise UserError("train.keep: 'best' needs dev pairs to choose an epoch by. Add some, or set it to 'last'.")
        encoded, vocabularies = encode(training.train, training.tables, blueprint.inputs, runtime)
        model = cls(blueprint, _dim_of(vocabularies), training.target, runtime, training.seed)
        tables = [model._upload(each).requires_grad_(blueprint.inputs.updated) for each in vocabularies]
        if blueprint.inputs.updated:
            model._trained = [(each.rows, table.detach()) for each, table in zip(vocabularies, tables, strict=True)]

        def dev_metrics() -> dict[str, float]:
            assert training.dev is not None
            return kind_of(training.target).evaluate(model.predict(training.dev, training.tables), training.dev.gold)

        pairs = Batcher(encoded, tables, model._network.shortest)
        trainer = Trainer(model._network, pairs, training.train.gold, training.target, recipe)
        judge = dev_metrics if training.dev else None
        train(trainer, training.seed, runtime.threads, judge, runtime.checkpoint, runtime.on_progress, runtime.on_epoch)
        return model

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        encoded, vocabularies = encode(pairs, tables, self._blueprint.inputs, self._runtime)
        if (dim := _dim_of(vocabularies)) != self._dim:
            raise UserError(f"The model needs vectors of {self._dim} dimensions, and these have {dim}. Use its own.")
        vectors = [self._upload(vocabulary) for vocabulary in vocabularies]
        for (trained_rows, trained), vocabulary, table in zip(self._trained, vocabularies, vectors, strict=False):
            known = [key for key in vocabulary.rows if key in trained_rows]
            table[[vocabulary.rows[key] for key in known]] = trained[[trained_rows[key] for key in known]]
        batches = Batcher(encoded, vectors, self._network.shortest)
        with self._scoring:
            return predict(self._network, batches, self._target, self._runtime.threads)

    def save(self, folder: Path) -> None:
        tables = {f"table{number}": vectors for number, (_, vectors) in enumerate(self._trained)}
        save_file(self._network.state_dict() | tables, folder / WEIGHTS)
        description = {"format": FORMAT, "dim": self._dim, "trained_keys": [list(rows) for rows, _ in self._trained]}
        (folder / DESCRIPTION).write_text(json.dumps(description), encoding="utf-8")

    @classmethod
    def load(cls, blueprint: Blueprint, folder: Path, target: Target, runtime: Runtime) -> "NeuralModel":
        try:
            description = json.loads((folder / DESCRIPTION).read_bytes())
            if description["format"] > FORMAT:
                raise ValueError(f"{DESCRIPTION} has format {description['format']}, which needs a newer mpsim")
            weights = load_file(folder / WEIGHTS)
            model = cls(blueprint, description["dim"], target, runtime)
            for number, keys in enumerate(description["trained_keys"]):
                vectors = weights.pop(f"table{number}").to(model._device)
                if len(vectors) != len(keys) + 1:
                    raise ValueError(f"{DESCRIPTION} and {WEIGHTS} disagree on the number of trained words")
                model._trained.append(({key: row for row, key in enumerate(keys, 1)}, vectors))
            model._network.load_state_dict(weights)
        except (KeyError, TypeError, RuntimeError, SafetensorError) as error:
            cause = " ".join(str(error).split())[:200]
            raise ValueError(f"{WEIGHTS} or {DESCRIPTION} is damaged or doesn't fit the settings: {cause}") from None
        return model

    def _upload(self, vocabulary: Vocabulary) -> torch.Tensor:
        return torch.from_numpy(vocabulary.vectors).to(self._device)


def _dim_of(vocabularies: Sequence[Vocabulary]) -> int:
    return sum(int(vocabulary.vectors.shape[1]) for vocabulary in vocabularies)
