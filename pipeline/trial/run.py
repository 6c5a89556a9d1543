"""The one function that runs a trial. Sweeps, `mpsim train` and the tests all call it."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mpsim.model.memory import memory_shortage
from mpsim.model.tasks.kinds import kind_of
from mpsim.model.tasks.metrics import mean_over_tracks
from mpsim.pipeline.core.errors import UserError, explaining_memory
from mpsim.pipeline.data.pairs import Pairs, Sentence
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.systems.guard import Guard
from mpsim.pipeline.systems.interface import Model, Runtime, System, Training
from mpsim.pipeline.systems.memory import check_memory

from .calibrated import CalibratedModel
from .result import Meter, TrialResult

if TYPE_CHECKING:
    from .trial import Trial


def run_trial(
    system: System, trial: "Trial", task: Task, runtime: Runtime, *, raising: bool = False
) -> tuple[TrialResult, CalibratedModel | None]:
    """Train and score. Unless `raising`, divergence and a lack of memory are outcomes, which come without a model."""
    guard = Guard(system, task.target, runtime, trial.seed)
    started = time.monotonic()
    curve: list[dict[str, float]] = []
    training, held_out = training_of(system, trial, task), task.split(trial.fold)[1]
    measure = _measuring(guard, held_out) if held_out else None

    def on_epoch(point: object, model: Model | None = None) -> None:
        numbers = _checked_point(point)
        if model is not None and measure:
            metrics = measure(lambda pairs: model.predict(pairs, training.tables))
            numbers |= {f"dev_{name}": value for name, value in metrics.items()}
        curve.append(numbers)
        runtime.on_epoch(numbers)

    watched = replace(runtime, on_epoch=on_epoch, measure_fold=measure if trial.fold else None)
    scored = {"dev": held_out, "test": task.test if trial.final else None}
    splits = {name: pairs for name, pairs in scored.items() if pairs is not None}
    meter = Meter(runtime)
    try:
        check_memory(system, training, runtime)
        calibrated = _calibrated(guard.fit(training, watched), task, training)
        meter.trained()
        scores = {name: calibrated.score(pairs, training.tables) for name, pairs in splits.items()}
        # A tuning trial's cost is always measured, since a later study may share its record and rank by that.
        is_compared = "test" in splits or ("dev" in splits and not trial.final)
        cost = meter.scored(sum(map(len, splits.values())), calibrated.model) if is_compared else None
    except Exception as error:
        if raising or (failed := failed_result(error)) is None:
            raise
        return failed.model_copy(update={"curve": curve, "seconds": time.monotonic() - started}), None
    metrics = {name: calibrated.evaluate(scores[name], pairs) for name, pairs in splits.items()}
    if task.tracks and "test" in splits:
        metrics |= _by_track(calibrated, task, scores["test"], splits["test"])
    result = TrialResult(
        outcome="finished",
        curve=curve,
        metrics=metrics,
        predictions={name: values.tolist() for name, values in scores.items()},
        calibration=calibrated.calibration,
        seconds=time.monotonic() - started,
        cost=cost,
    )
    return result, calibrated


def failed_result(error: BaseException) -> TrialResult | None:
    """The result of a trial that this error ends, if it means divergence or a lack of memory."""
    if isinstance(error, FloatingPointError):
        return TrialResult(outcome="diverged", problem=str(error))
    if shortage := memory_shortage(error):
        return TrialResult(outcome="out_of_memory", problem=shortage)
    return None


def training_of(system: System, trial: "Trial", task: Task) -> Training:
    """With a fold, `dev` is still the task's own: a fold that chose anything would flatter the trial that it scores."""
    train, _ = task.split(trial.fold)
    needs = system.needs()
    tables = {name: (task.whole_tables if needs.whole_tables else task.tables)[name] for name in needs.tables}
    return Training(task.target, train, task.dev, tables, trial.seed)


def _measuring(guard: Guard, held_out: Pairs[Sentence]) -> Callable[..., dict[str, float]]:
    """The function that gives a learning curve's metrics, on all of the held-out pairs or on at `most` so many."""

    @explaining_memory("Scoring")
    def measure(predict: Callable[[Pairs[Sentence]], Any], most: int | None = None) -> dict[str, float]:
        pairs = held_out.sample(most, guard.seed)
        outputs = guard.outputs(predict, pairs)
        if not np.isfinite(outputs).all():
            raise FloatingPointError("the model's scores are not finite")
        return kind_of(guard.target).evaluate(outputs, pairs.gold, groups=pairs.groups)

    return measure


def _checked_point(point: object) -> dict[str, float]:
    if isinstance(point, Mapping) and "epoch" in point:
        with suppress(TypeError, ValueError):
            return {str(name): float(value) for name, value in point.items()}
    raise UserError(f"The system must give `on_epoch` a dict of numbers with the key 'epoch', and gave {point}.")


def _calibrated(model: Model, task: Task, training: Training) -> CalibratedModel:
    kind = kind_of(task.target)
    # A fold is never used here: it must judge the model as the test pairs will.
    if (dev := task.dev) is None:
        return CalibratedModel(model, task.target, kind.default_calibration)
    with explaining_memory("Scoring"):
        calibration = kind.calibrate(lambda: model.predict(dev, training.tables), dev.gold)
    return CalibratedModel(model, task.target, calibration)


def _by_track(
    calibrated: CalibratedModel, task: Task, scores: NDArray[np.float64], test: Pairs[Sentence]
) -> dict[str, dict[str, float]]:
    tracks = {
        f"test-{name}": calibrated.evaluate(scores[rows], test.take(range(rows.start, rows.stop)))
        for name, rows in task.track_rows.items()
    }
    return {"test": mean_over_tracks(list(tracks.values()))} | tracks
