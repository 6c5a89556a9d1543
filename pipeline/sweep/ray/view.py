"""What Tune shows of the trials: their config and results under their own names, its table, and its log files."""

import logging
import math
import os
import time
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.logger import JsonLoggerCallback, LoggerCallback, TBXLoggerCallback

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import table
from mpsim.pipeline.tracking import layout
from mpsim.pipeline.trial.result import TrialResult

from ..plan import Job, Plan
from .session import tune_folder
from .worker import ASSIGNMENT_KEY, Assignment

logger = logging.getLogger(__name__)

_TABLE_SECONDS, _TABLE_ROWS = 30, 20


def config(job: Job, assignment: Assignment) -> dict[str, Any]:
    """A trial's config: the same names as its parameters in MLflow, and what the worker needs."""
    named = {"id": job.id, "variant": job.variant} | layout.named_settings(job.trial)
    return named | {ASSIGNMENT_KEY: assignment.model_dump_json()}


def result(curve: list[dict[str, float]], ended: TrialResult | None, *, heartbeat: bool) -> dict[str, Any]:
    """A trial's latest metrics. A `heartbeat` repeats the last ones, since a worker answers each second."""
    latest: dict[str, Any] = {"training_iteration": len(curve), "heartbeat": heartbeat}
    if curve:
        latest |= curve[-1]
    if ended:
        latest |= {"outcome": ended.outcome} | layout.final_metrics(ended)
    return latest


def run_options(plan: Plan, scratch: Path, callback: tune.Callback) -> dict[str, Any]:
    """The arguments of a RunConfig that decide what Tune prints and keeps."""
    kept = tune_folder()
    return {
        "name": f"{safe_name(plan.name)}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{os.getpid()}",
        "storage_path": str(kept or scratch / "tune"),
        "callbacks": [callback, _JsonLogger(), _TensorBoardLogger()] if kept else [callback],
        "progress_reporter": _Table(plan),
        "verbose": int(logger.isEnabledFor(logging.DEBUG)),  # at 0, Tune asks for no table
    }


def trial_name(trial: TuneTrial) -> str:
    return str(trial.config["id"])


def folder_name(trial: TuneTrial) -> str:
    return f"{trial_name(trial)}_{trial.trial_id}"  # a trial whose worker was lost has several


class _Table(tune.ProgressReporter):
    """A table of Tune's running and latest trials, in the verbose log, with the settings that the study varies."""

    def __init__(self, plan: Plan) -> None:
        self._settings = ["task", "variant", "seed", *plan.varied_keys]
        if plan.study.folds:
            self._settings.append("fold")
        self._shown_at = -math.inf

    def should_report(self, trials: list[TuneTrial], done: bool = False) -> bool:
        return bool(trials) and (done or time.monotonic() > self._shown_at + _TABLE_SECONDS)

    def report(self, trials: list[TuneTrial], done: bool, *sys_info: str) -> None:
        self._shown_at = time.monotonic()
        shown = sorted(trials, key=lambda trial: trial.status == TuneTrial.RUNNING)[-_TABLE_ROWS:]
        scores = dict.fromkeys(key for trial in shown for key in trial.last_result if key.startswith("dev_"))
        metrics = ["epoch", "train_loss", *scores, "outcome"]
        rows = [["Trial name", "status", *self._settings, *metrics]]
        for trial in shown:
            values = [*map(trial.config.get, self._settings), *map(trial.last_result.get, metrics)]
            rows.append([str(trial), trial.status, *map(_cell, values)])
        logger.debug(f"{len(shown):,} of Tune's {len(trials):,} trials:\n{table(rows)}")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else str(value)


class _WithoutHeartbeats(LoggerCallback):
    """Logs a row for each epoch, and one for the end."""

    def on_trial_result(
        self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, result: dict[str, Any], **info: Any
    ) -> None:
        if not result["heartbeat"]:
            super().on_trial_result(iteration, trials, trial, result, **info)


class _JsonLogger(_WithoutHeartbeats, JsonLoggerCallback):
    """Writes params.json and result.json."""


class _TensorBoardLogger(_WithoutHeartbeats, TBXLoggerCallback):
    """Writes TensorBoard's events."""
