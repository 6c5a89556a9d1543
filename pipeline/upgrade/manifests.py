"""Fold the manifests of parts, which 11d36a2 kept in manifests/parts/, into each study's one manifest."""

from contextlib import suppress

from mpsim.pipeline.core.stored import read_stored, safe_name, write_stored
from mpsim.pipeline.tracking import Tracker, TrackingError
from mpsim.pipeline.trial.manifest import Entry, Manifest, results_digest
from mpsim.pipeline.workspace.paths import Workspace


def fold_part_manifests(workspace: Workspace) -> None:
    """A part's file is deleted last, and folding it in twice changes nothing, so a kill loses nothing."""
    folder = workspace.manifests / "parts"
    for file in sorted(folder.glob("[!.]*.json")):
        target = workspace.manifests / file.name
        manifest = read_stored(Manifest, file, "Delete it.")
        if target.exists():
            manifest = _folded(read_stored(Manifest, target, "Delete it."), manifest, Tracker(workspace))
        write_stored(manifest, target, indent=1)
        file.unlink()
    with suppress(OSError):
        folder.rmdir()


def _folded(whole: Manifest, part: Manifest, tracker: Tracker) -> Manifest:
    """A part that only added seeds joins the whole. Else the study was edited in between, and the later run counts."""
    records = tracker.read({entry.trial_id for entry in whole.entries + part.entries}, strict=False)

    def configuration(entry: Entry) -> object:
        if entry.trial_id not in records or not entry.final:
            return entry
        return entry.variant, records[entry.trial_id].trial.model_dump(exclude={"id", "seed"})

    known = list(map(configuration, whole.entries))
    added = [entry for entry in part.entries if entry not in whole.entries]
    if all(configuration(entry) in known for entry in added):
        return whole.model_copy(update={"entries": whole.entries + added, "results": results_digest(records)})

    ages: dict[str, int] = {}
    with suppress(TrackingError):  # without MLflow, the whole counts
        ages = {trial_id: age for age, trial_id in enumerate(tracker.studies().get(safe_name(part.study), {}))}
    earlier, later = sorted(
        [part, whole], key=lambda one: max((ages.get(entry.trial_id, 0) for entry in one.entries), default=-1)
    )
    outdated = [entry for entry in earlier.entries if entry not in later.entries + later.outdated]
    return later.model_copy(update={"outdated": later.outdated + outdated})
