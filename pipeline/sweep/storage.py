"""A study's way to its records."""

from collections.abc import Collection

from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace

from .plan import Job


class StudyStorage:
    """The tracker, and a list of the trials that ended here: while MLflow is away, that tells what must not rerun."""

    def __init__(self, workspace: Workspace, study: str) -> None:
        self.tracker = Tracker(workspace)
        self._study = study
        self._ended = workspace.state / "ended-v1.txt"

    def recall(self, ids: Collection[str]) -> dict[str, Record]:
        """Like `find`, but raises TrackingError rather than let a trial that ended here run again."""
        records = self.find(ids)
        ended = set(self._ended.read_text("ascii", "replace").split()) if self._ended.exists() else set()
        if missing := ended.intersection(ids) - records.keys():
            records |= self.tracker.read(missing)
        return records

    def find(self, ids: Collection[str]) -> dict[str, Record]:
        return self.tracker.read(ids, strict=False) if ids else {}

    def add(self, job: Job, record: Record) -> None:
        self.tracker.record(record, study=self._study, variant=job.variant)
        with self._ended.open("a", encoding="ascii") as file:
            file.write(f"{job.id}\n")

    def close(self, jobs: Collection[Job], records: dict[str, Record]) -> None:
        """Return once MLflow has every record, and lists under this study those that came from another."""
        self.tracker.flush()
        listed = self.tracker.read_study(self._study)
        for job in jobs:
            if job.id in records and job.id not in listed:
                self.add(job, records[job.id])
        self.tracker.flush()
