"""What a network's outputs mean, and how they are judged (section 6.2 of the paper)."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from .target import Target

MOST_INTEGER_SCORES = 11
EVEN_CLASSES = 6


class Loss(Protocol):
    """A training loss, with the number of `outputs` that it needs and how they become predictions."""

    outputs: int

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """[pairs, outputs] and [pairs] -> [pairs]"""

    def predict(self, outputs: Tensor) -> Tensor:
        """[pairs, outputs] -> [pairs] or, for classes, [pairs, classes]"""


class Hinge:
    """The hinge loss of equation 5, for labels 0 and 1. A prediction is the margin by which class 1 leads."""

    outputs = 2

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return functional.relu(1 - (2 * labels - 1) * self.predict(outputs))

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs[:, 1] - outputs[:, 0]


class SparseKL:
    """The KL loss of equation 6, on the sparse targets of Tai et al. (2015). A prediction is the expected score.

    The classes are the integer scores where a range has 3 to 11 of them, and else six even steps.
    """

    def __init__(self, low: float, high: float) -> None:
        integral = low % 1 == 0 and high % 1 == 0 and 3 <= high - low + 1 <= MOST_INTEGER_SCORES
        self.outputs = int(high - low) + 1 if integral else EVEN_CLASSES
        self._low = low
        self._step = (high - low) / (self.outputs - 1)

    def distribution(self, labels: Tensor) -> Tensor:
        """Each score is shared between its two nearest classes, and is their expectation."""
        position = ((labels - self._low) / self._step).clamp(0, self.outputs - 1)
        classes = torch.arange(self.outputs, device=labels.device)
        return functional.relu(1 - (position[:, None] - classes).abs())

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        wanted = self.distribution(labels)
        return functional.kl_div(outputs.log_softmax(1), wanted, reduction="none").sum(1)

    def predict(self, outputs: Tensor) -> Tensor:
        classes = torch.arange(self.outputs, device=outputs.device)
        position = (outputs.softmax(1) * classes).sum(1).clamp(max=self.outputs - 1)
        return self._low + self._step * position


class Logistic:
    """Cross-entropy of one logit against the label's place in its range.

    A prediction is the logit itself or, for a graded task, its sigmoid on that range.
    """

    outputs = 1

    def __init__(self, target: Target) -> None:
        self._low, self._span, self._graded = target.low, target.high - target.low, target.kind == "graded"

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        wanted = (labels - self._low) / self._span
        return functional.binary_cross_entropy_with_logits(outputs[:, 0], wanted, reduction="none")

    def predict(self, outputs: Tensor) -> Tensor:
        logits = outputs[:, 0]
        return self._low + self._span * logits.sigmoid() if self._graded else logits


class CrossEntropy:
    """The loss of a choice among classes. A prediction is the row of their logits."""

    def __init__(self, classes: int) -> None:
        self.outputs = classes

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, labels.long(), reduction="none")

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs


def loss_for(target: Target, graded: Callable[[float, float], Loss] = SparseKL) -> Loss:
    """The usual loss of each kind of task. `graded` makes the one for scores, from the two ends of their range."""
    match target.kind:
        case "graded":
            return graded(target.low, target.high)
        case "binary":
            return Hinge()
        case "classes":
            return CrossEntropy(len(target.classes))
        case "ranking" | "retrieval":
            return Logistic(target)
