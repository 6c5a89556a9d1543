"""The interface of a system: all that sweeps, reports and saved models know of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from inspect import isfunction
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.validation import Strict
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Tables

from .user_errors import exit_as_error

if TYPE_CHECKING:  # importing it would make all of mpsim part of each trial's id
    from .user_file import UserFile


@dataclass(frozen=True)
class Needs:
    """What a system reads besides the words of a sentence. Only that is prepared for it, and enters a trial's id.

    Args:
        tables: The names of the embeddings that it reads, such as `glove`.
        parse: Whether sentences must have their tags and a dependency parse.
        whole_tables: Whether the tables must hold all their words, and not just those of the task.
    """

    tables: tuple[str, ...] = ()
    parse: bool = False
    whole_tables: bool = False


@dataclass(frozen=True)
class Training:
    """What a system learns from. It holds neither the test pairs nor the fold that scores a trial.

    Args:
        target: What the labels are.
        train: The training pairs.
        dev: The task's own dev pairs, if it has any.
        tables: The embeddings that `System.needs` names.
        seed: The trial's seed, for random generators of the system's own. The global ones are already seeded.
    """

    target: Target
    train: Pairs[Sentence]
    dev: Pairs[Sentence] | None
    tables: Tables
    seed: int


@dataclass(frozen=True)
class Runtime:
    """Where a system runs, and how it reports its progress. None of it is part of a trial's id.

    Args:
        device: `cpu`, or a GPU such as `cuda:0`.
        threads: How many CPU threads it may use.
        checkpoint: A file that `fit` may replace now and then, and resume from if it exists. None if there is none.
        on_progress: Call it now and then with the share of the training that is done, from 0 to 1.
        on_epoch: Call `on_epoch({"epoch": n}, model)` after each epoch, counted from 1. mpsim measures the model on
            the held-out pairs, for the learning curve and for pruning. The dict may hold more numbers, such as
            `train_loss`. After a resume, report the earlier epochs again, without a model.
    """

    device: str = "cpu"
    threads: int = 1
    checkpoint: Path | None = None
    on_progress: Callable[[float], None] = lambda share: None
    on_epoch: Callable[..., Any] = lambda point, model=None, most_pairs=None: None


class Model(Protocol):
    """A trained model: any object that predicts a number for each pair, and saves itself."""

    def predict(self, pairs: Pairs[Sentence], tables: Tables) -> NDArray[np.floating]:
        """An output for each pair, by the target's kind.

        Graded: a score in its range. Binary: a margin that is positive for a yes. Classes: a row of logits.
        Ranking: any number that is higher for a better answer.

        Args:
            pairs: The pairs to score. They have no labels.
            tables: The embeddings that `System.scoring_needs` names.
        """

    def save(self, folder: Path) -> None:
        """Write all that `System.load` needs.

        Args:
            folder: An empty folder.
        """


def is_built_in(code: type | Callable[..., Any]) -> bool:
    """Whether a class or a method is that of one of mpsim's own systems."""
    return code.__module__.startswith(f"{__package__}.")


class System(ABC):
    """A kind of model, with one choice of its settings.

    Args:
        settings: A checked instance of the class's `Settings`.
    """

    # Part of each trial's id. A built-in system takes a new version when its results change.
    version: ClassVar[str] = "2"
    _user_file: ClassVar["UserFile | None"] = None  # that defines the class; the registry sets it

    class Settings(Strict):
        """A system's settings: a field, with a default, for each section of params.yaml that it reads."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def __init_subclass__(cls, **keywords: Any) -> None:
        """Make `sys.exit` an error in each method that a user overrides, wherever mpsim calls it from."""
        super().__init_subclass__(**keywords)
        if is_built_in(cls):
            return
        ours = {name for base in cls.__mro__ if is_built_in(base) for name in vars(base)}
        for name, method in list(vars(cls).items()):
            if name in ours and isfunction(method):
                setattr(cls, name, exit_as_error()(method))

    @abstractmethod
    def fit(self, training: Training, runtime: Runtime) -> Model:
        """Train a model. Raise FloatingPointError if the training diverges.

        Args:
            training: The pairs and the embeddings to learn from.
            runtime: The device to use, and the functions to report to.
        """

    @abstractmethod
    def load(self, folder: Path, target: Target, runtime: Runtime) -> Model:
        """Read a saved model. Raise ValueError if its files don't fit the settings.

        Args:
            folder: Where `Model.save` wrote it.
            target: The labels that it was trained on.
            runtime: The device to score on.
        """

    def needs(self) -> Needs:
        """What training reads."""
        return Needs()

    def scoring_needs(self) -> Needs:
        """What a saved model reads, which may be less."""
        return self.needs()

    def selects_on_dev(self) -> bool:
        """Whether `fit` chooses something by the dev pairs, as early stopping does. A task must then have some."""
        return False

    def uses_gpu(self) -> bool:
        """Whether a GPU is of use to it. If not, a sweep gives its trials none."""
        return True

    def unused_settings(self) -> dict[str, str]:
        """The settings that have no effect here, by dotted key, each with a reason that follows the system's name."""
        return {}

    def estimated_bytes(self, training: Training) -> int:
        """Roughly the size of the weights, to plan disk and memory before anything runs.

        Args:
            training: What `fit` will get.
        """
        return 0

    def estimated_memory(self, training: Training) -> int:
        """Roughly the bytes that training takes. A trial that can't fit is refused before it starts.

        Args:
            training: What `fit` will get.
        """
        return self.estimated_bytes(training)

    def kernels(self, device: str) -> str | None:
        """The name of the implementation that runs, for the trial's record. None if the system has only one.

        Args:
            device: The trial's device.
        """
        return None

    def trains_word_vectors(self) -> bool:
        """Whether training changes the vectors that it reads. If so, it may be given text whose words they lack."""
        return False

    def chosen_settings(self, tables: Tables, target: Target) -> dict[str, Any]:
        """The values, by section, of the settings whose defaults depend on the encoder. A trial records these.

        Args:
            tables: The embeddings that `needs` names.
            target: The task's labels.
        """
        return {}

    def pooling_digest(self, tables: Tables, target: Target) -> str | None:
        """The digest of its encoder's pooling and prompts, for a trial's id. None if it reads neither.

        Args:
            tables: The embeddings that `needs` names.
            target: The task's labels, by which the prompts are chosen.
        """
        return None
