"""A sweep's checkpoints and weights on disk: where they go, and how much room they take."""

import errno
import logging
import os
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mpsim.model.files import replacing
from mpsim.pipeline.core.files import value_digest, write_files
from mpsim.pipeline.core.text import size
from mpsim.pipeline.trial.weights import write_checksums
from mpsim.pipeline.workspace.paths import Workspace

from .schedule import Schedule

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
