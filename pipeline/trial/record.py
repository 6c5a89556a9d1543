"""What is stored of a trial. One format serves MLflow, the exports and the records that wait on disk."""

from mpsim.pipeline.core.validation import Strict, Versioned

from .result import TrialResult
from .trial import Trial


class Provenance(Strict):
    """`sources` describes the corpus (key `corpus`) and each embedding table that the trial used."""

    sources: dict[str, str]
    commit: str | None
    versions: dict[str, str]
    device: str
    threads: int | None = None


class Record(Versioned):
    trial: Trial
    result: TrialResult
    provenance: Provenance
