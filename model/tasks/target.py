"""What a task asks a model to predict."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Target:
    """A yes-or-no label (0 or 1), or a score from `low` to `high`."""

    kind: Literal["binary", "graded"]
    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise ValueError(f"a score range must rise, and {self.low:g} to {self.high:g} does not")

    @property
    def binary(self) -> bool:
        """For users' programs. mpsim itself asks `kind_of(target)`."""
        return self.kind == "binary"
