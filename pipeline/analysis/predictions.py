"""Every final trial's predictions as one data frame, beside the sentences and the labels."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mpsim.model.tasks.calibration import threshold_of
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.data.task import Task, load_splits
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.system_copies import edited_since

from .recorded import check_prepared, find_studies, finished_records, other_pairs

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_COLUMNS = {
    **dict.fromkeys(["task", "split", "a", "b"], "str"),
    "label": "float64",
    "variant": "str",
    "seed": "int64",
    "score": "float64",
}


class SplitPredictions(NamedTuple):
    """One split's pairs, and each trial's scores, as columns. It holds a sentence once, so it is small."""

    pairs: dict[str, Any]
    trials: list[dict[str, Any]]


class _Run(NamedTuple):
    """A final trial in one study."""

    study: str
    variant: str
    record: Record


def read_predictions(workspace: Workspace, study: str | None) -> list[SplitPredictions]:
    """The predictions of the current final trials. Those without their pairs are left out with a warning."""
    found: list[SplitPredictions] = []
    problems: list[str] = []
    for name, runs in _runs_by_task(workspace, find_studies(workspace, study)).items():
        try:
            check_prepared(workspace, name)
        except UserError as error:
            problems.append(str(error))
            continue
        task = load_splits(workspace.prepared / name)
        for split in ("dev", "test"):
            scored = [run for run in runs if split in run.record.result.predictions]
            fitting = [run for run in scored if run.record.trial.was_scored_on(task, split)]
            stale = {run.study for run in scored if not run.record.trial.was_scored_on(task, split)}
            problems += [other_pairs(each, name, split) for each in sorted(stale)]
            if fitting:
                found.append(_split_predictions(task, split, fitting, _ambiguous_variants(runs)))
    if problems and not found:
        raise UserError("\n".join(problems))
    for problem in problems:
        logger.warning(f"Some predictions are left out. {problem}")
    return found


def predictions_frame(splits: Sequence[SplitPredictions]) -> "pd.DataFrame":
    """A row for each pair and trial. Within a trial, the pairs are in the order of their files."""
    import pandas as pd

    frames = []
    for columns, trials in splits:
        pairs = pd.DataFrame(columns)
        frames += [pairs.assign(**trial) for trial in trials]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)


def _runs_by_task(workspace: Workspace, manifests: Sequence[Manifest]) -> dict[str, list[_Run]]:
    listed = [(manifest.study, entry) for manifest in manifests for entry in manifest.entries if entry.final]
    records = finished_records(workspace, (entry for _, entry in listed))
    lacking = {entry.trial_id for _, entry in listed} - records.keys()
    if lacking:
        trials = counted(len(lacking), "trial")
        logger.warning(f"No predictions for {trials}, which did not finish or whose record is lost.")
    edited = edited_since(workspace, (record.trial.code for record in records.values()))
    systems = ", ".join(sorted({record.trial.system for record in records.values() if record.trial.code in edited}))
    if systems:
        logger.warning(f"The trials of {systems} are left out, since the code has changed. Run the study again.")
    runs = defaultdict(list)
    for study, entry in listed:
        record = records.get(entry.trial_id)
        if record and record.trial.code not in edited:
            runs[entry.task].append(_Run(study, entry.variant, record))
    return runs


def _ambiguous_variants(runs: Sequence[_Run]) -> set[str]:
    """The names that stand for different things in different studies of one task."""
    first: dict[str, tuple[str, object]] = {}
    ambiguous = set()
    for study, variant, record in runs:
        meaning = record.trial.model_dump(exclude={"id", "seed"})
        first_study, first_meaning = first.setdefault(variant, (study, meaning))
        if study != first_study and meaning != first_meaning:
            ambiguous.add(variant)
    return ambiguous


def _split_predictions(task: Task, split: str, runs: Sequence[_Run], ambiguous: set[str]) -> SplitPredictions:
    pairs, classes = task.splits[split], np.array(task.target.classes, object)
    tracks = {"track": np.repeat(list(task.tracks), list(task.tracks.values()))} if task.tracks else {}
    trials = {}
    for study, variant, record in runs:
        name = f"{study}/{variant}" if variant in ambiguous else variant
        predicted = np.array(record.result.predictions[split])
        scores = classes[predicted.argmax(axis=1)] if len(classes) else predicted
        trials[name, record.trial.seed] = {
            "variant": name,
            "seed": record.trial.seed,
            "score": scores,
            **({"threshold": threshold_of(record.result.calibration)} if task.target.binary else {}),
            **(tracks if split == "test" else {}),
        }
    labels = classes[pairs.gold.astype(int)] if len(classes) else pairs.gold
    a, b = ([sentence.text for sentence in side] for side in (pairs.a, pairs.b))
    return SplitPredictions({"task": task.name, "split": split, "a": a, "b": b, "label": labels}, [*trials.values()])
