"""A trial's result: its outcome, its scores, and what its model costs to train, to use and to keep."""

from typing import Literal

from pydantic import Field

from mpsim.model.tasks.calibration import Calibration
from mpsim.pipeline.core.validation import Strict


class Cost(Strict):
    """The time and the space that a trial's model takes.

    `train_seconds` includes the scoring of dev pairs after each epoch. `model_bytes` leaves out the input tables.
    """

    train_seconds: float
    scored_pairs_per_second: float
    model_bytes: int


class Drawn(Strict):
    """How many training `pairs` a trial's share had, out of the task's `total`. A fold is held out of those."""

    pairs: int
    total: int


Outcome = Literal["finished", "pruned", "diverged", "out_of_memory"]


class TrialResult(Strict):
    """How a trial ended, with its learning curve, metrics and predictions.

    `metrics` and `predictions` are by split: `dev` (the dev pairs or the held-out fold) and `test`.
    Where the test pairs come in tracks, `metrics` has `test-NAME` for each, and `test` is their mean.
    A prediction among classes is a row of their probabilities. Only a trial on a share of the pairs stores `drawn`.
    """

    outcome: Outcome
    curve: list[dict[str, float]] = []
    metrics: dict[str, dict[str, float]] = {}
    predictions: dict[str, list[float] | list[list[float]]] = {}
    calibration: Calibration | None = None
    seconds: float = 0.0
    cost: Cost | None = None
    problem: str | None = None
    drawn: Drawn | None = Field(default=None, exclude_if=lambda drawn: drawn is None)

    @property
    def outcome_in_words(self) -> str:
        return self.outcome.replace("_", " ")

    def value(self, objective: str) -> float | None:
        """A cost, by its name in `Cost`, or a metric on the held-out pairs. None if it was not measured."""
        if objective in Cost.model_fields:
            return None if self.cost is None else float(getattr(self.cost, objective))
        return self.metrics.get("dev", {}).get(objective)
