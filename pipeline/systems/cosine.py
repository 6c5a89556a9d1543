"""The system `cosine`, the usual baseline. A sentence's vector is its words' mean, or an encoder's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.encoder import Role
from mpsim.pipeline.embeddings.settings import ENCODERS

from .inputs import Inputs, roles, word_vectors
from .interface import Model, Needs, Runtime, System, Training
from .measure import MeasureModel


class Cosine(Strict):
    """The `cosine` section of params.yaml."""

    inputs: tuple[str, ...] = Field(default=("glove",), min_length=1)
    scale: Literal["line", "curve"] = "line"  # how cosines become graded scores


@dataclass(frozen=True)
class CosineMeasure:
    """The cosine of each pair's two sentence vectors, from the tables or the encoder that `inputs` names."""

    inputs: Sequence[str]
    roles: tuple[Role, Role]
    runtime: Runtime

    def __call__(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.float64]:
        first, second = self.roles
        if first == second:  # one call fills an encoder's batches better
            a, b = np.split(self.vectors(pairs.sentences, tables, first), 2)
        else:
            a, b = self.vectors(pairs.a, tables, first), self.vectors(pairs.b, tables, second)
        return _cosines(a.astype(np.float64), b.astype(np.float64))

    def vectors(self, sentences: Sequence[Sentence], tables: Tables, role: Role) -> NDArray[np.float32]:
        """[sentences, dim]"""
        encoder = Inputs(self.inputs).encoder(tables)
        if encoder:
            rows: dict[str, int] = {}
            chosen = [rows.setdefault(sentence.text, len(rows)) for sentence in sentences]
            return encoder.sentence_vectors(list(rows), role, self.runtime.device, self.runtime.threads)[chosen]
        means = np.empty((len(sentences), Inputs(self.inputs).dim(tables)), np.float32)
        for row, sentence in enumerate(sentences):
            words = word_vectors(sentence.words, tables, self.inputs)
            means[row] = words.sum(axis=0, dtype=np.float64) / max(1, len(words))
        return means


class CosineModel(MeasureModel):
    """A cosine on the target's scale. Its sentence vectors can be kept, and compared later."""

    measure: CosineMeasure

    def sentence_vectors(
        self, sentences: Sequence[Sentence], tables: Tables, *, queries: bool = False
    ) -> NDArray[np.float32]:
        """[sentences, dim]. The first sentences of pairs are `queries`."""
        return self.measure.vectors(sentences, tables, self.measure.roles[0 if queries else 1])

    def from_cosines(self, cosines: NDArray[np.float64]) -> NDArray[np.float64]:
        """What `predict` gives for pairs whose sentence vectors have these cosines."""
        return kind_of(self.target).bounded(self.line(cosines))


class CosineSystem(System):
    """The cosine between two sentences' vectors."""

    version = "91cdcd930502b62e"

    class Settings(Strict):
        cosine: Cosine = Cosine()

    settings: Settings

    def needs(self) -> Needs:
        return Needs(self.settings.cosine.inputs)

    def pooling_digest(self, tables: Tables, target: Target) -> str | None:
        encoder = Inputs(self.settings.cosine.inputs).encoder(tables)
        return encoder.pooling_digest(roles(target)) if encoder else None

    def uses_gpu(self) -> bool:
        return any(name in ENCODERS for name in self.settings.cosine.inputs)

    def fit(self, training: Training, runtime: Runtime) -> Model:
        measure = self._measure(training.target, runtime)
        return CosineModel.fit(measure, training, runtime, curved=self.settings.cosine.scale == "curve")

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        return CosineModel.load(self._measure(target, runtime), folder, target)

    def _measure(self, target: Target, runtime: Runtime) -> CosineMeasure:
        return CosineMeasure(self.settings.cosine.inputs, roles(target), runtime)


def _cosines(a: NDArray[np.float64], b: NDArray[np.float64]) -> NDArray[np.float64]:
    """The cosine of each row with its counterpart. An empty sentence's vector is zero, and so is its cosine."""
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return np.asarray(np.vecdot(a, b) / np.where(lengths == 0, 1, lengths))
