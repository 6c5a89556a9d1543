"""A trained model together with what turns its outputs into the scores that users see."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.calibration import Calibration, threshold_of
from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.out_of_memory import explaining_memory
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

    @explaining_memory("Scoring")
    def score(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.float64]:
        """A score in the target's range for each pair or, for a binary target, the probability of a yes."""
        outputs = np.asarray(self.model.predict(pairs, tables), np.float64)
        if outputs.shape != (len(pairs),):
            raise UserError(
                f"The system's `predict` must give a number a pair, and gave {outputs.shape} for {len(pairs)}."
            )
        if not np.isfinite(outputs).all():
            raise FloatingPointError("the model's scores are not finite")
        return np.round(self.calibration.probabilities(outputs) if self.calibration else outputs, _DECIMALS)

    def evaluate(self, scores: NDArray[np.float64], labels: NDArray[np.float64]) -> dict[str, float]:
        return kind_of(self.target).evaluate(scores, labels, threshold_of(self.calibration))

    def diagnose(self, scores: NDArray[np.float64], labels: NDArray[np.float64], pairs: str) -> list[str]:
        return list(kind_of(self.target).diagnose(scores, labels, threshold_of(self.calibration), pairs))
