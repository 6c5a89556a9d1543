"""How a record looks as an MLflow run."""

import json
from typing import Any

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import csv_text
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.result import Outcome, TrialResult
from mpsim.pipeline.trial.trial import Trial

Metric = tuple[str, float, int, int]  # key, value, timestamp and step

TRIAL_TAG = "trial_id"
SOURCE_TAG, SOURCE = "mlflow.source.name", "mpsim"
SWEEP_TAG = "sweep_id"  # of the sweep that showed the trial while it ran
NOTE_TAG = "mlflow.note.content"
STUDY_TAG_PREFIX = "study."
RECORD_FILE = "record.json"
STATUS: dict[Outcome, str] = {
    "finished": "FINISHED",
    "pruned": "KILLED",
    "diverged": "FAILED",
    "out_of_memory": "FAILED",
}
LONGEST_VALUE = 5000  # MLflow refuses or cuts more; the record's file has it all


def study_tag(study: str) -> str:
    """The key of the tag that puts a run in a study. Its value is the variant."""
    return STUDY_TAG_PREFIX + safe_name(study)


def run_name(trial: Trial, variant: str) -> str:
    fold = f" fold {trial.fold.index + 1}/{trial.fold.count}" if trial.fold else ""
    return f"{trial.task[:80]} {variant[:80]} seed {trial.seed}{fold} {trial.id[:6]}"


def named_settings(trial: Trial) -> dict[str, Any]:
    fold = {"fold": f"{trial.fold.index + 1}/{trial.fold.count}"} if trial.fold else {}
    identity = {"system": trial.system, "task": trial.task, "seed": trial.seed, "final": trial.final}
    return identity | fold | flatten(trial.settings)


def params(trial: Trial) -> dict[str, str]:
    return _as_text(named_settings(trial))


def tags(record: Record) -> dict[str, str]:
    facts = record.provenance
    known = {
        "outcome": record.result.outcome,
        NOTE_TAG: record.result.problem or "",
        SOURCE_TAG: SOURCE,
        "mlflow.source.git.commit": facts.commit,
        "device": facts.device,
        "kernels": facts.kernels,
        "digest": {"code": record.trial.code, **record.trial.inputs},
        "source": facts.sources,
        "version": facts.versions,
    }
    return _as_text({key: value for key, value in flatten(known).items() if value is not None})


def curve_metrics(curve: list[dict[str, float]], start_time: int, skip: int = 0) -> list[Metric]:
    """A learning curve, under keys of its own, since MLflow sums a metric up by its last value.

    With the run's start as each timestamp, MLflow drops the epochs that it has seen before as duplicates.
    """
    return [
        (f"curve/{safe_name(name)}", value, start_time, int(point.get("epoch", number)))
        for number, point in enumerate(curve[skip:], skip + 1)
        for name, value in point.items()
        if name != "epoch"
    ]


def final_metrics(result: TrialResult) -> dict[str, float]:
    scores = {safe_name(key.replace(".", "_")): value for key, value in flatten(result.metrics).items()}
    return scores | dict(result.cost or ()) | {"seconds": result.seconds}


def files(record: Record) -> dict[str, str]:
    """The predictions as tables that the UI shows, then the record, which is all that mpsim reads back."""
    header = ["pair", *(record.trial.target.classes or ["prediction"])]
    tables = {
        f"predictions-{safe_name(split)}.csv": csv_text(
            header, ([pair, *(score if isinstance(score, list) else [score])] for pair, score in enumerate(scores, 1))
        )
        for split, scores in record.result.predictions.items()
    }
    return tables | {RECORD_FILE: record.model_dump_json()}


def _as_text(values: dict[str, Any]) -> dict[str, str]:
    return {
        safe_name(key): (value if isinstance(value, str) else json.dumps(value))[:LONGEST_VALUE]
        for key, value in values.items()
    }
