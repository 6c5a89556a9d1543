"""Trials as a pandas data frame."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.trial.manifest import Entry, Manifest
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
    "in_manifest": "bool",
    "current": "bool",
    "code": "str",
}
_NULLABLE = {"integer": "Int64", "boolean": "boolean"}  # else one gap would turn a column into floats or objects


def recorded_frame(
    manifests: Iterable[Manifest],
    records: Mapping[str, Record],
    members: Mapping[str, Mapping[str, str]],
    edited: Collection[str] = (),
) -> "pd.DataFrame":
    """A row for each recorded trial in each study: the fixed columns, then its settings and its metrics.

    A manifest's entries are current. In a study that has none, as after an import or an interruption, those of its
    latest run are.

    Args:
        members: The trials that were ever recorded with each study, from `Tracker.studies`.
        edited: The digests of the systems whose code has changed since. Their trials are not current.
    """
    known = {safe_name(manifest.study): manifest for manifest in manifests}
    rows: list[dict[str, Any]] = []
    for name in sorted(known.keys() | members.keys()):
        manifest = known.get(name)
        listed = [entry for entry in manifest.entries if entry.trial_id in records] if manifest else []
        others = [entry for entry in manifest.outdated if entry.trial_id in records] if manifest else []
        seen = {entry.trial_id for entry in listed + others}
        for trial_id, variant in members.get(name, {}).items():
            if trial_id in records and trial_id not in seen:
                others.append(Entry.of(records[trial_id].trial, variant))

        unedited = {entry.trial_id for entry in listed + others if records[entry.trial_id].trial.code not in edited}
        latest = set()
        if not any(entry.trial_id in unedited for entry in listed):
            latest = _latest_versions([entry for entry in others if entry.trial_id in unedited], records)
        for entries, valid in ((listed, unedited), (others, set())):
            for entry in entries:
                in_manifest = entry.trial_id in valid
                flags = {"in_manifest": in_manifest, "current": in_manifest or entry.trial_id in latest}
                rows.append({"study": manifest.study if manifest else name, **dict(entry), **flags})
    return _frame(rows, [records[row["trial_id"]] for row in rows])


def read_frame(
    workspace: Workspace, manifests: list[Manifest], study: str | None, *, include_outdated: bool = False
) -> "pd.DataFrame":
    """The `recorded_frame` of the current trials in a workspace's store, or of those of one study."""
    tracker = Tracker(workspace)
    members = tracker.studies()
    if study is not None:
        # The store knows a study by its safe name alone.
        name = safe_name(Path(study).stem if study.endswith(".yaml") else study)
        known = {*members, *map(safe_name, [*workspace.study_files, *(one.study for one in manifests)])}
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


def _latest_versions(entries: Sequence[Entry], records: Mapping[str, Record]) -> set[str]:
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


def _frame(rows: list[dict[str, Any]], records: list[Record]) -> "pd.DataFrame":
    """The rows, completed from their records. Folds count from 1, and a track's metric is named as `test-5_pearson`."""
    import pandas as pd  # late, since a sweep has no use for it

    facts, settings, metrics = [], [], []
    for row, record in zip(rows, records, strict=True):
        trial, result = record.trial, record.result
        fold = trial.fold.index + 1 if trial.fold else None
        facts.append(row | {"fold": fold, "outcome": result.outcome, "seconds": result.seconds, "code": trial.code})
        settings.append(flatten(trial.settings))
        splits = result.metrics
        metrics.append({f"{split}_{metric}": value for split in splits for metric, value in splits[split].items()})
    columns = {name: pd.Series([row[name] for row in facts], dtype=dtype) for name, dtype in _FIXED_COLUMNS.items()}
    for group in (settings, metrics):
        for name in dict.fromkeys(name for row in group for name in row if name not in _FIXED_COLUMNS):
            values = [row.get(name) for row in group]
            columns[name] = pd.Series(values, dtype=_NULLABLE.get(pd.api.types.infer_dtype(values)))
    return pd.DataFrame(columns)
