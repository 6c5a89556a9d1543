"""Records that wait on disk until MLflow has them."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from filelock import FileLock

from mpsim.model.files import replacing
from mpsim.pipeline.core.stored import parse_stored
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.trial.result import Outcome

_LEAST_TO_MOST_TELLING: tuple[Outcome, ...] = ("out_of_memory", "pruned", "diverged", "finished")


def supersedes(new: Record, old: Record | None) -> bool:
    """Whether `new` says more of a trial than `old`. Between equals the first stands, so results never drift."""

    def fullness(record: Record) -> tuple[int, int]:
        return _LEAST_TO_MOST_TELLING.index(record.result.outcome), len(record.result.curve)

    return old is None or (old.result.outcome != "finished" and fullness(new) > fullness(old))


class PendingRecord(Versioned):
    """A record on its way. `studies` gives the trial's variant in each study, and `time` is when it ended."""

    record: Record
    studies: dict[str, str]
    time: float


class Outbox:
    """A folder with a file for each waiting trial. Several processes may use it at once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = FileLock(folder.with_suffix(".lock"))

    def put(self, parcel: PendingRecord) -> None:
        trial_id = parcel.record.trial.id
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._lock:
            if earlier := self._get(trial_id):
                fuller = parcel if supersedes(parcel.record, earlier.record) else earlier
                parcel = fuller.model_copy(update={"studies": earlier.studies | parcel.studies})
            with replacing(self._path(trial_id)) as scratch, scratch.open("w", encoding="utf-8") as file:
                file.write(parcel.model_dump_json())
                file.flush()
                os.fsync(file.fileno())

    def hand_over(self, trial_id: str, receive: Callable[[PendingRecord], None]) -> None:
        """A parcel leaves only after `receive` has returned, so a crash means that it is handed over again."""
        with self._lock:
            if parcel := self._get(trial_id):
                receive(parcel)
                self._path(trial_id).unlink()

    def ids(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.json"))

    def parcels(self, ids: Collection[str] | None = None) -> list[PendingRecord]:
        wanted = self.ids() if ids is None else sorted(set(self.ids()).intersection(ids))
        return [parcel for trial_id in wanted if (parcel := self._get(trial_id))]

    def _get(self, trial_id: str) -> PendingRecord | None:
        path = self._path(trial_id)
        try:
            return parse_stored(PendingRecord, path.read_bytes(), str(path), "Delete it, and the trial will run again.")
        except FileNotFoundError:
            return None

    def _path(self, trial_id: str) -> Path:
        return self.folder / f"{trial_id}.json"
