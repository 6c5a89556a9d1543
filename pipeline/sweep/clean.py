"""`mpsim clean`: delete checkpoints, the folders of killed sweeps, and weights that nothing uses."""

import logging
import shutil
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from mpsim.pipeline.core.files import folder_bytes
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.workspace.paths import Workspace

from .disk import checkpoints
from .lock import driver_lock
from .manifests import manifest_folders, read_manifests
from .ray.session import abandoned_folders
from .schedule import ended_trials

logger = logging.getLogger(__name__)


def clean(
    workspace: Workspace, announce: Callable[[Path, int], None], *, weights: bool, outdated: bool, dry_run: bool
) -> int:
    """Announce each folder with its bytes, then delete them all, and return their sum."""
    with nullcontext() if dry_run else driver_lock(workspace, "mpsim clean"):
        folders = [checkpoints(workspace), *workspace.weights.glob(".*.partial"), *abandoned_folders()]
        if weights or outdated:
            folders += _unused_weights(workspace, outdated)
        sizes = {folder: folder_bytes(folder) for folder in folders if folder.is_dir()}
        for folder, count in sizes.items():
            announce(folder, count)
        if not dry_run:
            for folder in sizes:
                shutil.rmtree(folder, ignore_errors=True)
        return sum(sizes.values())


def _unused_weights(workspace: Workspace, outdated: bool) -> list[Path]:
    """The weights that neither a manifest nor a record stands for. Manifests alone won't do: DVC deletes them."""
    local, *exported = map(read_manifests, manifest_folders(workspace))
    # A part leaves the exported results of the whole in place, and drops none of its study's trials.
    whole = {safe_name(manifest.study) for manifest in local if not manifest.part}
    manifests = local + [one for report in exported for one in report if safe_name(one.study) not in whole]
    listed = {entry.trial_id for manifest in manifests for entry in manifest.entries}
    unlisted = {folder.name for folder in workspace.weights.glob("[0-9a-f]" * 16)} - listed
    if not unlisted:
        return []
    tracker = Tracker(workspace)
    studies = tracker.studies()
    stored = unlisted & set().union(*studies.values())
    superseded = stored.difference(*(trials for name, trials in studies.items() if name not in whole))
    # Other records are in a store that was moved aside, or that MLFLOW_TRACKING_URI no longer names.
    recorded = stored | (unlisted & (ended_trials(workspace) - tracker.deleted()))
    kept = recorded - superseded if outdated else recorded
    if kept:
        hint = f" --outdated deletes the {len(superseded):,} that their studies dropped." if kept & superseded else ""
        logger.info(f"Keeping the weights of {counted(len(kept), 'recorded trial')} that no manifest lists.{hint}")
    return [workspace.weights / trial_id for trial_id in sorted(unlisted - kept)]
