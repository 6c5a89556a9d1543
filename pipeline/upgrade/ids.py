"""All that trials' ids owe to earlier releases.

A trial has the id that every release which computed the same gave it, so their records are reused. It has another id
than any release which computed wrongly gave it, so theirs are not. Whether a result was wrong depends on the task's
data, which a record lacks: that is why this is decided when a trial is planned, and not when a record is read.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mpsim.model.tasks.kinds import kind_of
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import flatten, merge
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.split import shuffled
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import PretrainedEncoder
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.inputs import roles
from mpsim.pipeline.systems.interface import System
from mpsim.pipeline.systems.share import split_share

from . import Json

# Each setting that a later release added to a system, with the value at which the system computes as it did before.
# At that value it stays out of a trial's id. Stored models get it as they are loaded, and records by a step of theirs.
ADDED_SETTINGS: dict[str, Any] = {
    "bi_encoder.precision": "float32",
    "cosine.scale": "line",
    "cross_encoder.head": "cosine",
    "cross_encoder.inputs": ["encoder"],
    "cross_encoder.precision": "float32",
    "cross_encoder.update_embeddings": False,
    "mpcnn.block_b_scale": 1.0,
    "mpcnn.cross_width_scale": 1.0,
    "mpcnn.feature_centring": False,
    "mpcnn.feature_dropout": 0.0,
    "mpcnn.horizontal_scale": 1.0,
    "mpcnn.paired_weights": False,
    "train.patience": None,
    "train.ranking_loss": "pointwise",
}
_EMOJI = re.compile(r"[\u231a-\u23ff\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]|:-?[()]")  # or :) or :(


def trial_id(trial: Json, added: Mapping[str, Any] = ADDED_SETTINGS) -> str:
    """The id of a trial, from the JSON of its other fields. The `added` settings stay out at those values."""
    defaults = {"low": 0, "high": 1, "classes": []}
    target = {key: value for key, value in trial["target"].items() if (key, value) not in defaults.items()}
    return value_digest(trial | {"target": target, "settings": _without(added, trial["settings"])})


def _without(added: Mapping[str, Any], settings: Json, prefix: str = "") -> Json:
    return {
        key: _without(added, value, f"{prefix}{key}.") if isinstance(value, dict) else value
        for key, value in settings.items()
        if (prefix + key, value) not in added.items() and (prefix + key, value) != ("cosine.scale", None)
    }


def with_added_settings(system: str, settings: Json) -> Json:
    """Stored settings with those that were added since, at the values that give the stored behaviour."""
    if system not in BUILT_IN:  # a user's section may share the name of one of ours
        return settings
    stored = flatten(settings)
    sections, _ = split_share(settings)  # a system may have a share, and no `train` section of its own
    lacking = [key for key in ADDED_SETTINGS if key.partition(".")[0] in sections and stored.get(key) is None]
    return merge(settings, {key: ADDED_SETTINGS[key] for key in lacking})


def inputs_across_releases(
    inputs: Mapping[str, str], name: str, system: System, task: Task, fold: Fold | None, final: bool
) -> dict[str, str]:
    """The digests of a new trial's inputs, changed so that its id matches old records exactly if those are sound.

    `name` is the system's. The key `corrections` names each fault that an earlier release had in this very trial.
    """
    inputs = dict(inputs)
    tables = [task.tables[table] for table in system.needs().tables]
    encoder = next((table for table in tables if isinstance(table, PretrainedEncoder)), None)
    sentences = task.sentences(with_test=final)
    corrections = []
    if name == "aligner" and _has_emoji(sentences):
        corrections.append("emoji")
    if encoder is not None:
        train, held_out = task.split(fold)
        scored = [pairs for pairs in (task.dev, held_out, task.test if final else None) if pairs is not None]
        corrections += _encoder_corrections(name, system, encoder, task, train, scored)
        # The first release knew no pooling, and took the mean of all tokens.
        if name == "cosine" and encoder.averages_tokens(sentence.text for sentence in sentences):
            inputs.pop("pooling", None)
    if fold is not None:
        corrections += _fold_corrections(system, task, fold)
    if corrections:
        inputs["corrections"] = " ".join(corrections)
    return inputs


def _has_emoji(sentences: Sequence[Sentence]) -> bool:
    """The first release's aligner dropped emoji as punctuation."""
    words = {word for sentence in sentences for word in sentence.words}
    return any(_EMOJI.match(word) and not any(map(str.isalnum, word)) for word in words)


def _fold_corrections(system: System, task: Task, fold: Fold) -> Iterator[str]:
    """The first release dealt each pair to a fold on its own, and chose the best epoch on the fold that scored it."""
    dealt_alone = np.lexsort((shuffled(len(task.train)), task.train.gold))[fold.index :: fold.count]
    if not np.array_equal(np.flatnonzero(task.held_out(fold)), np.sort(dealt_alone)):
        yield "folds"
    if system.selects_on_dev():
        yield "early-stopping"


def _encoder_corrections(
    name: str,
    system: System,
    encoder: PretrainedEncoder,
    task: Task,
    train: Pairs[Sentence],
    scored: list[Pairs[Sentence]],
) -> Iterator[str]:
    """The faults that both releases had in the systems that read an encoder."""
    kind = kind_of(task.target)
    if name == "cosine":
        # A ranking has no scale to learn, so its training pairs change nothing.
        if encoder.has_pooling and _has_long_text(encoder, task, scored if kind.grouped else [train, *scored]):
            yield "long-texts"
    elif name == "bi_encoder":
        if kind.grouped or (task.target.kind == "binary" and system.settings.train.balance_classes):
            yield "balanced-start"  # the head started at the share of yeses, although the loss weighs both equally
        if _has_long_text(encoder, task, [train, *scored]):
            yield "long-texts"
    elif name == "cross_encoder":
        texts = [(a.text, b.text) for pairs in (train, *scored) for a, b in zip(pairs.a, pairs.b, strict=True)]
        if encoder.repeats_a_text(texts):
            yield "long-pairs"  # both texts were cut into parts
        tuning = system.settings.cross_encoder.for_encoder(encoder.labels, task.target)
        if tuning.attention_across != 1 and encoder.outgrows_sliding_window(texts):
            yield "sliding-window"  # layers that attend only to nearby tokens attended to all


def _has_long_text(encoder: PretrainedEncoder, task: Task, splits: list[Pairs[Sentence]]) -> bool:
    """Whether the encoder's pooling takes any text in parts. It used to be cut off."""
    return any(
        encoder.pools_in_parts({sentence.text for sentence in side}, role)
        for pairs in splits
        for side, role in zip((pairs.a, pairs.b), roles(task.target), strict=True)
    )
