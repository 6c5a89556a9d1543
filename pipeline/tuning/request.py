"""What a user asks of `tune`, checked before anything is fetched or started."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mpsim.model.tasks.metrics import MAJORITY, METRICS
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.data.reading import Reading
from mpsim.pipeline.trained.train import TrainingData
from mpsim.pipeline.workspace.params import load_params

from .contenders import Contender, choose_contenders
from .folder import TuningFolder

logger = logging.getLogger(__name__)

MOST_MINUTES = 60 * 24 * 30
_SETTABLE = ("embeddings.glove.", "embeddings.encoder.", "download.source")
_PATHS = ("embeddings.glove.path", "embeddings.encoder.model")


@dataclass(frozen=True)
class Options:
    """The flags of `mpsim tune` that are not about its pairs. `vectors` are settings of params.yaml, by dotted key."""

    minutes: float
    out: Path
    systems: tuple[str, ...] = ()
    vectors: Mapping[str, Any] | None = None
    objective: str | None = None
    seed: int = 0
    jobs: int | None = None
    bundle: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        if not (math.isfinite(self.minutes) and 0 < self.minutes <= MOST_MINUTES):
            raise UserError(f"--minutes must be above 0 and at most {MOST_MINUTES:,}, not {self.minutes:g}.")
        if self.objective is not None and self.objective not in (known := [n for n in METRICS if n != MAJORITY]):
            raise UserError(f"--objective: there is no metric '{self.objective}'. {suggestion(self.objective, known)}")
        vectors = load_params(None, self.settings).embeddings.glove.own_file
        if vectors and not Path(vectors).exists():
            raise UserError(f"--set embeddings.glove.path: there is no file {vectors}.")
        for key in self.settings:
            if not key.startswith(_SETTABLE):
                raise UserError(
                    f"--set {key}: `mpsim tune` chooses the systems' settings itself, and takes only those of its "
                    "vectors: embeddings.glove.*, embeddings.encoder.model. To fix a setting, use `mpsim train`."
                )
        if self.seed >= 2**32:
            raise UserError(f"--seed must be below {2**32:,}, not {self.seed:,}.")
        if not self.contenders:
            raise UserError(
                f"--system {self.systems[0]} needs the transformers library: pip install 'mpsim[transformers]'"
            )

    def request(self, data: TrainingData, started: float) -> "Request":
        """Read the pairs, once it is clear that OUT can take a model."""
        folder = TuningFolder(self.out, overwrite=self.overwrite)
        readings = data.readings()
        for reading in readings.values():
            logger.info(reading.log.summary)
        return Request(
            self, folder, data.name("train"), readings, data.range, data.holdout, data.read.positive, started
        )

    @property
    def settings(self) -> dict[str, Any]:
        """With absolute paths, since the tuning's workspace is another folder than the current one."""
        given = flatten(merge(self.vectors or {}))
        paths = {key: Path(given[key]).expanduser() for key in _PATHS if isinstance(given.get(key), str)}
        return given | {
            key: str(path.resolve()) for key, path in paths.items() if path.exists() or key.endswith("path")
        }

    @property
    def contenders(self) -> list[Contender]:
        return [each for each in choose_contenders(self.systems) if has_extra() or not each.reads_encoder]


@dataclass(frozen=True)
class Request:
    """A tuning: its options, the pairs as they were read from the file `name`, and when it was asked for."""

    options: Options
    folder: TuningFolder
    name: str
    readings: dict[str, Reading]
    range: tuple[float, float] | None
    holdout: float | None
    positive: str | None
    started: float


def has_extra() -> bool:
    return find_spec("transformers") is not None
