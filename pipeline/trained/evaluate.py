"""`mpsim evaluate` and `model.evaluate`, and reading labelled pairs for a model that exists already."""

import logging
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.reading import (
    Labels,
    PairSource,
    Reading,
    ReadOptions,
    check_labels,
    options_for,
    read_pairs,
)

if TYPE_CHECKING:
    from .model import TrainedModel

logger = logging.getLogger(__name__)


class Evaluation(NamedTuple):
    """A model's metrics on some pairs and, if it has classes, its confusion matrix."""

    metrics: dict[str, float]
    confusion: list[list[int]] | None


def evaluate_pairs(
    model: "TrainedModel",
    source: PairSource,
    options: ReadOptions,
    labels: Labels | None = None,
    groups: Labels | None = None,
) -> Evaluation:
    reading = read_for([model], source, options, need_labels=True, labels=labels, groups=groups)
    pairs = reading.pairs
    scores = model.score(zip(pairs.a, pairs.b, strict=True))
    called = f"the pairs in {reading.log.name}" if isinstance(source, str | PathLike) else "these pairs"
    for finding in model.calibrated.diagnose(scores, pairs, called):
        logger.warning(finding)
    return Evaluation(model.calibrated.evaluate(scores, pairs), model.calibrated.confusion(scores, pairs))


def read_for(
    models: Sequence["TrainedModel"],
    source: PairSource,
    options: ReadOptions,
    *,
    need_labels: bool,
    labels: Labels | None = None,
    groups: Labels | None = None,
) -> Reading:
    """Unless `options` say otherwise, the columns and the label that means yes are those of the models' training.

    Classes are numbered as the first model's are.
    """
    options = options_for(models[0].target, options)
    memories = [model.remembered for model in models]
    if options.positive is None and len({memory.positive for memory in memories}) > 1:
        raise UserError("These models were trained with different --positive labels. Name this file's with it.")
    reading = read_pairs(source, options.remembering(*memories), labels, need_labels=need_labels, groups=groups)
    logger.info(reading.log.summary)
    if reading.pairs.labels is not None:
        count = len(reading.pairs)
        names = [str(model.folder or "the model") for model in models]
        matched = [check_labels(reading, model.target, name) for model, name in zip(models, names, strict=True)]
        reading = matched[0]
        for model, name in zip(models, names, strict=True):
            if seen := model.count_seen(reading.pairs):
                logger.warning(f"{name} learnt from {seen:,} of these {count:,} pairs, which flatters its scores.")
    return reading
