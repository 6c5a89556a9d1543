"""Records that wait on disk until MLflow has them."""

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from mpsim.model.files import replacing
from mpsim.pipeline.core.locks import file_lock
from mpsim.pipeline.core.stored import parse_stored
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.result import Outcome

_LEAST_TO_MOST_COMPLETE: tuple[Outcome, ...] = ("out_of_memory", "pruned", "diverged", "finished")


def supersedes(new: Record, old: Record | None) -> bool:
    """Whether `new` says more of a trial than `old`. Between equals the first stands, so results never drift."""

    def completeness(record: Record) -> tuple[int, int]:
        return _LEAST_TO_MOST_COMPLETE.index(record.result.outcome), len(record.result.curve)

    return old is None or (old.result.outcome != "finished" and completeness(new) > completeness(old))


def most_complete(records: Iterable[Record]) -> dict[str, Record]:
    """By trial id, the record that supersedes the others."""
    best: dict[str, Record] = {}
    for record in records:
        if supersedes(record, best.get(record.trial.id)):
            best[record.trial.id] = record
    return best


class PendingRecord(Versioned):
    """A record that MLflow lacks. `studies` gives the trial's variant in each study, and `time` is when it ended."""

    record: Record
    studies: dict[str, str]
    time: float


class Outbox:
    """A folder with a file for each waiting trial. Several processes may use it at once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = folder.with_suffix(".lock")

    def put(self, pending: PendingRecord) -> None:
        trial_id = pending.record.trial.id
        self.folder.mkdir(parents=True, exist_ok=True)
        with file_lock(self._lock):
            if earlier := self._get(trial_id):
                fuller = pending if supersedes(pending.record, earlier.record) else earlier
                pending = fuller.model_copy(update={"studies": earlier.studies | pending.studies})
            with replacing(self._path(trial_id)) as scratch, scratch.open("w", encoding="utf-8") as file:
                file.write(pending.model_dump_json())
                file.flush()
                os.fsync(file.fileno())

    def deliver(self, trial_id: str, receive: Callable[[PendingRecord], None]) -> None:
        """Pass a record to `receive`, and only then delete it: after a crash, it is delivered again."""
        with file_lock(self._lock):
            if pending := self._get(trial_id):
                receive(pending)
                self._path(trial_id).unlink()

    def ids(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.json"))

    def pending(self, ids: Collection[str] | None = None) -> list[PendingRecord]:
        wanted = self.ids() if ids is None else sorted(set(self.ids()).intersection(ids))
        return list(filter(None, map(self._get, wanted)))

    def _get(self, trial_id: str) -> PendingRecord | None:
        path = self._path(trial_id)
        try:
            return parse_stored(PendingRecord, path.read_bytes(), str(path), "Delete it, and the trial will run again.")
        except FileNotFoundError:
            return None

    def _path(self, trial_id: str) -> Path:
        return self.folder / f"{trial_id}.json"
