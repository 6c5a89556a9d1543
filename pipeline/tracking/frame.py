"""Trials as a pandas data frame."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.trial.manifest import CHANGE, Entry, Manifest
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.system_copies import edited_since

from .tracker import Tracker

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

_FIXED_COLUMNS = {
    **dict.fromkeys(["trial_id", "study", "system", "task", "variant"], "str"),
    "seed": "int64",
    "fold": "Int64",
    "final": "bool",
    "outcome": "str",
    "seconds": "float64",
}
_NULLABLE = {"integer": "Int64", "boolean": "boolean"}  # else one gap would turn a column into floats or objects


def trials_frame(
    studies: Mapping[str, Sequence[Entry]], records: Mapping[str, Record], *, with_settings: bool = True
) -> "pd.DataFrame":
    """A row for each entry of the named studies, in their order. `records` are by trial id.

    After the fixed columns come the settings, by their dotted keys, and the metrics, such as `dev_pearson` or, for a
    track, `test-5_pearson`. Folds count from 1. An entry without a record has no `outcome`, and only swept settings.
    """
    import pandas as pd  # late, since Ray's workers and `mpsim --help` have no use for it

    entries = [(study, entry, records.get(entry.trial_id)) for study in studies for entry in studies[study]]
    facts = [_facts(study, entry, record) for study, entry, record in entries]
    columns = {name: pd.Series([row.get(name) for row in facts], dtype=dtype) for name, dtype in _FIXED_COLUMNS.items()}
    settings = [_settings(entry, record) for _, entry, record in entries] if with_settings else []
    metrics = [_metrics(record) for _, _, record in entries]
    for rows in (settings, metrics):
        for name in dict.fromkeys(name for row in rows for name in row if name not in _FIXED_COLUMNS):
            values = [row.get(name) for row in rows]
            columns[name] = pd.Series(values, dtype=_NULLABLE.get(pd.api.types.infer_dtype(values)))
    return pd.DataFrame(columns)


def recorded_frame(
    manifests: Iterable[Manifest],
    records: Mapping[str, Record],
    members: Mapping[str, Mapping[str, str]],
    edited: Collection[str] = (),
) -> "pd.DataFrame":
    """The `trials_frame` of the recorded trials, with the columns `in_manifest`, `current` and `code`.

    A manifest's entries are current. In a study that has none, as after an import or an interruption, those of its
    latest run are.

    Args:
        members: The trials that were ever recorded with each study, from `Tracker.studies`.
        edited: The digests of the systems whose code has changed since. Their trials are not current.
    """
    known = {safe_name(manifest.study): manifest for manifest in manifests}
    studies, in_manifest, current = {}, [], []
    for name in sorted(known.keys() | members.keys()):
        manifest = known.get(name)
        listed = [entry for entry in manifest.entries if entry.trial_id in records] if manifest else []
        others = [entry for entry in manifest.outdated if entry.trial_id in records] if manifest else []
        seen = {entry.trial_id for entry in listed + others}
        for trial_id, variant in members.get(name, {}).items():
            if trial_id in records and trial_id not in seen:
                others.append(Entry.of(records[trial_id].trial, variant))
        studies[manifest.study if manifest else name] = listed + others

        flags = [records[entry.trial_id].trial.code not in edited for entry in listed] + [False] * len(others)
        in_manifest += flags
        if not any(flags):
            unedited = [entry for entry in others if records[entry.trial_id].trial.code not in edited]
            latest = latest_versions(unedited, records)
            flags = [entry.trial_id in latest for entry in listed + others]
        current += flags
    frame = trials_frame(studies, records)
    code = frame["trial_id"].map(lambda trial_id: records[trial_id].trial.code).astype("str")
    added = {"in_manifest": np.array(in_manifest, bool), "current": np.array(current, bool), "code": code}
    for offset, (column, values) in enumerate(added.items()):
        frame.insert(len(_FIXED_COLUMNS) + offset, column, values)
    return frame


def read_frame(
    workspace: Workspace, manifests: list[Manifest], study: str | None, *, include_outdated: bool = False
) -> "pd.DataFrame":
    """The `recorded_frame` of the current trials in a workspace's store, or of those of one study."""
    tracker = Tracker(workspace)
    members = tracker.studies()
    if study is not None:
        # The store knows a study by its safe name alone.
        name = safe_name(Path(study).stem if study.endswith(".yaml") else study)
        files = (file.stem for file in workspace.studies.glob("*.yaml"))
        known = {*members, *map(safe_name, [*files, *(one.study for one in manifests)])}
        if name not in known:
            hint = suggestion(study, known) if known else "None has run there."
            raise UserError(f"{workspace.root} has no study '{study}'. {hint}")
        manifests, members = [one for one in manifests if safe_name(one.study) == name], {name: members.get(name, {})}
    listed = {entry.trial_id for manifest in manifests for entry in manifest.entries}
    records = tracker.read(listed.union(*members.values()))
    edited = edited_since(workspace, (record.trial.code for record in records.values()))
    frame = recorded_frame(manifests, records, members, edited)
    if include_outdated:
        return frame
    systems = sorted(set(frame["system"][frame["code"].isin(edited) & frame["trial_id"].isin(listed)]))
    if systems:
        logger.warning(
            f"The latest trials of {', '.join(systems)} are left out, since the code has changed. Run the study again, "
            "or pass include_outdated=True."
        )
    return frame[frame["current"]].reset_index(drop=True)


def latest_versions(entries: Sequence[Entry], records: Mapping[str, Record]) -> set[str]:
    """The ids of the entries, oldest first, that agree with the last of their kind in code, settings and data."""

    def versions(entry: Entry) -> dict[tuple[str, ...], object]:
        trial = records[entry.trial_id].trial
        found: dict[tuple[str, ...], object] = {("code", trial.system): trial.code}
        found["pairs", trial.task] = trial.inputs.get("train")
        if trial.final:  # the others are the points of a search, whose settings differ
            found["variant", trial.task, entry.variant] = trial.system, trial.settings, trial.inputs
        return found

    latest = {key: version for entry in entries for key, version in versions(entry).items()}
    return {entry.trial_id for entry in entries if versions(entry).items() <= latest.items()}


def metric_column(split: str, metric: str) -> str:
    return f"{split}_{metric}"


def _facts(study: str, entry: Entry, record: Record | None) -> dict[str, Any]:
    facts = {"study": study, **dict(entry)}
    if record is None:
        return facts
    fold = record.trial.fold.index + 1 if record.trial.fold else None
    return facts | {"fold": fold, "outcome": record.result.outcome, "seconds": record.result.seconds}


def _settings(entry: Entry, record: Record | None) -> dict[str, Any]:
    return flatten(record.trial.settings if record else entry.point.get(CHANGE, entry.point))


def _metrics(record: Record | None) -> dict[str, float]:
    splits = record.result.metrics if record else {}
    return {metric_column(split, metric): value for split in splits for metric, value in splits[split].items()}
