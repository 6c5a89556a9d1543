"""The usual baseline: the cosine between two sentences' mean vectors, of their words or of an encoder's tokens."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

from .common.inputs import Inputs
from .common.measure import MeasureModel, word_vectors
from .interface import Model, Needs, Runtime, Training


class Cosine(Strict):
    inputs: tuple[str, ...] = Field(default=("glove",), min_length=1)


class Settings(Strict):
    cosine: Cosine = Cosine()


def needs(settings: Settings) -> Needs:
    return Needs(tables=settings.cosine.inputs)


def estimated_bytes(settings: Settings, training: Training) -> int:
    return 0


def fit(settings: Settings, training: Training, runtime: Runtime) -> Model:
    return MeasureModel.fit(partial(_similarities, settings.cosine.inputs, runtime), training, runtime)


def load(folder: Path, settings: Settings, target: Target, runtime: Runtime) -> Model:
    return MeasureModel.load(partial(_similarities, settings.cosine.inputs, runtime), folder, target)


def _similarities(inputs: Sequence[str], runtime: Runtime, pairs: Pairs[Sentence], tables: Tables) -> list[float]:
    sentences = pairs.sentences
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
