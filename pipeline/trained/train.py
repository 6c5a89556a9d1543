"""`mpsim train`: settle what to train, train it, and set it against a baseline."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np

from mpsim.model.tasks.kinds import FEW_CLUSTERS
from mpsim.model.tasks.target import Target
from mpsim.model.training.isolation import one_training, standard_settings
from mpsim.pipeline.core.environment import logger_level
from mpsim.pipeline.core.errors import MemoryShortageError, UserError, explaining_memory
from mpsim.pipeline.data.preprocess import RawTask
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.embeddings.settings import ENCODER
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import PretrainedEncoder
from mpsim.pipeline.systems import FINE_TUNED
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.share import SHARE
from mpsim.pipeline.trial.calibrated import calibration_folds
from mpsim.pipeline.workspace.params import Choice

from . import auto
from .precision import PRECISION_NOTE
from .prepared import STOPPED_NOTE, Prepared, logged
from .progress import Stop
from .settings import TrainSettings
from .storage.card import BASELINE_NOTE, ENCODER_BASELINE, output_of
from .storage.contents import ModelContents, read_contents
from .storage.description import WEIGHTS

logger = logging.getLogger(__name__)

_SCALE_PAIRS = 400  # enough to put the untrained encoder's cosines on the labels' scale
_UNTRAINED, _DEV = "the untrained encoder", "the dev pairs"


@explaining_memory("The training")
@one_training()
@standard_settings()
def train_model(
    raw: RawTask,
    given: TrainSettings,
    seed: int,
    runtime: Runtime,
    precision: float | None = None,
    stop: Stop | None = None,
) -> ModelContents:
    """The model of a user's pairs and settings. With a `stop`, Ctrl-C ends a network's training early."""
    start = given.start if given.start and given.start.system else None
    is_cross_encoder = given.is_auto and start and start.system == "cross_encoder"
    decides = bool(precision or raw.range or (start and start.description.target.binary))
    raw = auto.as_learnt(raw, "cross_encoder" if is_cross_encoder else given.name, decides=decides)
    if given.is_auto:
        given, prepared = _automatic(raw, given, runtime, precision)
    else:
        given.warn_of_unused()
        prepared = Prepared.of(raw, given, precision)

    baseline: ModelContents | None
    earlier = read_contents(start.folder, runtime, trust_code=False) if start else None
    if start and earlier and start.answers(prepared.task.target):
        if start.system == given.system.name:
            _encoder(prepared.task).saved_head = start.folder / WEIGHTS
            given = given.with_defaults(given.system.name, start.network_settings)
        called, baseline = f"its start, {start.folder.resolve().name}", _measured(earlier, prepared.task)
    else:
        called, baseline = (
            "the encoder of its start" if start else _UNTRAINED,
            _untrained(prepared, given, seed, runtime),
        )

    model = prepared.train(given, seed, runtime, stop)
    if baseline is None:
        _compare_with_word_overlap(model)
    else:
        # A start is the user's already. Among few clusters, every model has a perfect score.
        task = prepared.task
        can_tell = not (task.target.kind == "retrieval" and task.dev and task.dev.unit_count < FEW_CLUSTERS)
        model = _better(model, baseline, called, may_replace=given.is_auto and can_tell and not given.start)
    logger.info(f"The model gives {output_of(model.description)}.")
    return replace(model, seen=np.concatenate([model.seen, earlier.seen])) if earlier else model


def _automatic(
    raw: RawTask, given: TrainSettings, runtime: Runtime, precision: float | None
) -> tuple[TrainSettings, Prepared]:
    """The settings that `auto` chooses, below those of the user, and the task that is prepared for them."""
    name, notes = given.named_encoder or ENCODER, []
    if not (given.named_encoder or given.start):
        name, reason = auto.encoder_for(raw.readings["train"][0].pairs)
        notes = logged([f"Chose the encoder {given.params.embeddings.encoders[name].model}, as {reason}."])
    reading = given.with_defaults("cross_encoder", {"cross_encoder.inputs": [name]})
    prepared = Prepared.of(auto.with_holdout(raw), reading, precision)

    task, encoder = prepared.task, _encoder(prepared.task)
    system = auto.system_for(task, encoder)
    if given.start and given.start.system:
        system = Choice("system", given.start.system, f"{given.start.folder.resolve().name} is one")
    recipe = _open(auto.recipe_for(system.value, task, encoder, runtime.device), given, task.target)
    prepared.notes.extend(notes + logged(map(str, [system, *recipe])))
    defaults = {f"{system.value}.inputs": [name]} | {choice.key: choice.value for choice in recipe}
    given = given.with_defaults(system.value, defaults)
    given.warn_of_unused()
    return given, prepared


def _open(choices: Iterable[Choice], given: TrainSettings, target: Target) -> list[Choice]:
    """The choices that the user has left open. Who sets the epochs gets them all."""
    closed = {key for key, value in given.written.items() if value is not None}
    if closed & {"train.epochs", "train.keep"}:
        closed |= auto.BY_THE_DEV_PAIRS
    if given.start and given.start.answers(target):
        closed |= given.start.network_settings.keys()
    return [choice for choice in choices if choice.key not in closed]


def _encoder(task: Task) -> PretrainedEncoder:
    [encoder] = task.tables.values()
    return cast(PretrainedEncoder, encoder)


def _untrained(prepared: Prepared, given: TrainSettings, seed: int, runtime: Runtime) -> ModelContents | None:
    """The cosine of the encoder that is about to be fine-tuned. None for other systems, or if it gives no cosine."""
    task = prepared.task
    if given.system.name not in FINE_TUNED or not (task.dev or task.test):
        return None
    # The folds that calibrate must be the same for both models.
    share = 1.0 if calibration_folds(task) else min(1.0, max(_SCALE_PAIRS / len(task.train), 2 / task.train.unit_count))
    cosine = given.alone("cosine", {"cosine.inputs": list(task.tables), SHARE: share})
    logger.info("Measuring the encoder as it is.")
    try:
        with logger_level("mpsim", logging.ERROR):
            return prepared.train(cosine, seed, runtime, checked=False)
    except MemoryShortageError:
        raise
    except UserError as error:  # a cross-encoder does without the pooling, which may be unusable
        logger.info(f"It can't serve as the baseline. {error}")
        return None


def _measured(model: ModelContents, task: Task) -> ModelContents:
    """A saved model with its metrics on this task's dev and test pairs."""
    splits = {name: pairs for name, pairs in task.splits.items() if name != "train"}
    if task.dev and (seen := model.count_seen(task.dev)):
        logger.warning(f"The model to start from learnt from {seen:,} of the dev pairs, which flatters both models.")
    calibrated = model.calibrated
    return model.with_history(
        metrics={name: calibrated.measure(calibrated.judged(pairs, {}), pairs) for name, pairs in splits.items()}
    )


def _better(model: ModelContents, baseline: ModelContents, called: str, *, may_replace: bool) -> ModelContents:
    """The model with its `baseline`. If it does not beat that on held-out pairs, and `may_replace`, the baseline."""
    notes = logged([f"{ENCODER_BASELINE} {called}."])
    own, other, pairs = _on_held_out(model, baseline)
    metric = next((name for name in model.calibrated.kind.validation_metrics if name in own), None)
    if metric and own[metric] <= other[metric]:
        found = f"On {pairs}, fine-tuning gave a {metric} of {own[metric]:.4f}, and {called} has {other[metric]:.4f}"
        outcome = ", so that is the model, as the system cosine." if may_replace else ". The fine-tuned model is kept."
        notes += logged([found + outcome], logging.WARNING)
        if may_replace:
            notes = [note for note in model.description.history.notes if note.startswith(STOPPED_NOTE)] + notes
            model = baseline
            held_back = (note for note in model.description.history.notes if note.startswith(PRECISION_NOTE))
            logged(held_back, logging.WARNING)
    elif metric and pairs != _DEV:
        notes += logged(
            [f"On {pairs}, the model has a {metric} of {own[metric]:.4f}, against its {other[metric]:.4f}."]
        )
    history = model.description.history
    return model.with_history(baseline=baseline.description.history.metrics, notes=history.notes + notes)


def _on_held_out(model: ModelContents, baseline: ModelContents) -> tuple[dict[str, float], dict[str, float], str]:
    """The metrics of both on the dev pairs, and on any folds that both were calibrated on; and those pairs' name."""
    own, other = model.calibrated.held_out, baseline.calibrated.held_out
    if own and other and len(own.labels) == len(other.labels) > model.description.history.pairs.get("dev", 0):
        evaluate = model.calibrated.kind.evaluate
        return evaluate(*own), evaluate(*other), f"{len(own.labels):,} pairs of the dev set and of folds"
    first, second = (each.description.history.metrics.get("dev", {}) for each in (model, baseline))
    return first, second, _DEV


def _compare_with_word_overlap(model: ModelContents) -> None:
    history = model.description.history
    if not history.baseline:
        return
    logger.info(f"{BASELINE_NOTE} `mpsim tune` compares the other systems too.")
    own, trivial = history.metrics.get("dev", {}), history.baseline.get("dev", {})
    metric = next((name for name in model.calibrated.kind.validation_metrics if name in own), None)
    if metric and own[metric] < trivial[metric]:
        logger.warning(
            f"On the dev pairs, the model's {metric} of {own[metric]:.3f} is below the {trivial[metric]:.3f} of "
            "counting shared words. `mpsim tune` may find a better one."
        )
