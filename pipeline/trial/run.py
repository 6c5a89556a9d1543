"""The one function that runs a trial. Sweeps, `mpsim train` and the tests all call it."""

import logging
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mpsim.model.memory import memory_shortage
from mpsim.model.tasks.calibration import calibrate
from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import mean_over_tracks
from mpsim.model.training.recipe import StopTraining
from mpsim.model.transformer.memo import remembering
from mpsim.pipeline.core.errors import explaining_memory
from mpsim.pipeline.core.files import folder_bytes
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Fold, Task
from mpsim.pipeline.systems.checks import check_memory
from mpsim.pipeline.systems.guard import Guard
from mpsim.pipeline.systems.interface import Model, Runtime, System, Training
from mpsim.pipeline.systems.share import share_of

from .calibrated import (
    CALIBRATION,
    FOLDS,
    CalibratedModel,
    calibrate_model,
    calibration_folds,
    calibration_note,
    held_out_labels,
    margins_of,
)
from .result import Cost, Drawn, TrialResult

if TYPE_CHECKING:
    from .trial import Trial

logger = logging.getLogger(__name__)


def run_trial(
    system: System, trial: "Trial", task: Task, runtime: Runtime, *, raising: bool = False
) -> tuple[TrialResult, CalibratedModel | None]:
    """Train, calibrate and score. Unless `raising`, divergence and a lack of memory are outcomes without a model."""
    started = time.monotonic()
    curve: list[dict[str, float]] = []

    def on_epoch(point: dict[str, float]) -> None:
        curve.append(point)
        runtime.on_epoch(point)

    seen = task_seen_by(system, trial, task)
    drawn = None if seen is task else Drawn(pairs=len(seen.train), total=len(task.train))
    try:
        result, model = _run(system, trial, seen, replace(runtime, on_epoch=on_epoch))
    except Exception as error:
        failed = failed_result(error)
        if raising or failed is None:
            raise
        result, model = failed, None
    return result.model_copy(update={"curve": curve, "seconds": time.monotonic() - started, "drawn": drawn}), model


def task_seen_by(system: System, trial: "Trial", task: Task) -> Task:
    """The task with the trial's share of its training pairs. `run_trial` takes the whole, and all below take this."""
    return task.with_share(share_of(type(system), trial.settings), trial.seed)


def _run(system: System, trial: "Trial", task: Task, runtime: Runtime) -> tuple[TrialResult, CalibratedModel]:
    # On a CPU, costs are this process's time on all its cores, which other work hardly changes.
    clock = time.process_time if runtime.device == "cpu" else time.perf_counter
    guard = Guard(system, task.target, runtime, trial.seed)
    training, held_out = training_of(system, trial, task), task.split(trial.fold)[1]
    folds = calibration_folds(task) if CALIBRATION in trial.inputs else []
    started = clock()
    check_memory(system, training, runtime)
    # Scoring and final trials owe nothing to earlier work, so that their recorded costs are true.
    with remembering(shared=not trial.final):
        fitted = guard.fit(training, _training_number(runtime, 0, len(folds)), held_out)
        model = _calibrated(fitted, system, trial, task, folds, runtime)
    trained = clock()

    scored = {"dev": held_out, "test": task.test if trial.final else None}
    splits = {name: pairs for name, pairs in scored.items() if pairs is not None}
    scores = {name: model.judged(pairs, training.tables) for name, pairs in splits.items()}
    pace = sum(map(len, splits.values())) / max(clock() - trained, 1e-9)

    metrics = {name: model.evaluate(scores[name], pairs) for name, pairs in splits.items()}
    if task.tracks and "test" in splits:
        metrics |= _by_track(model, task, scores["test"], splits["test"])
    cost = None
    if splits:
        cost = Cost(train_seconds=trained - started, scored_pairs_per_second=pace, model_bytes=_saved_bytes(fitted))
    predictions = {name: values.tolist() for name, values in scores.items()}
    result = TrialResult(
        outcome="finished", metrics=metrics, predictions=predictions, calibration=model.calibration, cost=cost
    )
    return result, model


def _by_track(
    model: CalibratedModel, task: Task, scores: NDArray[np.float64], test: Pairs[Sentence]
) -> dict[str, dict[str, float]]:
    """The metrics of each track of the test pairs, and their mean as `test`."""
    tracks = {
        f"test-{name}": model.evaluate(scores[rows], test.take(range(rows.start, rows.stop)))
        for name, rows in task.track_rows.items()
    }
    return {"test": mean_over_tracks(list(tracks.values()))} | tracks


@explaining_memory("Saving the model")
def _saved_bytes(model: Model) -> int:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder))
        return folder_bytes(Path(folder))


def failed_result(error: BaseException) -> TrialResult | None:
    """The result of a trial that this error ends, if it means divergence or a lack of memory."""
    if isinstance(error, FloatingPointError):
        return TrialResult(outcome="diverged", problem=str(error))
    if shortage := memory_shortage(error):
        return TrialResult(outcome="out_of_memory", problem=shortage)
    return None


def training_of(system: System, trial: "Trial", task: Task) -> Training:
    """What a trial learns from. `dev` is never its fold: a fold that chose anything would flatter the trial."""
    train, _ = task.split(trial.fold)
    needs = system.needs()
    tables = {name: (task.whole_tables if needs.whole_tables else task.tables)[name] for name in needs.tables}
    return Training(task.target, train, task.dev, tables, trial.seed)


def calibration_notes(trial: "Trial", task: Task) -> list[str]:
    """For the card of a trial's model: the sentence on what `calibrate_model` was fitted on, if it was."""
    if CALIBRATION not in trial.inputs:
        return []
    folds = calibration_folds(task)
    return [calibration_note(task, folds)] if task.dev or folds else []


def _calibrated(
    model: Model, system: System, trial: "Trial", task: Task, folds: Sequence[Fold], runtime: Runtime
) -> CalibratedModel:
    """The model, calibrated on the dev pairs and the `folds` if its task is binary."""
    plain = CalibratedModel(model, task.target, kind_of(task.target).default_calibration)
    if plain.calibration is None or not (task.dev or folds):
        return plain
    margins = held_out_margins(model, system, trial, task, folds, runtime)
    labels = held_out_labels(task, folds)[: len(margins)]
    if not len(labels):
        return plain
    if CALIBRATION in trial.inputs:
        return calibrate_model(plain, task, training_of(system, trial, task).tables, margins, labels)
    return replace(plain, calibration=calibrate(margins, labels))


def held_out_margins(
    model: Model, system: System, trial: "Trial", task: Task, folds: Sequence[Fold], runtime: Runtime
) -> NDArray[np.float64]:
    """The margins of a trial's model on the dev pairs, and then those on each fold of a model trained without it.

    Once the user has stopped the training, the remaining folds are left out.
    """
    training = training_of(system, trial, task)
    margins = [margins_of(model, task.dev, training.tables)] if task.dev else [np.empty(0)]
    for number, fold in enumerate(folds, 1):
        logger.info(f"Too few held-out pairs to calibrate on, so training on folds too: {number} of {len(folds)}.")
        train, held_out = task.split(fold)
        assert held_out is not None
        fresh = type(system)(system.settings)  # a user's system may be its own model
        unwatched = replace(_training_number(runtime, number, len(folds)), checkpoint=None, on_epoch=Runtime().on_epoch)
        try:
            on_fold = Guard(fresh, task.target, runtime, trial.seed).fit(replace(training, train=train), unwatched)
            unwatched.on_progress(1)  # raises again if the training was cut short
        except StopTraining:
            break
        margins.append(margins_of(on_fold, held_out, training.tables))
    return np.concatenate(margins)


def _training_number(runtime: Runtime, number: int, folds: int) -> Runtime:
    """The runtime for a trial's own training (0) or that on a fold (from 1). It reports the whole trial's progress."""
    fold_size = 1 - 1 / FOLDS
    total = 1 + folds * fold_size
    before, size = (1 + (number - 1) * fold_size, fold_size) if number else (0, 1)
    return replace(runtime, on_progress=lambda share: runtime.on_progress(min((before + share * size) / total, 1)))
