"""A network over word vectors as a `Model`: turn pairs into its arrays, fit it, score with it, save it and load it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file

from mpsim.model.tasks.target import Target
from mpsim.model.training.batching import PADDING, Batch, Batcher, EncodedPairs, Indices, upload
from mpsim.model.training.loop import seeded
from mpsim.model.training.network import Network
from mpsim.model.training.recipe import Recipe
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.coverage import known_share
from mpsim.pipeline.embeddings.encoder import Encoder
from mpsim.pipeline.embeddings.table import EmbeddingTable

from .inputs import Inputs
from .interface import Runtime, Training
from .network_model import NetworkModel

WEIGHTS, DESCRIPTION = "weights.safetensors", "network.json"

NetworkMaker = Callable[[int, Target, torch.device], Network]  # `NetworkSystem.network`


@dataclass(frozen=True)
class Vocabulary:
    """The words, or the tags, of some pairs. Each key's row has its vectors of all such tables, side by side."""

    rows: dict[str, int]  # they start after the row of padding
    vectors: NDArray[np.float32]


def encode(
    pairs: Pairs[Sentence], tables: Tables, inputs: Inputs, runtime: Runtime
) -> tuple[EncodedPairs, list[Vocabulary]]:
    """The pairs as rows of one vocabulary for words and, if an input is keyed by tag, one for tags."""
    sentences, numbered = _distinct_sentences(pairs)
    encoder = inputs.encoder(tables)
    if encoder:
        tokens, lengths, vocabularies = _in_context(sentences, encoder, runtime)
    else:
        tokens, lengths, vocabularies = _looked_up(sentences, tables, inputs)
    return EncodedPairs(tokens, np.cumsum([0, *lengths]), numbered), vocabularies


def _distinct_sentences(pairs: Pairs[Sentence]) -> tuple[list[Sentence], Indices]:
    """Each sentence once, and the pairs as numbers of them, [pairs, 2]."""
    numbers: dict[Sentence, int] = {}
    sides = [numbers.setdefault(side, len(numbers)) for pair in zip(pairs.a, pairs.b, strict=True) for side in pair]
    return list(numbers), np.array(sides, np.int64).reshape(-1, 2)


def _looked_up(
    sentences: list[Sentence], tables: Tables, inputs: Inputs
) -> tuple[Indices, list[int], list[Vocabulary]]:
    read = {name: cast(EmbeddingTable, tables[name]) for name in inputs.names}
    tokens, vocabularies = [], []
    for keyed_by in ("word", "tag"):
        names = [name for name, table in read.items() if table.keyed_by == keyed_by]
        if names:
            rows: dict[str, int] = {}
            keys = (key for sentence in sentences for key in _keys(sentence, keyed_by, inputs.lowercase))
            tokens.append(np.fromiter((rows.setdefault(key, len(rows) + 1) for key in keys), np.int64))
            vectors = np.hstack([read[name].lookup(list(rows)) * inputs.scales.get(name, 1) for name in names])
            vocabularies.append(Vocabulary(rows, np.insert(vectors, PADDING, 0, axis=0)))
    return np.stack(tokens), [len(sentence.words) for sentence in sentences], vocabularies


def _in_context(
    sentences: list[Sentence], encoder: Encoder, runtime: Runtime
) -> tuple[Indices, list[int], list[Vocabulary]]:
    """No two tokens share a vector, so each has a row of its own, and no row has a key."""
    found = encoder.token_vectors([sentence.text for sentence in sentences], runtime.device, runtime.threads)
    vectors = np.concatenate([np.zeros((1, encoder.dim), np.float32), *found])
    return np.arange(1, len(vectors))[None], list(map(len, found)), [Vocabulary({}, vectors)]


def _keys(sentence: Sentence, keyed_by: str, lowercase: bool) -> Sequence[str]:
    if keyed_by == "word":
        return [word.lower() for word in sentence.words] if lowercase else sentence.words
    if len(sentence.tags) != len(sentence.words):
        raise UserError("The 'pos' input needs tagged sentences, and no tagger ran. Remove it from the inputs.")
    return sentence.tags


class _Stored(Versioned):
    """What is saved beside a network's weights: its input's size, and the keys of the vectors that it trained."""

    dim: int
    trained_keys: list[list[str]]


class WordNetworkModel(NetworkModel):
    """A `NetworkSystem`'s network, with the embedding tables that it reads."""

    def __init__(
        self, make: NetworkMaker, inputs: Inputs, dim: int, target: Target, runtime: Runtime, seed: int = 0
    ) -> None:
        self._inputs, self._dim, self._device = inputs, dim, torch.device(runtime.device)
        with seeded(self._device, seed):
            network = make(dim, target, self._device)
        if not isinstance(network, Network):
            raise UserError(
                f"The system's `network` must return a subclass of mpsim.nn.Network, not {type(network).__name__}."
            )
        super().__init__(network, target, runtime)
        # With updated embeddings: for each vocabulary, the rows of the training keys, and their vectors.
        self._trained: list[tuple[dict[str, int], torch.Tensor]] = []

    @classmethod
    def fit(cls, make: NetworkMaker, inputs: Inputs, recipe: Recipe, training: Training, runtime: Runtime) -> Self:
        encoded, vocabularies = encode(training.train, training.tables, inputs, runtime)
        model = cls(make, inputs, _dim_of(vocabularies), training.target, runtime, training.seed)
        model._network.register_forward_hook(partial(_check_outputs, model._network.loss(training.target).outputs))
        tables = [model._upload(each).requires_grad_(inputs.updated) for each in vocabularies]
        if inputs.updated:
            model._trained = [(each.rows, table.detach()) for each, table in zip(vocabularies, tables, strict=True)]
        model._train(Batcher(encoded, tables, model._network.shortest), recipe, training)
        return model

    def known_share(self, sentence: Sentence) -> float | None:
        """The share of the sentence that has vectors which it trained. None if it trained none."""
        if not self._trained:
            return None
        rows, _ = self._trained[0]
        return known_share(sentence.words, lambda word: word in rows or word.lower() in rows)

    def sentence_vectors(
        self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool = False
    ) -> NDArray[np.float32]:
        """The network's own `sentence_vectors` or, if it has none, the mean of the vectors that it reads."""
        read = getattr(self._network, "sentence_vectors", _mean_vectors)
        with self._evaluating():
            return self._read_each(read, sentences, tables).cpu().numpy()

    def predict_shared(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        """As `predict` but for rounding, for many pairs of few sentences: it computes each sentence's features once."""
        network: Any = self._network
        if not hasattr(network, "compare_rows"):  # only MP-CNN's CPU kernels keep the two steps apart
            return self.predict(pairs, tables)
        sentences, numbered = _distinct_sentences(pairs)

        def outputs() -> torch.Tensor:
            rows, step = self._read_each(network.feature_rows, sentences, tables), network.scoring_pairs
            chunks = (numbered[at : at + step] for at in range(0, len(pairs), step))
            return torch.cat([network.compare_rows(rows, chunk) for chunk in chunks])

        return self._predict_with(outputs)

    def save(self, folder: Path) -> None:
        tables = {f"table{number}": vectors for number, (_, vectors) in enumerate(self._trained)}
        # Copies, since safetensors refuses tied weights and transposed ones.
        weights = {name: value.contiguous().clone() for name, value in self._network.state_dict().items()}
        save_file(weights | tables, folder / WEIGHTS)
        keys = [list(rows) for rows, _ in self._trained]
        write_stored(_Stored(dim=self._dim, trained_keys=keys), folder / DESCRIPTION)

    @classmethod
    def load(cls, make: NetworkMaker, inputs: Inputs, folder: Path, target: Target, runtime: Runtime) -> Self:
        description, weights = read_stored(_Stored, folder / DESCRIPTION, ""), load_file(folder / WEIGHTS)
        model = cls(make, inputs, description.dim, target, runtime)
        for number, keys in enumerate(description.trained_keys):
            vectors = weights.pop(f"table{number}").to(model._device)
            if len(vectors) != len(keys) + 1:
                raise ValueError(f"{DESCRIPTION} and {WEIGHTS} disagree on the number of trained words")
            model._trained.append(({key: row for row, key in enumerate(keys, 1)}, vectors))
        model._network.load_state_dict(weights)
        return model

    def _batches(self, pairs: Pairs[Sentence], tables: Tables) -> Batcher:
        encoded, vocabularies = encode(pairs, tables, self._inputs, self._runtime)
        dim = _dim_of(vocabularies)
        if dim != self._dim:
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
        batches, rows = self._batches(Pairs(sentences, sentences), tables), torch.empty(0)
        for chosen in batches.by_length(self._network.scoring_pairs):
            batch = batches.batch(chosen)
            found = read(batch)
            rows = rows if len(rows) else found.new_empty(len(sentences), found.shape[1])
            rows[upload(chosen, self._device)] = found[batch.first]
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
