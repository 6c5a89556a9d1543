"""How a network is trained."""

from dataclasses import dataclass
from typing import Any, Literal

from ..limits import LARGEST_FACTOR, LARGEST_FLOAT, MOST_COUNTED, MOST_EPOCHS, check_range

# Section 6.3 of the paper, with one pair a step as in the authors' code.
PAPER: dict[str, Any] = {
    "optimizer": "sgd",
    "learning_rate": 0.01,
    "batch_size": 1,
    "l2": 1e-4,
    "warmup": 0.0,
    "schedule": "constant",
    "swap": False,
    "hidden_rate": 1.0,
    "embedding_rate": 1.0,
}


@dataclass(frozen=True)
class Recipe:
    """The settings of a network's training: the `train` section of params.yaml."""

    recipe: Literal["fast", "paper"] = "fast"  # with "paper", callers lay PAPER over the rest
    epochs: int = 6
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: float = 1e-3
    batch_size: int = 64
    l2: float = 1e-4
    warmup: float = 0.05  # the share of all steps over which the rate rises
    schedule: Literal["linear", "constant"] = "linear"
    swap: bool = True  # exchange the two sentences of a pair at random, unless their order matters to the task
    hidden_rate: float = 0.5  # a factor on the rate of the large hidden layer
    embedding_rate: float = 1.0  # the same for embeddings, where they are updated
    keep: Literal["last", "best", "average"] = "last"  # the best epoch on dev data, or the mean of the later half
    patience: int | None = None  # with `keep: best`, stop after so many epochs that are no better
    balance_classes: bool = False  # weigh a task's classes equally in the loss
    ranking_loss: Literal["pointwise", "pairwise"] = "pointwise"  # in a task of ranking

    def __post_init__(self) -> None:
        check_range(self, "epochs", 1, MOST_EPOCHS)
        check_range(self, "patience", 1, MOST_EPOCHS)
        check_range(self, "batch_size", 1, MOST_COUNTED)
        check_range(self, "learning_rate", 0, LARGEST_FLOAT, above=True)
        check_range(self, "hidden_rate", 0, LARGEST_FACTOR, above=True)
        check_range(self, "embedding_rate", 0, LARGEST_FACTOR, above=True)
        check_range(self, "l2", 0, LARGEST_FACTOR)
        if self.patience and self.keep != "best":
            raise ValueError("patience stops training by the dev pairs, so set keep to best")
        if not 0 <= self.warmup < 1:
            raise ValueError("warmup must be at least 0 and below 1")

    def rate(self, step: int, steps: int) -> float:
        """The learning rate at `step`, counted from 0, of `steps`."""
        rising = int(self.warmup * steps)
        if step < rising:
            return self.learning_rate * (step + 1) / rising
        if self.schedule == "constant":
            return self.learning_rate
        return self.learning_rate * (steps - step) / (steps - rising)


class StopTraining(KeyboardInterrupt):
    """Raised between two steps, to end a training early and keep what it has learnt."""
