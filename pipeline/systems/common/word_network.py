"""A network over embedding tables as a `Model`: fit it, score with it, save it and load it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol, Self, runtime_checkable

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file

from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import Batch, Batcher, Indices
from mpsim.model.training.loop import cpu_settings, seeded
from mpsim.model.training.network import Network
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.coverage import known_share

from ..interface import Runtime, Training
from .encoding import Vocabulary, distinct_sentences, encode
from .network_model import NetworkModel
from .network_system import NetworkSystem

WEIGHTS, DESCRIPTION = "weights.safetensors", "network.json"


class _Stored(Versioned):
    """What is saved beside a network's weights: its input's size, and the keys of the vectors that it trained."""

    dim: int
    trained_keys: list[list[str]]


@runtime_checkable
class _Siamese(Protocol):
    """A network that reads sentences apart from comparing them."""

    def feature_rows(self, batch: Batch) -> torch.Tensor: ...

    def compare_rows(self, rows: torch.Tensor, pairs: Indices) -> torch.Tensor: ...


class WordNetworkModel(NetworkModel):
    """A `NetworkSystem`'s network, with the embedding tables that it reads."""

    def __init__(self, system: NetworkSystem, dim: int, target: Target, runtime: Runtime, seed: int = 0) -> None:
        self._inputs, self._dim, self._device = system.inputs(), dim, torch.device(runtime.device)
        with seeded(self._device, seed):
            network = system.network(dim, target, self._device)
        if not isinstance(network, Network):
            raise UserError(
                f"The system's `network` must return a subclass of mpsim.nn.Network, not {type(network).__name__}."
            )
        super().__init__(network.to(self._device), target, runtime)
        # With updated embeddings: for each vocabulary, the rows of the training keys, and their vectors.
        self._trained: list[tuple[dict[str, int], torch.Tensor]] = []

    @classmethod
    def fit(cls, system: NetworkSystem, training: Training, runtime: Runtime) -> Self:
        encoded, vocabularies = encode(training.train, training.tables, inputs := system.inputs(), runtime)
        model = cls(system, _dim_of(vocabularies), training.target, runtime, training.seed)
        model._network.register_forward_hook(partial(_check_outputs, model._network.loss(training.target).outputs))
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

    def sentence_vectors(
        self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool = False
    ) -> NDArray[np.float32]:
        """The network's own `sentence_vectors` or, if it has none, the mean of the vectors that it reads."""
        read = getattr(self._network, "sentence_vectors", _mean_vectors)
        with self._scoring, cpu_settings(self._runtime.threads), torch.no_grad():
            return self._read_each(read, sentences, tables).cpu().numpy()

    def predict_shared(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        """As `predict` but for rounding, for many pairs of few sentences: it holds the features of all of those."""
        network, step = self._network, self._network.scoring_pairs
        if not isinstance(network, _Siamese):
            return self.predict(pairs, tables)
        sentences, numbered = distinct_sentences(pairs)
        with self._scoring, cpu_settings(self._runtime.threads), torch.no_grad():
            rows = self._read_each(network.feature_rows, sentences, tables)
            outputs = [network.compare_rows(rows, numbered[at : at + step]) for at in range(0, len(pairs), step)]
            return self._network.loss(self._target).predict(torch.cat(outputs)).cpu().numpy()

    def save(self, folder: Path) -> None:
        tables = {f"table{number}": vectors for number, (_, vectors) in enumerate(self._trained)}
        # Copies, since safetensors refuses tied weights and transposed ones.
        weights = {name: value.contiguous().clone() for name, value in self._network.state_dict().items()}
        save_file(weights | tables, folder / WEIGHTS)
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

    def _read_each(
        self, read: Callable[[Batch], torch.Tensor], sentences: Sequence[Sentence], tables: Tables
    ) -> torch.Tensor:
        """A row for each of one or more sentences, from a function that gives one for each sentence of a batch."""
        self._network.eval()
        batches, rows = self._batches(Pairs(sentences, sentences), tables), torch.empty(0)
        for chosen in batches.by_length(self._network.scoring_pairs):
            found = read(batch := batches.batch(chosen))
            rows = rows if len(rows) else found.new_empty(len(sentences), found.shape[1])
            rows[batches.upload(chosen)] = found[batch.first]
        return rows

    def _upload(self, vocabulary: Vocabulary) -> torch.Tensor:
        return torch.from_numpy(vocabulary.vectors).to(self._device)


def _check_outputs(width: int, network: torch.nn.Module, inputs: tuple[Batch], outputs: object) -> None:
    """A hook on `forward`. The loss would broadcast outputs of another shape in silence."""
    shape = (len(inputs[0].encoded), width)
    if not isinstance(outputs, torch.Tensor) or outputs.shape != shape:
        given = f"the shape {tuple(outputs.shape)}" if isinstance(outputs, torch.Tensor) else type(outputs).__name__
        raise UserError(
            f"The network's `forward` must give a tensor of the shape {shape}, and it gave {given}. "
            f"Give each pair of the batch a row of `self.loss(target).outputs` values, which is {width} here."
        )


def _mean_vectors(batch: Batch) -> torch.Tensor:
    return batch.words().sum(1) / batch.lengths[:, None]


def _dim_of(vocabularies: Sequence[Vocabulary]) -> int:
    return sum(int(vocabulary.vectors.shape[1]) for vocabulary in vocabularies)
