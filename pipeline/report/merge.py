"""Merge another store's exported records into this one."""

import logging
from pathlib import Path

from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.tracking.outbox import supersedes
from mpsim.pipeline.workspace.paths import Workspace

from .exports import read_exports

logger = logging.getLogger(__name__)


def import_records(workspace: Workspace, folder: Path) -> str:
    """Add what is new or fuller, and say how much that was. Every file is checked before anything is written."""
    studies = read_exports(folder / "reports" if (folder / "reports").is_dir() else folder)
    runs = [(study.name, run.entry, run.record) for study in studies for run in study.runs if run.record]
    listed = {run.entry.trial_id for study in studies for run in study.runs}
    records = {entry.trial_id: record for _, entry, record in runs}
    if absent := len(listed) - len(records):
        logger.warning(f"{folder} lists {counted(absent, 'trial')} without a matching record.")
    tracker = Tracker(workspace)
    known = tracker.read(records)
    fresh = sum(supersedes(record, known.get(trial_id)) for trial_id, record in records.items())
    # Known trials are recorded too: their results stand, but they join the imported studies.
    with Bars() as bars:
        for done, (study, entry, record) in enumerate(runs):
            bars.show([("Importing", done / len(runs))])
            tracker.record(record, study=study, variant=entry.variant)
    tracker.flush()
    return f"Imported {counted(fresh, 'record')}; {len(records) - fresh:,} already here."
