"""`mpsim import`: merge exported records, or those of a lost database, into a workspace's store."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mpsim.pipeline.core.progress import Bars
from mpsim.pipeline.core.stored import read_stored
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.sweep.manifests import all_reports, manifest_folders, read_manifests
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.tracking.client import record_files
from mpsim.pipeline.tracking.outbox import most_complete, supersedes
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace

from .exports import read_exports
from .results import Paper
from .trials import joined

logger = logging.getLogger(__name__)


class Imported(NamedTuple):
    """How many records were new or fuller, and how many the store had already."""

    new: int
    known: int


class _Membership(NamedTuple):
    """A record, and its place in one study."""

    record: Record
    study: str
    variant: str


def import_records(workspace: Workspace, folder: Path, papers: Sequence[Paper] = ()) -> Imported:
    """Add the records in a workspace, its reports/ or its mlartifacts/. All are checked before any is written.

    A trial that several studies share goes to the MLflow experiment of the first, which is that of the first paper.
    """
    rows = _from_artifacts(folder) if any(record_files(folder)) else _from_exports(folder, papers)
    records = most_complete(row.record for row in rows)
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


def _from_exports(folder: Path, papers: Sequence[Paper]) -> list[_Membership]:
    reports = all_reports(folder / "reports" if (folder / "reports").is_dir() else folder)
    trials = joined(read_exports(report, papers).trials for report in reports)
    absent = len(trials.ids) - len(trials.distinct.records)
    if absent:
        logger.warning(f"{folder} lists {counted(absent, 'trial')} without a matching record.")
    return [_Membership(row.record, row.study, row.variant) for row in trials if row.record]


def _from_artifacts(folder: Path) -> list[_Membership]:
    """The records whose database is lost. It alone knew their variants, except where a manifest lists them."""
    owner = Workspace(folder.resolve().parent)
    listed: dict[str, dict[str, str]] = defaultdict(dict)
    for manifest in (one for each in reversed(manifest_folders(owner)) for one in read_manifests(each)):
        for entry in manifest.entries:
            listed[entry.trial_id][manifest.study] = entry.variant
    rows = []
    # Newest first, since a run that was deleted to be trained again has left its file.
    for file in sorted(record_files(folder), key=lambda file: -file.stat().st_mtime):
        record = read_stored(Record, file, "Delete it, and its trial will run again.")
        studies = listed.get(record.trial.id) or {file.relative_to(folder).parts[0]: "unknown"}
        rows += [_Membership(record, study, variant) for study, variant in studies.items()]
    return rows
