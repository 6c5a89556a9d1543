"""Find a workspace's final trials, and the very pairs that each was scored on."""

from collections.abc import Iterable
from pathlib import Path

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import command
from mpsim.pipeline.data.task import task_file
from mpsim.pipeline.sweep.manifests import all_reports, manifest_folders, read_manifests
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.tracking.exported import read_records
from mpsim.pipeline.tracking.frame import recorded_frame
from mpsim.pipeline.trial.manifest import Entry, Manifest
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.system_copies import edited_since


def find_studies(workspace: Workspace, study: str | None) -> list[Manifest]:
    """The manifest of one study, or of each. A sweep's own comes before one in reports/, as a clone has.

    A study that has neither, as after an import or an interruption, gets one that lists its latest recorded trials.
    """
    found: dict[str, Manifest] = {}  # by safe name, which is all that the store knows
    for folder in manifest_folders(workspace):
        for manifest in read_manifests(folder):
            found.setdefault(safe_name(manifest.study), manifest)
    wanted = None if study is None else safe_name(Path(study).stem if study.endswith(".yaml") else study)
    if wanted in found:
        return [found[wanted]]
    members = Tracker(workspace).studies()
    if study is not None and wanted not in members:
        known = {*members, *found}
        hint = suggestion(study, known) if known else "None has run there."
        raise UserError(f"{workspace.root} has no results of a study '{study}'. {hint}")
    unlisted = [name for name in members if name not in found and wanted in (None, name)]
    made = [_manifest_from_store(workspace, name, members[name]) for name in unlisted]
    return made if wanted else [*found.values(), *made]


def exported_whole(workspace: Workspace, manifest: Manifest) -> Manifest | None:
    """If a manifest is of a part: that of the whole study, which a clone keeps in reports/."""
    exported = read_manifests(workspace.reports / "manifests") if manifest.part else []
    return next((each for each in exported if each.study == manifest.study and not each.part), None)


def finished_records(workspace: Workspace, entries: Iterable[Entry]) -> dict[str, Record]:
    """By trial id, the records with predictions: from the store or, where that lacks them, from reports/."""
    ids = {entry.trial_id for entry in entries}
    records = Tracker(workspace).read(ids)
    for folder in all_reports(workspace.reports):
        if ids - records.keys():
            records = read_records(folder) | records
    return {trial_id: records[trial_id] for trial_id in ids & records.keys() if records[trial_id].result.predictions}


def check_prepared(workspace: Workspace, task: str) -> None:
    if not task_file(workspace.prepared / task).exists():
        remedy = command("mpsim", "preprocess", task)
        raise UserError(f"Task '{task}' is not prepared, and records hold no sentences or labels. Run `{remedy}`.")


def other_pairs(study: str, task: str, split: str) -> str:
    """What to tell a user whose trials fail `Trial.was_scored_on`."""
    return (
        f"The {split} pairs of task '{task}' have changed since study '{study}' ran. "
        "Sweep it again, or prepare the task from its earlier files."
    )


def _manifest_from_store(workspace: Workspace, study: str, variants: dict[str, str]) -> Manifest:
    records = Tracker(workspace).read(variants)
    edited = edited_since(workspace, (record.trial.code for record in records.values()))
    frame = recorded_frame([], records, {study: variants}, edited)
    entries = [Entry.of(records[id_].trial, variants[id_]) for id_ in frame["trial_id"][frame["current"]]]
    return Manifest(study=study, kind="variants", entries=entries, results="")
