"""A model's probabilities of its classes, as users get them: by name."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mpsim.pipeline.data.reading.spelling import class_key

if TYPE_CHECKING:
    import pandas as pd

LABEL = "label"


def probability_columns(classes: Sequence[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def likeliest(classes: Sequence[str], probabilities: NDArray[np.float64]) -> list[str]:
    return [classes[number] for number in probabilities.argmax(axis=1)]


def predictions_frame(classes: Sequence[str], probabilities: NDArray[np.float64], pairs: object) -> "pd.DataFrame":
    """With the index of `pairs`, if that is a frame or a series with a row for each."""
    import pandas as pd

    frame = pd.DataFrame(probabilities, columns=probability_columns(classes))
    frame.insert(0, LABEL, pd.Series(likeliest(classes, probabilities), dtype=str))
    if isinstance(pairs, pd.DataFrame | pd.Series) and len(pairs) == len(frame):
        frame.index = pairs.index
    return frame


def class_numbers(classes: Sequence[str], names: Iterable[str]) -> NDArray[np.int64]:
    """The place of each name among the classes, whatever its case and spacing."""
    numbers = {class_key(name): number for number, name in enumerate(classes)}
    return np.array([numbers[class_key(name)] for name in names], np.int64)
