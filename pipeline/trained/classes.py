"""A model's probabilities of its classes, as users get them: by name."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.reading.spelling import class_key

if TYPE_CHECKING:
    import pandas as pd

LABEL = "label"


def probability_columns(classes: Sequence[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def likeliest(classes: Sequence[str], probabilities: NDArray[np.float64]) -> list[str]:
    return [classes[number] for number in probabilities.argmax(axis=1)]


def predictions_frame(classes: Sequence[str], probabilities: NDArray[np.float64]) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(probabilities, columns=probability_columns(classes))
    frame.insert(0, LABEL, pd.Series(likeliest(classes, probabilities), dtype=str))
    return frame


def class_numbers(classes: Sequence[str], labels: Iterable[object]) -> NDArray[np.float64]:
    """The place of each label among the classes, whatever its case and spacing."""
    numbers = {class_key(name): number for number, name in enumerate(classes)}
    found = []
    for index, label in enumerate(labels):
        if (key := class_key(str(label))) not in numbers:
            raise UserError(
                f"The label at index {index} is '{label!s:.80}', and the training data had no such class. "
                f"The model's classes are {', '.join(classes)}."
            )
        found.append(numbers[key])
    return np.array(found, np.float64)
