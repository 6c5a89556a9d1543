"""A sweep's checkpoints and weights on disk: where they go, how much room they take, and `mpsim clean`."""

import errno
import logging
import os
import shutil
from collections.abc import Callable, Collection
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from mpsim.model.files import replacing
from mpsim.pipeline.core.files import folder_bytes, value_digest, write_files
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import counted, size
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.weights import write_checksums
from mpsim.pipeline.workspace.paths import Workspace

from .lock import driver_lock
from .manifests import manifest_folders, read_manifests
from .ray.session import abandoned_folders
from .schedule import Schedule, ended_trials

logger = logging.getLogger(__name__)

FULL = (errno.ENOSPC, errno.EDQUOT)  # the error numbers of a full disk
_RESERVE_BYTES = 50e6  # a sweep stops while the records that it holds can still be written
_RECORD_BYTES = 100_000
_CHECKPOINT_COPIES = 6  # the weights and Adam's two moments, twice while the file is replaced


@dataclass(frozen=True)
class DiskEstimate:
    """Bytes that the rest of a study keeps, that its checkpoints take meanwhile, and that are free."""

    kept: int
    checkpoints: int
    free: int

    def __str__(self) -> str:
        return (
            f"Disk: about {size(self.kept)} for weights and records, and up to {size(self.checkpoints)} "
            f"for checkpoints meanwhile; {size(self.free)} is free."
        )


def estimate(schedule: Schedule, max_concurrent: int | None) -> DiskEstimate:
    study, queue, largest = schedule.plan.study, schedule.queue, schedule.largest_weights
    unplanned = int(min(schedule.unplanned, study.max_trials))
    kept = sum(job.weight_bytes for job in queue if job.keeps_weights) + _RECORD_BYTES * (len(queue) + unplanned)
    kept += len(study.seeds) * largest if unplanned else 0
    at_once = min(study.resources.local_slots(max_concurrent), len(queue) + unplanned)
    free = shutil.disk_usage(schedule.plan.workspace.root).free
    return DiskEstimate(kept, at_once * largest * _CHECKPOINT_COPIES, free)


def check_room(schedule: Schedule, max_concurrent: int | None) -> None:
    """Refuse to start on a full disk, and warn if the study may fill it."""
    check_free_space(schedule.plan.workspace)
    needed = estimate(schedule, max_concurrent)
    if needed.kept + needed.checkpoints > needed.free:
        logger.warning(f"The study may not fit. {needed}")


def checkpoints(workspace: Workspace) -> Path:
    """The folder for checkpoints. On a shared disk too, each workspace has its own."""
    shared = os.environ.get("MPSIM_CHECKPOINTS")
    if shared:
        return Path(shared).expanduser().absolute() / f"mpsim-{value_digest(str(workspace.original.resolve()))}"
    return workspace.state.absolute() / "checkpoints"


def drop_checkpoints(workspace: Workspace, ids: Collection[str]) -> None:
    for file in checkpoints(workspace).glob("*"):
        if file.name.lstrip(".").partition(".")[0] in ids:
            shutil.rmtree(file) if file.is_dir() else file.unlink(missing_ok=True)


def check_free_space(workspace: Workspace) -> None:
    if shutil.disk_usage(workspace.state).free < _RESERVE_BYTES:
        raise OSError(errno.ENOSPC, f"Under {_RESERVE_BYTES / 1e6:.0f} MB left", str(workspace.state))


def store_weights(workspace: Workspace, trial_id: str, files: dict[str, bytes]) -> None:
    with replacing(workspace.weights / trial_id) as folder:
        write_files(folder, files)
        write_checksums(folder)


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
