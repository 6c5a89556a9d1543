"""The interface of a system: all that sweeps, reports and saved models know of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables


@dataclass(frozen=True)
class Needs:
    """What a system reads besides the words of a sentence. Only that is prepared for it, and enters a trial's id.

    A trial's tables hold just the words of its task, unless the system asks for `whole_tables`.
    """

    tables: tuple[str, ...] = ()
    parse: bool = False
    whole_tables: bool = False


@dataclass(frozen=True)
class Training:
    """What a system learns from. It holds neither the test pairs nor the fold that scores a trial."""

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
    # `fit` may pass its model of that epoch too. The runner then measures the `dev_<metric>` itself.
    on_epoch: Callable[..., None] = lambda point, model=None: None
    # For mpsim's training loop, whose checkpoints hold the curve: the metrics of `predict(pairs)` on the trial's fold.
    measure_fold: Callable[..., dict[str, float]] | None = None


class Model(Protocol):
    """A trained model: it predicts a number for each pair, and saves itself."""

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        """An output for each pair, by the target's kind.

        Graded: a score in its range. Binary: a margin that is positive for a yes. Classes: a row of logits.
        Ranking: any number that is higher for a better answer.
        """

    def save(self, folder: Path) -> None:
        """Write safetensors and JSON files into an empty folder."""


class System(ABC):
    """A kind of model, with one choice of its settings. Its module imports quickly: torch waits until `fit`."""

    # Of its behaviour. It is part of each trial's id, and a built-in system takes a new one when its results change.
    version: ClassVar[str] = "2"
    # The block in which its code runs. For a user's file, the registry sets it to `UserFile.in_use`.
    _own_modules: ClassVar[Callable[[], AbstractContextManager[None]]] = nullcontext

    class Settings(Strict):
        """A system's settings: a field, with a default, for each section of params.yaml that it reads."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def needs(self) -> Needs:
        """What training reads."""
        return Needs()

    def scoring_needs(self) -> Needs:
        """What a saved model reads, which may be less."""
        return self.needs()

    def unused_settings(self) -> dict[str, str]:
        """Those of its settings that have no effect here, by dotted key, each with a reason that follows its name."""
        return {}

    def selects_on_dev(self) -> bool:
        """Whether `fit` chooses something by the dev pairs, as early stopping does. A task must then have some."""
        return False

    def corrections(self, target: Target, sentences: Sequence[Sentence]) -> list[str]:
        """Of the changes that alter only some tasks' results, the names of those that alter this one's, for its ids."""
        return []

    def kernels(self, device: str) -> str | None:
        """For the record: which of its implementations runs on this device, if it has several."""
        return None

    def estimated_bytes(self, training: Training) -> int:
        """Roughly the size of the weights, to plan disk and memory before anything runs."""
        return 0

    def estimated_memory(self, training: Training) -> int:
        """Roughly the bytes that training takes, to refuse what can't fit before any are taken."""
        return self.estimated_bytes(training)

    def uses_gpu(self) -> bool:
        """Whether a GPU is of use to it. If not, a sweep gives its trials none."""
        return True

    def estimated_gpu_memory(self, training: Training) -> int | None:
        """Roughly the bytes of its tensors on a GPU, by which trials share a card. With None, each gets a whole one."""
        return None

    @abstractmethod
    def fit(self, training: Training, runtime: Runtime) -> Model:
        """Train a model. Raises FloatingPointError if the training diverges."""

    @abstractmethod
    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        """Read what `Model.save` wrote. Raises ValueError if the files don't fit the settings."""
