"""The arguments of `tune` that are not about its pairs, checked before anything is fetched or started."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from mpsim.model.tasks.metrics import MAJORITY, METRICS
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.trained.precision import check_precision
from mpsim.pipeline.workspace.params import load_params

from .learners import Learner, choose_learners

MAX_MINUTES = 60 * 24 * 30
_SETTABLE = ("embeddings.glove.", "embeddings.encoder.", "download.source")
_VECTOR_FILE, ENCODER_MODEL = "embeddings.glove.path", "embeddings.encoder.model"


@dataclass(frozen=True)
class Options:
    """The arguments that `mpsim.tune` documents, and the time at which it was `started`."""

    started: float
    minutes: float
    out: Path
    systems: tuple[str, ...]
    set: Mapping[str, Any]
    objective: str | None
    precision: float | None
    seed: int | None
    jobs: int | None
    bundle: bool
    overwrite: bool
    in_process: bool

    def __post_init__(self) -> None:
        if not (isinstance(self.minutes, Real) and 0 < self.minutes <= MAX_MINUTES) or self.minutes is True:
            raise UserError(f"--minutes must be above 0 and at most {MAX_MINUTES:,}, not {self.minutes!r}.")
        check_precision(self.precision)
        metrics = [name for name in METRICS if name != MAJORITY]
        if self.objective not in (None, *metrics):
            hint = suggestion(str(self.objective), metrics)
            raise UserError(f"--objective: there is no metric '{self.objective}'. {hint}")
        vectors = load_params(None, self.settings).embeddings.glove.own_file
        if vectors and not Path(vectors).exists():
            raise UserError(f"--set {_VECTOR_FILE}: there is no file {vectors}.")
        for key in self.settings:
            if not key.startswith(_SETTABLE):
                raise UserError(
                    f"--set {key}: `mpsim tune` chooses the systems' settings itself, and takes only those of its "
                    f"vectors: embeddings.glove.*, {ENCODER_MODEL}. To fix a setting, use `mpsim train`."
                )
        if self.seed is not None and self.seed >= 2**32:
            raise UserError(f"--seed must be below {2**32:,}, not {self.seed:,}.")
        choose_learners(self.systems, on_words=False)  # refuses one that is unknown or unfit

    @property
    def settings(self) -> dict[str, Any]:
        """`set` by dotted key. Its paths are absolute, since the tuning's workspace is not the current folder."""
        settings = flatten(merge(self.set))
        for key in (_VECTOR_FILE, ENCODER_MODEL):
            if isinstance(settings.get(key), str):
                path = Path(settings[key]).expanduser()
                if key == _VECTOR_FILE or path.exists():  # an encoder may be a name on the Hub
                    settings[key] = str(path.resolve())
        return settings

    @property
    def learners(self) -> list[Learner]:
        """Word vectors seldom win and take a large download, so they are tried only if the user asks for any."""
        on_words = any(not key.startswith("embeddings.encoder.") for key in self.settings)
        return choose_learners(self.systems, on_words=on_words)
