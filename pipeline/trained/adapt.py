"""Fit the defaults to a user's model: to a small file, a rare class, the kind of task, and scores that will be read."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.data.task import Task

FEW_PAIRS = 2000
_SMALL_BATCH = 32
_ENOUGH_STEPS = 300  # about what the recipe for MSRVID's 750 pairs takes
_MOST_EPOCHS = 30
_RARE = 0.5  # of an even share
_RANKING_HIDDEN_RATE = 0.1  # the winner on the dev questions of both WikiQA and TrecQA
_ACROSS = "cross_encoder.attention_across"


class Adaptation(NamedTuple):
    """A setting that was changed to suit the data, with the reason to tell the user."""

    key: str
    value: Any
    reason: str

    def __str__(self) -> str:
        return f"Chose {self.key}={str(self.value).lower()}, as {self.reason}."


def adaptations(task: Task, settings: Mapping[str, Any], given: set[str]) -> Iterator[Adaptation]:
    """Changes to these flat settings. The keys that the user has `given` stay, and so does the paper's recipe.

    A system that takes no gradient steps has no recipe to change.
    """
    kind = kind_of(task.target)
    if settings.get("cosine.scale", "") is None and not kind.label_names:
        yield Adaptation("cosine.scale", "curve", "a line would give identical sentences a middling score")
    if settings.get("train.recipe") != "fast":
        return
    count = len(task.train)
    if count < FEW_PAIRS:
        reason = f"{count:,} pairs make few training steps"
        batch_size = settings["train.batch_size"]
        if "train.batch_size" not in given and batch_size > _SMALL_BATCH:
            batch_size = _SMALL_BATCH
            yield Adaptation("train.batch_size", batch_size, reason)
        epochs = min(math.ceil(_ENOUGH_STEPS / math.ceil(count / batch_size)), _MOST_EPOCHS)
        if "train.epochs" not in given and epochs > settings["train.epochs"]:
            yield Adaptation("train.epochs", epochs, reason)
    is_hasty = "mpcnn.inputs" in settings and settings["train.hidden_rate"] > _RANKING_HIDDEN_RATE
    if kind.grouped and is_hasty and "train.hidden_rate" not in given:
        yield Adaptation("train.hidden_rate", _RANKING_HIDDEN_RATE, "a ranking's scores can collapse at a higher rate")
    # Decided on folds of MSRP, which is neither small nor graded: see sweeps/msrp-fine-tuning.yaml.
    is_like_msrp = kind.label_names and not kind.ordered and count >= FEW_PAIRS
    if is_like_msrp and settings.get(_ACROSS, 1) != 1 and _ACROSS not in given:
        yield Adaptation(_ACROSS, 1.0, "a yes or no may turn on a detail that only one sentence has")
    if (classes := kind.label_names) and not kind.grouped and "train.balance_classes" not in given:
        share, answer = min((np.mean(task.train.gold == label), name) for label, name in enumerate(classes))
        if share < _RARE / len(classes):
            yield Adaptation("train.balance_classes", True, f"only {share:.1%} of the labels say {answer}")
