"""`mpsim evaluate`, and reading a labelled file for a model that exists already."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.reading import Reading, ReadOptions, check_labels, options_for, read_pairs
from mpsim.pipeline.data.reading.names import are_reversed

from .model import TrainedModel

logger = logging.getLogger(__name__)


class Evaluation(NamedTuple):
    """A model's metrics on some pairs and, if it has classes, its confusion matrix."""

    metrics: dict[str, float]
    confusion: list[list[int]] | None


def evaluate_file(model: TrainedModel, file: Path, options: ReadOptions) -> Evaluation:
    reading = read_for([model], file, options, need_labels=True)
    pairs = reading.pairs
    scores = model.score(zip(pairs.a, pairs.b, strict=True))
    for finding in model.calibrated.diagnose(scores, pairs, f"the pairs in {reading.log.name}"):
        logger.warning(finding)
    return Evaluation(model.calibrated.evaluate(scores, pairs), model.calibrated.confusion(scores, pairs))


def read_for(models: Sequence[TrainedModel], file: Path, options: ReadOptions, *, need_labels: bool) -> Reading:
    """Unless `options` say otherwise, yes is the label and the first sentence the column that it was in the training.

    Classes are numbered as the first model's are.
    """
    if options.positive is None:
        positive, *others = {model.positive for model in models}
        if others:
            raise UserError("These models were trained with different --positive labels. Name this file's with it.")
        if positive is not None:
            logger.info(f"Reading labels with --positive {positive}, as the training did.")
            options = options.model_copy(update={"positive": positive})
    known = [model.sides for model in models if model.sides]
    if options.a_column is None and any(are_reversed(sides, known[0]) for sides in known):
        raise UserError("These models took their two columns in opposite orders. Name the first with --a-column.")
    options, sides = options_for(models[0].target, options), next(iter(known), None)
    reading = read_pairs(file, options, need_labels=need_labels, sides=sides)
    logger.info(reading.log.summary)
    if reading.pairs.labels is not None:
        count = len(reading.pairs)
        matched = [check_labels(reading, model.target, str(model.folder)) for model in models]
        reading = matched[0]
        for model in models:
            if seen := model.count_seen(reading.pairs):
                logger.warning(
                    f"{model.folder} learnt from {seen:,} of these {count:,} pairs, which flatters its scores."
                )
    return reading
