"""A trained model together with what turns its outputs into the scores that users see."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpsim.model.tasks.calibration import Calibration, threshold_of
from mpsim.model.tasks.kinds import Judge, TaskKind, kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import explaining_memory
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables
from mpsim.pipeline.systems.interface import Model

_DECIMALS = 6  # metrics come from the rounded scores, so stored predictions give them back exactly


@dataclass(frozen=True)
class CalibratedModel:
    """A system's model with its target and, where the kind of task has one, its calibration."""

    model: Model
    target: Target
    calibration: Calibration | None

    @property
    def kind(self) -> TaskKind:
        return kind_of(self.target)

    @explaining_memory("Scoring")
    def score(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.float64]:
        """For each pair: a graded or ranking score, the probability of a yes, or the classes' probabilities."""
        return self.scores_of(self.model.predict(pairs, tables))

    def scores_of(self, outputs: ArrayLike) -> NDArray[np.float64]:
        """What users see of the model's outputs."""
        if not np.isfinite(outputs).all():
            raise FloatingPointError("the model's scores are not finite")
        return np.round(self.kind.scores(np.asarray(outputs, np.float64), self.calibration), _DECIMALS)

    def evaluate(self, scores: NDArray[np.float64], pairs: Pairs[Any]) -> dict[str, float]:
        return self.kind.evaluate(scores, pairs.gold, threshold_of(self.calibration), pairs.groups)

    def confusion(self, scores: NDArray[np.float64], pairs: Pairs[Any]) -> list[list[int]] | None:
        """The number of pairs by true class and then by predicted class. None unless the task is one of classes."""
        return self.kind.histogram(scores, pairs.gold).tolist() if self.target.classes else None

    def judge(self, scores: NDArray[np.float64], pairs: Pairs[Any]) -> tuple[Judge, int]:
        return self.kind.judge(scores, pairs.gold, threshold_of(self.calibration), pairs.groups)

    def diagnose(self, scores: NDArray[np.float64], pairs: Pairs[Any], called: str) -> list[str]:
        return list(self.kind.diagnose(scores, pairs.gold, threshold_of(self.calibration), pairs.groups, called))
