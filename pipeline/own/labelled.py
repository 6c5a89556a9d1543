"""`mpsim evaluate`, and reading a labelled file for a model that exists already."""

import json
from pathlib import Path

import numpy as np

from ...model.target import Target
from ..console import say, warn
from ..data.reading import Account, Reading, ReadOptions, check_labels, read_pairs
from ..saved.model import SavedModel
from ..sweep.summary import table
from .doubts import doubts


def evaluate_file(model: SavedModel, file: Path, options: ReadOptions, *, as_json: bool) -> str:
    reading = read_pairs(file, options)
    tell_how_read(reading.account)
    check_scale(reading, model)
    pairs = reading.pairs
    scores = model.score(zip(pairs.a, pairs.b, strict=True))
    for doubt in doubts(model.fitted, scores, pairs.gold, f"the pairs in {reading.account.name}"):
        warn(doubt)
    metrics = model.fitted.evaluate(scores, pairs.gold)
    return json.dumps(metrics) if as_json else table([[name, f"{value:.4f}"] for name, value in metrics.items()])


def tell_how_read(account: Account) -> None:
    say(account.summary)
    for note in account.notes:
        warn(note)


def check_scale(reading: Reading, model: SavedModel) -> None:
    """A binary model needs yes or no. A graded one may meet another scale, where its correlations still hold."""
    labels, target = reading.pairs.gold, model.target
    if target.binary:
        check_labels(reading, target)
    elif not _spans(target, labels.min(), labels.max()) or (np.isin(labels, (0, 1)).all() and target.high > 1):
        warn(
            f"The labels of {reading.account.name} run from {labels.min():g} to {labels.max():g}, and {model.folder} "
            f"scores from {target.low:g} to {target.high:g}. If these are two scales, mse means nothing."
        )


def _spans(target: Target, low: float, high: float) -> bool:
    return target.low <= low and high <= target.high
