"""The base of systems that are a fixed measure of similarity. The labels only put it on the task's scale."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.calibration import ClassLines, Line
from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.embeddings.settings import ENCODERS

from .guard import checked_numbers
from .interface import Model, Runtime, System, Training

_SAMPLE = 2000  # training pairs: plenty for a line
_CHUNK = 128  # pairs that a measure gets at once, which bounds its memory
_FILE = "line.json"

Measure = Callable[[Pairs[Sentence], Tables], Iterable[float]]  # a similarity from -1 to 1 for each pair


class _Stored(Versioned):
    """What a measure's model saves: its line alone."""

    line: Line | ClassLines


@dataclass(frozen=True)
class MeasureModel:
    """A fixed measure of similarity, with the line that puts it on the target's scale."""

    measure: Measure
    line: Line | ClassLines
    target: Target

    @classmethod
    def fit(
        cls, measure: Measure, training: Training, runtime: Runtime, *, curved: bool = False, by_text: bool = False
    ) -> Self:
        """Fit the line on a sample of the training pairs.

        The measure gets them sorted by label or, with `by_text`, in an order that gives no label away.
        """
        sample = _across_the_labels(training.train)
        if by_text:
            sample = sample.take(sample.text_order())
        similarities = _in_chunks(measure, sample, training.tables, runtime.on_progress)
        kind = kind_of(training.target)
        fit_line = kind.fit_curve if curved else kind.fit_line
        return cls(measure, fit_line(similarities, sample.gold), training.target)

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.float64]:
        return kind_of(self.target).bounded(self.line(_in_chunks(self.measure, pairs, tables)))

    def save(self, folder: Path) -> None:
        write_stored(_Stored(line=self.line), folder / _FILE)

    @classmethod
    def load(cls, measure: Measure, folder: Path, target: Target) -> Self:
        return cls(measure, read_stored(_Stored, folder / _FILE, "").line, target)


class MeasureSystem(System):
    """The base of systems that learn nothing but a scale.

    A subclass gives a raw similarity for each pair. mpsim fits a line from that to the labels' scale, and saves it.

    Args:
        settings: A checked instance of the class's `Settings`.
    """

    @abstractmethod
    def similarities(self, pairs: Pairs[Sentence], tables: Tables, runtime: Runtime) -> Iterable[float]:
        """A number for each pair, higher for a closer one, and best from -1 to 1.

        Args:
            pairs: Up to 128 pairs, without labels.
            tables: The embeddings that `needs` names.
            runtime: The device to use.
        """

    def uses_gpu(self) -> bool:
        return any(name in ENCODERS for name in self.needs().tables)

    def fit(self, training: Training, runtime: Runtime) -> Model:
        return MeasureModel.fit(partial(_similarities, self, runtime), training, runtime, by_text=True)

    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        return MeasureModel.load(partial(_similarities, self, runtime), folder, target)


def _similarities(system: MeasureSystem, runtime: Runtime, pairs: Pairs[Sentence], tables: Tables) -> Iterable[float]:
    """Pass the arguments by position, since a subclass may name its parameters otherwise."""
    return system.similarities(pairs, tables, runtime)


def _across_the_labels(pairs: Pairs[Sentence]) -> Pairs[Sentence]:
    """A sample at even steps from the lowest label to the highest, so that even a rare class is in it."""
    steps = np.linspace(0, len(pairs) - 1, min(_SAMPLE, len(pairs)), dtype=int)
    return pairs.take(np.argsort(pairs.gold, kind="stable")[steps])


def _in_chunks(
    measure: Measure, pairs: Pairs[Sentence], tables: Tables, on_progress: Callable[[float], None] = lambda share: None
) -> NDArray[np.float64]:
    similarities, unlabelled = np.empty(len(pairs)), pairs.unlabelled()
    for start in range(0, len(pairs), _CHUNK):
        rows = range(len(pairs))[start : start + _CHUNK]
        similarities[rows] = checked_numbers(measure(unlabelled.take(rows), tables), "similarities", (len(rows),))
        on_progress(rows.stop / len(pairs))
    if np.isnan(similarities).any():
        raise FloatingPointError("some of the system's similarities are NaN")
    return similarities
