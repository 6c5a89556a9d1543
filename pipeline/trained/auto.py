"""`system="auto"`: which encoder to fine-tune, as which system and by which recipe. docs/auto.md has the evidence."""

import logging
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mpsim.model.tasks.kinds import FEW_CLUSTERS
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.pairs import Pairs
from mpsim.pipeline.data.preprocess import RawTask
from mpsim.pipeline.data.reading.clusters import can_retrieve
from mpsim.pipeline.data.settings import HOLDOUT
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.embeddings.settings import ENCODER, ENCODERS
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import PretrainedEncoder
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.retrieving import RETRIEVERS
from mpsim.pipeline.trial.calibrated import FEWEST_OF_EACH, rarer_count
from mpsim.pipeline.workspace.params import BASE_WIDTH, Choice

logger = logging.getLogger(__name__)

AUTO = "auto"
BY_THE_DEV_PAIRS = {"train.keep", "train.patience"}

_ONLY_MPCNN = ("train.recipe", "train.hidden_rate", "train.embedding_rate", "download.source")
_LANGUAGE_SAMPLE = 200  # texts of each side
_PROSE = 0.4  # the share of words that start with no Latin capital or digit. Names and product codes have no language.
_ACCENTED = 0.03  # the share of words with letters beyond ASCII from which capitals hide no language
_ENOUGH_HELD_OUT = 2000  # pairs
_LARGEST_HOLDOUT = 0.2
_ENOUGH_OF_EACH = 200  # answers, for a cross-encoder to learn what a cosine can't
_LAYERS_FOR_DETAILS = 6  # the fewest that such a cross-encoder trains: three did worse on dev pairs of MSRP
_FEW_PAIRS, _MANY_PAIRS = 800, 50_000
_GPU_EPOCHS = 3
_RETRIEVAL_BATCH = 32
_STEADY_DEV = 200  # pairs or groups. Fewer would stop a training by luck.
# The epochs, and a small encoder's learning rate. Classes keep the system's own.
_RECIPES = {
    ("graded", "bi_encoder"): (2, 1.5e-4),
    ("graded", "cross_encoder"): (2, 1.5e-4),
    ("binary", "bi_encoder"): (1, 1.5e-4),
    ("binary", "cross_encoder"): (2, 1.5e-4),
    ("ranking", "bi_encoder"): (1, 7e-5),
    ("ranking", "cross_encoder"): (1, 1e-4),
    ("retrieval", "bi_encoder"): (1, 4e-5),
}


def selected_system(keys: Iterable[str]) -> Choice | None:
    """The system that some of these dotted settings belong to. Those of word vectors belong to MP-CNN."""
    by_section, of_mpcnn = {}, []
    for key in keys:
        section, name = [*key.split("."), ""][:2]
        if section in BUILT_IN or section == "tuned":
            by_section[name if section == "tuned" else section] = key
        elif key in _ONLY_MPCNN or (section == "embeddings" and name not in ENCODERS):
            of_mpcnn.append(key)
    if len(by_section) > 1 and "mpcnn" not in by_section:
        raise UserError(
            f"The settings {' and '.join(by_section.values())} are of different systems. Choose a --system."
        )
    if of_mpcnn and not by_section:
        by_section["mpcnn"] = of_mpcnn[0]
    system = "mpcnn" if "mpcnn" in by_section else next(iter(by_section), None)
    return Choice("system", system, f"{by_section[system]} is set") if system else None


def as_learnt(raw: RawTask, system: str, *, decides: bool) -> RawTask:
    """The task that a system learns from these pairs. Matches alone make one of retrieval.

    So do triplets and lists, unless a system was named or the model has to decide by a threshold.
    """
    reading = raw.readings["train"][0]
    if not can_retrieve(reading):
        return raw
    has_both_answers = not reading.retrieval and reading.pairs.labels is not None and not reading.pairs.gold.all()
    if has_both_answers and (system != AUTO or decides):
        for unlabelled in (each for [each] in raw.readings.values() if each.pairs.labels is None):
            unlabelled.log.refuse("found no labels. Name their column with --label-column.")
        return raw
    if system not in (AUTO, *RETRIEVERS):
        reading.log.refuse(
            f"found no labels that tell matches from other pairs, and {system} needs some. Name their column with "
            "--label-column. To learn from matches alone, train a bi_encoder, as the default does."
        )
    if reading.pairs.labels is None:
        logger.warning(f"{reading.log.name} has no labels, so each of its pairs is taken to be a match.")
    return raw.as_retrieval()


def with_holdout(raw: RawTask) -> RawTask:
    """Hold out no more than judges a model well, and enough of a rare answer to spare a calibration its folds."""
    pairs = raw.readings["train"][0].pairs
    if raw.holdout is not None:
        return raw
    share = min(HOLDOUT, _ENOUGH_HELD_OUT / len(pairs))
    if pairs.groups is None and np.isin(pairs.gold, (0, 1)).all():
        needed = FEWEST_OF_EACH / max(rarer_count(pairs.gold), 1)
        share = max(share, needed) if needed <= _LARGEST_HOLDOUT else share
    elif raw.readings["train"][0].retrieval:  # one cluster alone has no wrong answers
        share = max(share, min(FEW_CLUSTERS / pairs.unit_count, _LARGEST_HOLDOUT))
    return replace(raw, holdout=share)


def encoder_for(pairs: Pairs[str]) -> tuple[str, str]:
    """The name of the encoder that suits the language of the pairs, and the reason."""
    import chardet

    for side in (pairs.a, pairs.b):
        words = " ".join(text[:200] for text in side[:: math.ceil(len(side) / _LANGUAGE_SAMPLE)]).split()
        is_accented = sum(bool(re.search(r"[^\W\x00-\x7f]", word)) for word in words) > _ACCENTED * len(words)
        prose = [word.lower() for word in words if is_accented or not re.match(r"[A-Z\d]", word)]
        language = chardet.detect(" ".join(prose).encode())["language"]
        if len(prose) > _PROSE * len(words) and language not in ("en", None):
            return "multilingual", "the text does not look English"
    return ENCODER, "the text looks English, or like names"


def system_for(task: Task, encoder: PretrainedEncoder) -> Choice:
    """The kind of fine-tuning that suits the labels."""
    if task.target.kind == "retrieval":
        return Choice("system", "bi_encoder", "it learns from matches alone, with the other texts as negatives")
    if encoder.is_language_model or encoder.labels:
        return Choice("system", "cross_encoder", f"{encoder.name} is no sentence encoder")
    if task.target.classes or _compares_details(task):
        return Choice("system", "cross_encoder", "such labels may turn on a detail, which no cosine shows")
    return Choice("system", "bi_encoder", "on such labels it is as accurate as a cross-encoder, and searches faster")


def recipe_for(system: str, task: Task, encoder: PretrainedEncoder, device: str) -> Iterator[Choice]:
    """Where `auto` departs from the system's own defaults."""
    import torch

    from mpsim.model.transformer.networks import has_bfloat16

    kind = task.target.kind
    if has_bfloat16(torch.device(device)):
        yield Choice(f"{system}.precision", "bfloat16", "the hardware has that type")
    if kind == "retrieval":
        yield Choice("train.batch_size", _RETRIEVAL_BATCH, "a batch's other texts are the negatives")
    if encoder.is_language_model:  # which has everything to learn
        return

    reads_details = system == "cross_encoder" and _compares_details(task)
    layers = max(math.ceil(encoder.layer_count / 2), _LAYERS_FOR_DETAILS if reads_details else 0)
    if device == "cpu" and kind != "retrieval" and layers < encoder.layer_count:
        yield Choice(f"{system}.trained_layers", layers, "the lower ones are then read only once")
    epochs, rate = _RECIPES.get((kind, system), (None, None))
    if rate and encoder.dim < BASE_WIDTH and not encoder.labels:
        yield Choice("train.learning_rate", rate, "that suits such labels and a small encoder")
    if reads_details:
        yield Choice("cross_encoder.attention_across", 1.0, "there are enough of both answers to learn its use")
    yield from _length(task, epochs, device)


def _compares_details(task: Task) -> bool:
    return task.target.binary and rarer_count(task.train.gold) >= _ENOUGH_OF_EACH


def _length(task: Task, epochs: int | None, device: str) -> Iterator[Choice]:
    """How long to train, given the usual `epochs`."""
    count = int(task.train.gold.sum()) if task.target.kind == "retrieval" else len(task.train)
    if device != "cpu":
        epochs = epochs and max(epochs, _GPU_EPOCHS)
    elif count > _MANY_PAIRS:
        epochs = 1
    if epochs:
        epochs *= 2 if count < _FEW_PAIRS else 1
        yield Choice("train.epochs", epochs, f"that suits {count:,} such pairs and this device")
    if (epochs is None or epochs > 2) and task.dev and task.dev.unit_count >= _STEADY_DEV:
        yield Choice("train.keep", "best", "there are dev pairs enough to tell the best epoch")
        yield Choice("train.patience", 1, "training can stop when the dev score does")
