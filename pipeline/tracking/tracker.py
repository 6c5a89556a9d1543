"""Record trials and read them back, whether MLflow has them yet or they wait in the outbox."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.locks import file_lock, is_locked
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.trial.record import Record
from mpsim.pipeline.workspace.paths import Workspace

from .client import Location, Refused, TrackingError, prefixes
from .outbox import Outbox, PendingRecord, most_complete
from .store import Store

logger = logging.getLogger(__name__)

_BACK_OFF_SECONDS = 20.0  # how long a store that failed is left alone, so that a sweep seldom waits for it
_RETRY_SECONDS = 1.0


class Tracker:
    """A workspace's records. Making one costs nothing, and reading creates no store."""

    def __init__(self, workspace: Workspace) -> None:
        self._store = Store(Location.of(workspace))
        self._outbox = Outbox(workspace.state / "outbox")
        self._leases = workspace.state / "live"  # a file for each sweep that may have runs open, locked while it lives
        self._failed_at: float | None = None
        self._writing = threading.Lock()  # a sweep's running trials are shown from a thread

    def check(self) -> None:
        """Refuse a damaged store or a bad prefix, before any work is spent. This needs no MLflow."""
        prefixes(self._store.location)
        self._store.check()

    def record(self, record: Record, *, study: str, variant: str) -> None:
        """Keep a record on disk, and pass it on to MLflow if that answers. Only a failing disk raises.

        A trial has one run. Recording it again adds it to `study`, and replaces its result only by a fuller one.
        """
        self._outbox.put(PendingRecord(record=record, studies={study: variant}, time=time.time()))
        self.attempt(lambda _: self._deliver())

    def attempt(self, write: Callable[[Store], None]) -> None:
        """Write to the store, unless it has failed of late. A failure is only a warning."""
        if self._backing_off:
            return
        with self._writing:
            if self._backing_off:
                return
            if self._failed_at is not None:
                self._failed_at = time.monotonic()  # so that no other thread waits for this try
            try:
                write(self._store)
                self._failed_at = None
            except TrackingError as error:
                self._back_off(error)

    def write_timeout(self, seconds: float) -> float | None:
        """How long to wait for a write: up to `seconds` for a server, and not at all for a store that is away."""
        if self._store.location.remote:
            return seconds if self._failed_at is None else 0
        return None

    @contextmanager
    def sweeping(self) -> Iterator[None]:
        """The runs that are opened in the block are this process's. After it, they count as abandoned."""
        self._leases.mkdir(parents=True, exist_ok=True)
        lease = self._leases / f"{uuid.uuid4().hex}.{self._lease_suffix}"
        with file_lock(lease.with_suffix(".lock")):
            lease.touch()
            self._store.sweep = lease.stem
            try:
                yield
            finally:
                self._store.sweep = None

    def close_abandoned(self) -> None:
        """Mark as killed the runs that this workspace's ended sweeps left open."""
        for lease in self._leases.glob(f"*.{self._lease_suffix}"):
            lock = lease.with_suffix(".lock")
            if not is_locked(lock):
                self._store.close_runs(lease.stem, "KILLED", "The sweep was stopped before this trial ended.")
                lease.unlink(missing_ok=True)
                lock.unlink(missing_ok=True)

    def latest_experiment(self) -> str | None:
        return self._store.latest_experiment()

    def read(self, ids: Collection[str] | None = None, *, strict: bool = True) -> dict[str, Record]:
        """Whole records by trial id, waiting ones included: those of `ids` that exist, or all.

        A store that is away raises TrackingError or, without `strict`, leaves just the waiting records.
        """
        waiting = self._outbox.pending(ids)
        return self._merged(waiting, lambda: self._store.read(ids), strict)

    def read_study(self, study: str, *, strict: bool = True) -> dict[str, Record]:
        """Like `read`, for every trial that was ever recorded with this study."""
        waiting = [pending for pending in self._outbox.pending() if study in pending.studies]
        return self._merged(waiting, lambda: self._store.read_study(study), strict)

    def studies(self) -> dict[str, dict[str, str]]:
        """For each study, by its safe name: the id of every trial that was ever recorded with it, and its variant."""
        waiting = [
            (safe_name(study), pending.record.trial.id, variant)
            for pending in self._outbox.pending()
            for study, variant in pending.studies.items()
        ]
        studies: dict[str, dict[str, str]] = {}
        for study, trial_id, variant in [*self._store.memberships(), *waiting]:
            studies.setdefault(study, {}).setdefault(trial_id, variant)
        return studies

    def deleted(self) -> set[str]:
        """The ids of the trials whose runs someone has deleted in MLflow."""
        return self._store.deleted()

    def find(self, prefix: str) -> Record:
        """The record of the trial whose id is `prefix`, or starts with it."""
        waiting = [pending for pending in self._outbox.pending() if pending.record.trial.id.startswith(prefix)]
        found = self._merged(waiting, lambda: self._store.read_prefix(prefix), strict=True)
        if not found:
            raise UserError(f"No trial '{prefix}' is recorded. reports/ and `mpsim ui` list the ids.")
        if len(found) > 1:
            raise UserError(f"Several trials start with '{prefix}', such as {' and '.join(sorted(found)[:2])}.")
        return found.popitem()[1]

    def waiting(self) -> int:
        """How many records are not in MLflow yet."""
        return len(self._outbox.ids())

    def flush(self, seconds: float = 60.0) -> None:
        """Pass on waiting records and close abandoned runs. Raises TrackingError if that fails for `seconds`."""
        deadline, announced = time.monotonic() + seconds, False
        while True:
            try:
                self._deliver()
                self._failed_at = None
                return
            except TrackingError as error:
                if isinstance(error, Refused) or time.monotonic() + _RETRY_SECONDS > deadline:
                    raise TrackingError(
                        f"{error}\nNot recorded yet: {self.waiting()} trial(s), safe in {self._outbox.folder}. "
                        "Run the same command again once MLflow works; they will not be trained again."
                    ) from None
            if not announced:
                logger.info(f"Waiting up to {seconds:.0f} s for MLflow at {self._store.location}.")
                announced = True
            time.sleep(_RETRY_SECONDS)

    def _deliver(self) -> None:
        self.close_abandoned()
        for trial_id in self._outbox.ids():
            self._outbox.deliver(trial_id, self._store.write)

    def _merged(
        self, waiting: list[PendingRecord], stored: Callable[[], dict[str, Record]], strict: bool
    ) -> dict[str, Record]:
        # The outbox was read first: a record that another process delivers meanwhile is then seen at least once.
        try:
            records = stored() if strict or not self._backing_off else {}
        except TrackingError as error:
            if strict:
                raise
            self._back_off(error)
            records = {}
        return most_complete([*records.values(), *(pending.record for pending in waiting)]) if waiting else records

    @property
    def _lease_suffix(self) -> str:
        """A copy of the workspace has the leases unlocked, and must leave the original's runs on a server alone."""
        location = self._store.location
        return value_digest([str(location), str(self._leases.resolve())]) if location.remote else "sqlite"

    @property
    def _backing_off(self) -> bool:
        return self._failed_at is not None and time.monotonic() < self._failed_at + _BACK_OFF_SECONDS

    def _back_off(self, error: TrackingError) -> None:
        if self._failed_at is None:
            logger.warning(f"{error}\nResults wait in {self._outbox.folder} meanwhile.")
        self._failed_at = time.monotonic()
