"""What is stored of a trial. One format serves MLflow, the exports and the records that wait on disk."""

from typing import Literal

from mpsim.model.tasks.calibration import Calibration
from mpsim.pipeline.core.validation import Strict, Versioned

from .cost import Cost
from .trial import Trial

Outcome = Literal["finished", "pruned", "diverged", "out_of_memory"]


class Result(Strict):
    """`metrics` and `predictions` are by split: `dev` (the dev pairs or the held-out fold) and `test`.

    Where the test pairs come in tracks, `metrics` has `test-NAME` for each, and `test` is their mean.
    """

    outcome: Outcome
    curve: list[dict[str, float]] = []
    metrics: dict[str, dict[str, float]] = {}
    predictions: dict[str, list[float]] = {}
    calibration: Calibration | None = None
    seconds: float = 0.0
    cost: Cost | None = None
    problem: str | None = None


class Provenance(Strict):
    """`sources` describes the corpus (key `corpus`) and each embedding table that the trial used."""

    sources: dict[str, str]
    commit: str | None
    versions: dict[str, str]
    device: str
    threads: int | None = None


class Record(Versioned):
    trial: Trial
    result: Result
    provenance: Provenance
