"""Fold the manifests of parts, which 11d36a2 kept in manifests/parts/, into each study's one manifest."""

from contextlib import suppress

from mpsim.pipeline.core.files import write_text
from mpsim.pipeline.core.stored import read_stored, safe_name
from mpsim.pipeline.tracking import Tracker, TrackingError
from mpsim.pipeline.tracking.frame import latest_versions
from mpsim.pipeline.trial.manifest import Manifest, results_digest
from mpsim.pipeline.workspace.paths import Workspace


def fold_part_manifests(workspace: Workspace) -> None:
    """A part's file is deleted last, and folding it in twice changes nothing, so a kill loses nothing."""
    folder = workspace.manifests / "parts"
    for file in sorted(folder.glob("[!.]*.json")):
        target = workspace.manifests / file.name
        found = [read_stored(Manifest, each, "Delete it.") for each in (target, file) if each.exists()]
        manifests = [manifest for manifest in found if manifest.entries]
        if manifests:
            write_text(target, f"{_folded(manifests, Tracker(workspace)).model_dump_json(indent=1)}\n")
        file.unlink()
    with suppress(OSError):
        folder.rmdir()


def _folded(manifests: list[Manifest], tracker: Tracker) -> Manifest:
    """One manifest with the entries of the whole and of the parts. Of two versions of a system, the later one stays."""
    recorded: list[str] = []  # oldest first
    with suppress(TrackingError):  # without MLflow, the parts count as the later
        recorded = list(tracker.studies().get(safe_name(manifests[0].study), {}))
    ages = {trial_id: age for age, trial_id in enumerate(recorded)}
    *earlier, later = sorted(manifests, key=lambda one: max(ages.get(each.trial_id, -1) for each in one.entries))

    taken = {entry.place for entry in later.entries}
    entries = [entry for one in earlier for entry in one.entries if entry.place not in taken] + later.entries
    records = tracker.read({entry.trial_id for entry in entries}, strict=False)
    by_age = sorted(
        (each for each in entries if each.trial_id in records), key=lambda each: ages.get(each.trial_id, -1)
    )
    stale = records.keys() - latest_versions(by_age, records)
    current = [entry for entry in entries if entry.trial_id not in stale]

    places = {entry.place for entry in current}
    is_whole = any(not one.part and places >= {entry.place for entry in one.entries} for one in manifests)
    outdated = [entry for entry in (*later.outdated, *entries) if entry.place not in places]
    changes = {
        "part": not is_whole,
        "entries": current,
        "outdated": outdated,
        "results": results_digest({key: record for key, record in records.items() if key not in stale}),
    }
    return later.model_copy(update=changes)
