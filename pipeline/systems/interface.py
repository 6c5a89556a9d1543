"""What the sweep, the reports and saved models need from a system, and all that they know of it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from mpsim.model.tasks.target import Target
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables


@dataclass(frozen=True)
class Needs:
    """What a system reads besides the words of a sentence. Only that is prepared for it, and enters a trial's id."""

    tables: tuple[str, ...] = ()
    parse: bool = False


@dataclass(frozen=True)
class Training:
    """What a system learns from. It never sees test pairs here."""

    target: Target
    train: Pairs[Sentence]
    dev: Pairs[Sentence] | None
    tables: Tables
    seed: int


@dataclass(frozen=True)
class Runtime:
    """Where a system runs and who listens. None of it is part of a trial's id."""

    device: str = "cpu"
    threads: int = 1
    # The rolling checkpoint: `fit` resumes from this file if it exists, and replaces it now and then.
    checkpoint: Path | None = None
    # Told the share of the training that is done, after each step.
    on_progress: Callable[[float], None] = lambda share: None
    # Told `epoch` (from 1), `train_loss` and `dev_<metric>`. After a resume it hears the earlier epochs again.
    on_epoch: Callable[[dict[str, float]], None] = lambda point: None


class Model(Protocol):
    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        """A score in the target's range for each pair or, for a binary target, a margin that is positive for a yes."""

    def save(self, folder: Path) -> None:
        """Write safetensors and JSON files into an empty folder."""


class System(Protocol):
    """A module that imports quickly: heavy libraries wait until `fit` or `load`.

    If its saved model reads less than its training did, it also has `scoring_needs`, in the form of `needs`.
    """

    @property
    def Settings(self) -> type[BaseModel]:
        """A `Strict` class with one field for each section of params.yaml that the system reads."""

    def needs(self, settings: Any) -> Needs:
        """What these settings use."""

    def estimated_bytes(self, settings: Any, training: Training) -> int:
        """Roughly the size of the weights, to plan disk and memory before anything runs."""

    def fit(self, settings: Any, training: Training, runtime: Runtime) -> Model:
        """Train a model. Raises FloatingPointError if the training diverges."""

    def load(self, folder: Path, settings: Any, target: Target, runtime: Runtime) -> Model:
        """Read what `Model.save` wrote. Raises ValueError if the files don't fit the settings."""
