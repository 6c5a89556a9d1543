"""`mpsim import`: merge another workspace's exported records into this one's store."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.tracking.outbox import supersedes
from mpsim.pipeline.workspace.paths import Workspace

from .exports import read_exports
from .paper import Paper

logger = logging.getLogger(__name__)


class Imported(NamedTuple):
    """How many records were new or fuller, and how many the store had already."""

    new: int
    known: int


def import_records(workspace: Workspace, folder: Path, papers: Sequence[Paper] = ()) -> Imported:
    """Add the records in a workspace or its reports/. Every file is checked before anything is written.

    A trial that several studies share goes to the MLflow experiment of the first, which is that of the first paper.
    """
    results = read_exports(folder / "reports" if (folder / "reports").is_dir() else folder, papers)
    rows = [row for row in results.trials if row.record]
    records = {row.trial_id: row.record for row in rows}
    if absent := len(results.trials.ids) - len(records):
        logger.warning(f"{folder} lists {counted(absent, 'trial')} without a matching record.")
    tracker = Tracker(workspace)
    known = tracker.read(records)
    new = sum(supersedes(record, known.get(trial_id)) for trial_id, record in records.items())
    # Known trials are recorded too: their results stand, but they join the imported studies.
    with Bars() as bars:
        for done, row in enumerate(rows):
            bars.show([("Importing", done / len(rows))])
            tracker.record(row.record, study=row.study, variant=row.variant)
    tracker.flush()
    return Imported(new, len(records) - new)
