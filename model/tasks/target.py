"""What a task asks a model to predict."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True)
class Target:
    """What a task's labels are.

    Args:
        kind: With `graded`, a label is a score. With `binary`, it is 0 or 1. With `classes`, it is the number of a
            class. With `ranking`, it is 1 for a right answer of the pair's group, and 0 for a wrong one.
            With `retrieval`, groups are clusters, and the texts of all other clusters are wrong answers too.
        low: The lowest label.
        high: The highest label.
        classes: The names of the classes, in the order of their numbers. Other kinds have none.
    """

    kind: Literal["binary", "graded", "classes", "ranking", "retrieval"]
    low: float = 0.0
    high: float = 1.0
    classes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(self.classes))  # JSON gives a list
        if not self.low < self.high:
            raise ValueError(f"a score range must rise, and {self.low:g} to {self.high:g} does not")
        expected = self.high + 1 if self.kind == "classes" else 0
        if not len(self.classes) == len(set(self.classes)) == expected:
            raise ValueError(f"expected {expected:g} different names of classes, not {list(self.classes)}")

    @classmethod
    def of_classes(cls, names: Iterable[str]) -> Self:
        """The target of a choice among classes.

        Args:
            names: The names of the classes, in the order of their numbers.
        """
        classes = tuple(names)
        return cls("classes", 0.0, len(classes) - 1.0, classes)

    @property
    def binary(self) -> bool:
        """Whether the labels are yes and no."""
        return self.kind == "binary"
