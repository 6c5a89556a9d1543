"""The usual baseline: the cosine between two sentences' mean vectors, of their words or of an encoder's tokens."""

from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

from .common.inputs import Inputs
from .common.measure import MeasureModel, MeasureSystem, word_vectors
from .interface import Model, Needs, Runtime, Training


class Cosine(Strict):
    """The `cosine` section of params.yaml."""

    inputs: tuple[str, ...] = Field(default=("glove",), min_length=1)
    scale: Literal["line", "curve"] | None = None  # without one, a study takes the line and `mpsim train` the curve


class CosineSystem(MeasureSystem):
    """The system `cosine`: the cosine between two sentences' mean vectors."""

    version = "91cdcd930502b62e"

    class Settings(Strict):
        cosine: Cosine = Cosine()

    settings: Settings

    def needs(self) -> Needs:
        return Needs(self.settings.cosine.inputs)

    def fit(self, training: Training, runtime: Runtime) -> Model:
        measure = partial(self.similarities, runtime=runtime)
        return MeasureModel.fit(measure, training, runtime, curved=self.settings.cosine.scale == "curve")

    def similarities(self, pairs: Pairs[Sentence], tables: Tables, runtime: Runtime) -> list[float]:
        inputs, sentences = self.settings.cosine.inputs, pairs.sentences
        if encoder := Inputs(inputs).encoder(tables):
            tokens = encoder.token_vectors([sentence.text for sentence in sentences], runtime.device, runtime.threads)
        else:
            tokens = [word_vectors(sentence.words, tables, inputs) for sentence in sentences]
        # A sum points the same way as the mean, and an empty sentence has one too.
        sums = [vectors.sum(axis=0, dtype=np.float64) for vectors in tokens]
        return list(map(_cosine, sums[: len(pairs)], sums[len(pairs) :]))


def _cosine(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return float(a @ b / lengths) if lengths else 0.0
