"""`mpsim evaluate`, and reading a labelled file for a model that exists already."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...model.metrics import evaluate
from ...model.target import Target
from ..console import say, warn
from ..data.reading import Account, Reading, ReadOptions, check_labels, read_pairs
from ..display import table
from ..errors import UserError
from ..saved.model import SavedModel
from ..saved.seen import fingerprints, load_seen
from .doubts import doubts


def evaluate_file(model: SavedModel, file: Path, options: ReadOptions, *, as_json: bool) -> str:
    reading = read_for([model], file, options, need_labels=True)
    pairs = reading.pairs
    scores = model.score(zip(pairs.a, pairs.b, strict=True))
    for doubt in doubts(model.target, model.threshold, scores, pairs.gold, f"the pairs in {reading.account.name}"):
        warn(doubt)
    metrics = metrics_of(model, scores, pairs.gold)
    return json.dumps(metrics) if as_json else table([[name, f"{value:.4f}"] for name, value in metrics.items()])


def metrics_of(model: SavedModel, scores: NDArray[np.float64], labels: NDArray[np.float64]) -> dict[str, float]:
    return evaluate(model.target, scores, labels, model.threshold or 0.0)


def read_for(models: Sequence[SavedModel], file: Path, options: ReadOptions, *, need_labels: bool) -> Reading:
    """Unless `options` say otherwise, yes is the label that it was in the training."""
    if options.positive is None:
        positive, *others = {model.positive for model in models}
        if others:
            raise UserError("These models were trained with different --positive labels. Name this file's with it.")
        if positive is not None:
            say(f"Reading labels with --positive {positive}, as the training did.")
            options = options.model_copy(update={"positive": positive})
    reading = read_pairs(file, options, need_labels=need_labels)
    tell_how_read(reading.account)
    if reading.pairs.labels is not None:
        pairs = fingerprints(reading.pairs)
        for model in models:
            _check_scale(reading, model)
            if seen := np.isin(pairs, load_seen(model.folder)).sum():
                warn(f"{model.folder} learnt from {seen:,} of these {len(pairs):,} pairs, which flatters its scores.")
    return reading


def tell_how_read(account: Account) -> None:
    say(account.summary)
    for note in account.notes:
        warn(note)


def _check_scale(reading: Reading, model: SavedModel) -> None:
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
