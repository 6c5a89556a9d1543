"""A trial's result: its outcome, its scores, and what its model costs to train, to use and to keep."""

import tempfile
import time
from pathlib import Path
from typing import Literal

from mpsim.model.tasks.calibration import Calibration
from mpsim.pipeline.core.errors import explaining_memory
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.systems.interface import Model, Runtime


class Cost(Strict):
    """The time and the space that a trial's model takes.

    `train_seconds` includes the scoring of dev pairs after each epoch. `model_bytes` leaves out the input tables.
    """

    train_seconds: float
    scored_pairs_per_second: float
    model_bytes: int


Outcome = Literal["finished", "pruned", "diverged", "out_of_memory"]


class TrialResult(Strict):
    """How a trial ended, with its learning curve, metrics and predictions.

    `metrics` and `predictions` are by split: `dev` (the dev pairs or the held-out fold) and `test`.
    Where the test pairs come in tracks, `metrics` has `test-NAME` for each, and `test` is their mean.
    A prediction among classes is a row of their probabilities.
    """

    outcome: Outcome
    curve: list[dict[str, float]] = []
    metrics: dict[str, dict[str, float]] = {}
    predictions: dict[str, list[float] | list[list[float]]] = {}
    calibration: Calibration | None = None
    seconds: float = 0.0
    cost: Cost | None = None
    problem: str | None = None

    @property
    def outcome_in_words(self) -> str:
        return self.outcome.replace("_", " ")

    def value(self, objective: str) -> float | None:
        """A cost, by its name in `Cost`, or a metric on the held-out pairs. None if it was not measured."""
        if objective in Cost.model_fields:
            return None if self.cost is None else float(getattr(self.cost, objective))
        return self.metrics.get("dev", {}).get(objective)


class Meter:
    """Measures a `Cost`. On a CPU it counts this process's time on all its cores, which other work hardly changes."""

    def __init__(self, runtime: Runtime) -> None:
        self._clock = time.process_time if runtime.device == "cpu" else time.perf_counter
        self._started = self._trained = self._scored = self._clock()

    def trained(self) -> None:
        self._trained = self._clock()

    def scored(self) -> None:
        self._scored = self._clock()

    def cost(self, pairs: int, model: Model) -> Cost:
        """The cost of a model that has been trained, and has then scored so many pairs."""
        pace = pairs / max(self._scored - self._trained, 1e-9)
        with tempfile.TemporaryDirectory() as folder, explaining_memory("Saving the model"):
            model.save(Path(folder))
            size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
        return Cost(train_seconds=self._trained - self._started, scored_pairs_per_second=pace, model_bytes=size)
