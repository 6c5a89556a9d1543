"""How a record looks as an MLflow run."""

import json
from typing import Any

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.result import Outcome

EXPERIMENT_PREFIX = "mpsim/"
TRIAL_TAG = "trial_id"
SOURCE_TAG, SOURCE = "mlflow.source.name", "mpsim"
STUDY_TAG_PREFIX = "study."
RECORD_FILE = "record.json"
STATUS: dict[Outcome, str] = {
    "finished": "FINISHED",
    "pruned": "KILLED",
    "diverged": "FAILED",
    "out_of_memory": "FAILED",
}
_LONGEST_VALUE = 5000  # MLflow refuses or cuts more; the record's file has it all


def study_tag(study: str) -> str:
    """The key of the tag that puts a run in a study. Its value is the variant."""
    return STUDY_TAG_PREFIX + safe_name(study)


def run_name(record: Record, variant: str) -> str:
    trial = record.trial
    fold = f" fold {trial.fold.index + 1}/{trial.fold.count}" if trial.fold else ""
    return f"{trial.task[:80]} {variant[:80]} seed {trial.seed}{fold} {trial.id[:6]}"


def params(record: Record) -> dict[str, str]:
    trial = record.trial
    fold = {"fold": f"{trial.fold.index + 1}/{trial.fold.count}"} if trial.fold else {}
    identity = {"system": trial.system, "task": trial.task, "seed": trial.seed, "final": trial.final}
    return _as_text(identity | fold | flatten(trial.settings))


def tags(record: Record) -> dict[str, str]:
    facts = record.provenance
    known = {
        "outcome": record.result.outcome,
        "mlflow.note.content": record.result.problem or "",
        SOURCE_TAG: SOURCE,
        "mlflow.source.git.commit": facts.commit,
        "device": facts.device,
        "digest": {"code": record.trial.code, **record.trial.inputs},
        "source": facts.sources,
        "version": facts.versions,
    }
    return _as_text({key: value for key, value in flatten(known).items() if value is not None})


def metrics(record: Record) -> list[tuple[str, float, int]]:
    """Key, value and step. Curves have keys of their own, since MLflow sums a metric up by its last value."""
    result = record.result
    curves = [
        (f"curve/{safe_name(name)}", value, int(point.get("epoch", number)))
        for number, point in enumerate(result.curve, 1)
        for name, value in point.items()
        if name != "epoch"
    ]
    finals = [(safe_name(key.replace(".", "_")), value, 0) for key, value in flatten(result.metrics).items()]
    costs = [(name, value, 0) for name, value in result.cost or ()]
    return [*curves, *finals, *costs, ("seconds", result.seconds, 0)]


def files(record: Record) -> dict[str, str]:
    """The predictions as tables that the UI shows, then the record, which is all that mpsim reads back."""
    tables = {
        f"predictions-{safe_name(split)}.csv": "pair,prediction\n"
        + "".join(f"{pair},{score}\n" for pair, score in enumerate(scores, 1))
        for split, scores in record.result.predictions.items()
    }
    return tables | {RECORD_FILE: record.model_dump_json()}


def _as_text(values: dict[str, Any]) -> dict[str, str]:
    return {
        safe_name(key): (value if isinstance(value, str) else json.dumps(value))[:_LONGEST_VALUE]
        for key, value in values.items()
    }
