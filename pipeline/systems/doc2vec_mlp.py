"""The system `doc2vec_mlp`, after Arroyo-Fernández and Meza (2017). Its network is in model/semeval/networks.py."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mpsim.model.limits import MOST_DIMENSIONS
from mpsim.model.tasks.target import Target
from mpsim.model.training.recipe import Recipe
from mpsim.pipeline.core.validation import Count, Epochs, Strict
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Embedding, Tables
from mpsim.pipeline.embeddings.coverage import known_share
from mpsim.pipeline.embeddings.table import EmbeddingTable

from .inputs import Inputs
from .interface import Model, Needs, Runtime, Training
from .network_model import NetworkModel
from .network_system import ONE_RATE, NetworkSystem

if TYPE_CHECKING:
    import torch

    from mpsim.model.training.network import Network
    from mpsim.pipeline.embeddings.doc2vec import SentenceVectors

_TABLE = "doc2vec"


class Doc2VecSettings(Strict):
    """The `doc2vec_mlp` section of params.yaml. The defaults are our variant."""

    dim: int = Field(default=300, ge=2, le=MOST_DIMENSIONS)
    doc2vec_epochs: Epochs = 20
    hidden_layers: tuple[Count, ...] = Field(default=(80,), max_length=100)
    # Ours: the paper has none of these.
    difference_and_product: bool = True  # in place of concatenation
    expected_score: bool = True  # learn and predict scores between the classes too
    dropout: float = Field(default=0.5, ge=0, lt=1)  # on the pair vector


@dataclass(frozen=True)
class Doc2VecMLP:
    """A doc2vec model, and the MLP that was trained on its vectors.

    To the network a sentence is one token, which it looks up in a table of sentence vectors.
    """

    vectors: "SentenceVectors"
    mlp: Model
    compares_vectors = True

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        return self.mlp.predict(_as_tokens(pairs), _tables(self.vectors, pairs))

    def sentence_vectors(
        self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool = False
    ) -> NDArray[np.float32]:
        return self.vectors.embed(sentences)

    def from_vectors(self, first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.floating]:
        """What `predict` gives for pairs whose sentences have these `sentence_vectors`."""
        return cast(NetworkModel, self.mlp).from_vectors(first, second)

    def known_share(self, sentence: Sentence) -> float:
        return known_share(sentence.words, lambda word: word.lower() in self.vectors.doc2vec.wv)

    def save(self, folder: Path) -> None:
        self.vectors.save(folder)
        self.mlp.save(folder)


@dataclass(frozen=True)
class _EpochModel(Doc2VecMLP):
    """The model after one epoch. The `held_out` pairs' vectors are inferred once, and shared with later epochs."""

    held_out: dict[str, Embedding]

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        if not self.held_out:
            self.held_out.update(_tables(self.vectors, pairs))
        return self.mlp.predict(_as_tokens(pairs), self.held_out)


class Doc2VecSystem(NetworkSystem):
    """An MLP over the two sentences' doc2vec vectors."""

    version = "5eea07b22de8c38b"

    class Settings(Strict):
        doc2vec_mlp: Doc2VecSettings = Doc2VecSettings()
        train: Recipe = Recipe(epochs=10, l2=1e-3)

    settings: Settings

    def needs(self) -> Needs:
        return Needs()  # it learns the one table that its network reads

    def inputs(self) -> Inputs:
        return Inputs([_TABLE], lowercase=False)

    def network(self, dim: int, target: Target, device: "torch.device") -> "Network":
        from mpsim.model.semeval.networks import MLP

        own = self.settings.doc2vec_mlp
        return MLP(dim, target, own.hidden_layers, own.difference_and_product, own.expected_score, own.dropout)

    def unused_settings(self) -> dict[str, str]:
        return super().unused_settings() | ONE_RATE

    def estimated_bytes(self, training: Training) -> int:
        dim, layers = self.settings.doc2vec_mlp.dim, self.settings.doc2vec_mlp.hidden_layers
        words = {word.lower() for sentence in training.train.sentences for word in sentence.words}
        return 4 * ((len(words) + dim) * dim + sum(inputs * units for inputs, units in pairwise([2 * dim, *layers])))

    def _widest_layer(self, training: Training) -> int:
        return max(self.settings.doc2vec_mlp.hidden_layers, default=0)

    def uses_gpu(self) -> bool:
        return False  # nearly all of its time goes to doc2vec, which runs on the CPU

    def fit(self, training: Training, runtime: Runtime) -> Model:
        from mpsim.pipeline.embeddings.doc2vec import SentenceVectors

        own, train, dev = self.settings.doc2vec_mlp, training.train, training.dev
        vectors = SentenceVectors.learn(train.sentences, own.dim, own.doc2vec_epochs, training.seed)
        tables = _tables(vectors, train, dev) if dev else _tables(vectors, train)
        embedded = replace(training, train=_as_tokens(train), dev=dev and _as_tokens(dev), tables=tables)
        held_out: dict[str, Embedding] = {}

        def on_epoch(point: dict[str, float], mlp: Model | None = None) -> Any:
            return runtime.on_epoch(point, mlp and _EpochModel(vectors, mlp, held_out))

        return Doc2VecMLP(vectors, super().fit(embedded, replace(runtime, on_epoch=on_epoch)))

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        from mpsim.pipeline.embeddings.doc2vec import SentenceVectors

        vectors = SentenceVectors.load(folder, self.settings.doc2vec_mlp.dim)
        return Doc2VecMLP(vectors, super().load(folder, target, runtime))


def _as_tokens(pairs: Pairs[Sentence]) -> Pairs[Sentence]:
    a, b = ([Sentence(sentence.text, (sentence.text,)) for sentence in side] for side in (pairs.a, pairs.b))
    return replace(pairs, a=a, b=b)


def _tables(vectors: "SentenceVectors", *splits: Pairs[Sentence]) -> Tables:
    sentences = {sentence.text: sentence for pairs in splits for sentence in pairs.sentences}
    rows = {text: row for row, text in enumerate(sentences)}
    return {_TABLE: EmbeddingTable(rows, vectors.embed(sentences.values()), "doc2vec")}
