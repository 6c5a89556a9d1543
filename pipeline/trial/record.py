"""What is stored of a trial. One format serves MLflow, the exports and the records that wait on disk."""

import re

from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.corpora.catalogue import CORPORA
from mpsim.pipeline.upgrade import Upgradable
from mpsim.pipeline.upgrade.records import RECORD_STEPS

from .result import TrialResult
from .trial import Trial

_SAMPLE_TITLES = tuple(corpus.sample_title for corpus in CORPORA.values() if corpus.sample_title)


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
    kernels: str | None = None

    @property
    def machine(self) -> str:
        """The device without its number, so that it is the same wherever times can be compared."""
        return re.sub(r"^cuda:\d+", "cuda", self.device)


class Record(Upgradable):
    """All that is kept of a trial: what was run, what came of it, and where."""

    steps = RECORD_STEPS

    trial: Trial
    result: TrialResult
    provenance: Provenance

    @property
    def used_the_sample(self) -> bool:
        """Whether the trial ran on the bundled sample. Its corpus is recorded as a title, which remarks may follow."""
        return self.provenance.sources.get("corpus", "").startswith(_SAMPLE_TITLES)
