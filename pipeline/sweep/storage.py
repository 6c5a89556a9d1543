"""The records of a study's trials, from which it resumes."""

from collections.abc import Collection

from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace

from .plan import Job

_ENDED = "ended-v1.txt"


def ended_trials(workspace: Workspace) -> set[str]:
    """The ids of the trials that this workspace's sweeps have recorded, in whichever store."""
    path = workspace.state / _ENDED
    return set(path.read_text("ascii", "replace").split()) if path.exists() else set()


class StudyStorage:
    """A study's records. A list of the trials that ended here tells, while MLflow is away, which must not run again."""

    def __init__(self, workspace: Workspace, study: str) -> None:
        self.tracker = Tracker(workspace)
        self.tracker.check()
        self._workspace, self._study = workspace, study

    def find_strictly(self, ids: Collection[str]) -> dict[str, Record]:
        """Like `find`, but raises TrackingError rather than let a trial that ended here run again."""
        records = self.find(ids)
        if missing := ended_trials(self._workspace).intersection(ids) - records.keys():
            records |= self.tracker.read(missing)
        return records

    def find(self, ids: Collection[str]) -> dict[str, Record]:
        return self.tracker.read(ids, strict=False) if ids else {}

    def add(self, job: Job, record: Record) -> None:
        self.tracker.record(record, study=self._study, variant=job.variant)
        with (self._workspace.state / _ENDED).open("a", encoding="ascii") as file:
            file.write(f"{job.id}\n")

    def flush(self, jobs: Collection[Job], records: dict[str, Record]) -> None:
        """Return once MLflow has every record, and lists under this study those that came from another."""
        self.tracker.flush()
        listed = self.tracker.read_study(self._study)
        for job in jobs:
            if job.id in records and job.id not in listed:
                self.add(job, records[job.id])
        self.tracker.flush()
