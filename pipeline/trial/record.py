"""What is stored of a trial. One format serves MLflow, the exports and the records that wait on disk."""

from pydantic import Field

from mpsim.pipeline.core.validation import Strict, Versioned

from .result import TrialResult
from .trial import Trial


class Provenance(Strict):
    """Where, on what and with which software a trial ran.

    `sources` describes the corpus (key `corpus`) and each embedding table that the trial used. `kernels` names the
    implementation that ran, where a system has several: MP-CNN's are `numba`, `triton` and `plain`.
    """

    sources: dict[str, str]
    commit: str | None
    versions: dict[str, str]
    device: str
    threads: int | None = None
    kernels: str | None = Field(default=None, exclude_if=lambda name: name is None)


class Record(Versioned):
    """All that is kept of a trial: what was run, what came of it, and where."""

    trial: Trial
    result: TrialResult
    provenance: Provenance
