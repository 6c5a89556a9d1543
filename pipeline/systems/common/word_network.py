"""A network over embedding tables as a `Model`: fit it, score with it, save it and load it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file

from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import Batcher
from mpsim.model.training.loop import seeded
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.coverage import known_share

from ..interface import Runtime, Training
from .encoding import Vocabulary, encode
from .network_model import NetworkModel
from .network_system import NetworkSystem

WEIGHTS, DESCRIPTION = "weights.safetensors", "network.json"


class _Stored(Versioned):
    """What is saved beside a network's weights: its input's size, and the keys of the vectors that it trained."""

    dim: int
    trained_keys: list[list[str]]


class WordNetworkModel(NetworkModel):
    """A `NetworkSystem`'s network, with the embedding tables that it reads."""

    def __init__(self, system: NetworkSystem, dim: int, target: Target, runtime: Runtime, seed: int = 0) -> None:
        self._inputs, self._dim, self._device = system.inputs(), dim, torch.device(runtime.device)
        with seeded(self._device, seed):
            super().__init__(system.network(dim, target, self._device).to(self._device), target, runtime)
        # With updated embeddings: for each vocabulary, the rows of the training keys, and their vectors.
        self._trained: list[tuple[dict[str, int], torch.Tensor]] = []

    @classmethod
    def fit(cls, system: NetworkSystem, training: Training, runtime: Runtime) -> Self:
        encoded, vocabularies = encode(training.train, training.tables, inputs := system.inputs(), runtime)
        model = cls(system, _dim_of(vocabularies), training.target, runtime, training.seed)
        tables = [model._upload(each).requires_grad_(inputs.updated) for each in vocabularies]
        if inputs.updated:
            model._trained = [(each.rows, table.detach()) for each, table in zip(vocabularies, tables, strict=True)]
        model._train(Batcher(encoded, tables, model._network.shortest), system.settings.train, training)
        return model

    def known_share(self, sentence: Sentence) -> float | None:
        """By the vectors that it trained, which its tables may lack."""
        if not self._trained:
            return None
        rows, _ = self._trained[0]
        return known_share(sentence.words, lambda word: word in rows or word.lower() in rows)

    def save(self, folder: Path) -> None:
        tables = {f"table{number}": vectors for number, (_, vectors) in enumerate(self._trained)}
        save_file(self._network.state_dict() | tables, folder / WEIGHTS)
        keys = [list(rows) for rows, _ in self._trained]
        write_stored(_Stored(dim=self._dim, trained_keys=keys), folder / DESCRIPTION)

    @classmethod
    def load(cls, system: NetworkSystem, folder: Path, target: Target, runtime: Runtime) -> Self:
        description, weights = read_stored(_Stored, folder / DESCRIPTION, ""), load_file(folder / WEIGHTS)
        model = cls(system, description.dim, target, runtime)
        for number, keys in enumerate(description.trained_keys):
            vectors = weights.pop(f"table{number}").to(model._device)
            if len(vectors) != len(keys) + 1:
                raise ValueError(f"{DESCRIPTION} and {WEIGHTS} disagree on the number of trained words")
            model._trained.append(({key: row for row, key in enumerate(keys, 1)}, vectors))
        model._network.load_state_dict(weights)
        return model

    def _batches(self, pairs: Pairs[Sentence], tables: Tables) -> Batcher:
        encoded, vocabularies = encode(pairs, tables, self._inputs, self._runtime)
        if (dim := _dim_of(vocabularies)) != self._dim:
            raise UserError(f"The model needs vectors of {self._dim} dimensions, and these have {dim}. Use its own.")
        vectors = [self._upload(vocabulary) for vocabulary in vocabularies]
        for (trained_rows, trained), vocabulary, table in zip(self._trained, vocabularies, vectors, strict=False):
            known = [key for key in vocabulary.rows if key in trained_rows]
            table[[vocabulary.rows[key] for key in known]] = trained[[trained_rows[key] for key in known]]
        return Batcher(encoded, vectors, self._network.shortest)

    def _upload(self, vocabulary: Vocabulary) -> torch.Tensor:
        return torch.from_numpy(vocabulary.vectors).to(self._device)


def _dim_of(vocabularies: Sequence[Vocabulary]) -> int:
    return sum(int(vocabulary.vectors.shape[1]) for vocabulary in vocabularies)
