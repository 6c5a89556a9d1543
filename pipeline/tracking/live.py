"""Running trials as MLflow runs whose curves grow. They are a view: no record is ever read from them.

As a script, it closes the runs that a killed sweep left in the workspace that it is given.
"""

import logging
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.trial.trial import Trial
from mpsim.pipeline.workspace.paths import Workspace

from .client import client_environment
from .runs import Run
from .store import Store
from .tracker import Tracker

logger = logging.getLogger(__name__)

_UPDATE_SECONDS = 1.0
_SHOWN_AFTER_SECONDS = 2.0  # so that a short trial costs nothing more
_CLOSE_SECONDS = 5.0  # how long the end of a sweep waits for a server


@dataclass
class _LiveTrial:
    """A running trial, and how many `epochs` of its `curve` its run shows."""

    trial: Trial
    variant: str
    curve: list[dict[str, float]]
    started: float = field(default_factory=time.time)
    run: Run | None = None
    epochs: int = 0
    failure: tuple[str, str] | None = None  # its status and note

    @property
    def has_news(self) -> bool:
        """Whether there is something that MLflow does not show yet."""
        if self.run is None:
            return not self.failure and time.time() > self.started + _SHOWN_AFTER_SECONDS
        return bool(self.failure) or len(self.curve) > self.epochs


class LiveRuns:
    """Keeps MLflow up with a sweep's running trials, from a thread. Leaving the block closes the runs still open."""

    def __init__(self, tracker: Tracker, study: str) -> None:
        self._tracker, self._study = tracker, study
        self._trials: dict[str, _LiveTrial] = {}
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._held = ExitStack()
        self._environment = client_environment()

    def __enter__(self) -> Self:
        self._environment.__enter__()  # or the thread would add and remove variables while others list them
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        try:
            self._thread.join(self._tracker.write_timeout(_CLOSE_SECONDS))
        finally:
            self._environment.__exit__(None, None, None)

    def start(self, trial: Trial, variant: str, curve: list[dict[str, float]]) -> None:
        """Show a trial. The caller goes on appending its epochs to `curve`."""
        self._trials[trial.id] = _LiveTrial(trial, variant, curve)

    def finish(self, trial_id: str) -> None:
        """Leave a trial's run to its record. Call this before recording."""
        self._trials.pop(trial_id, None)

    def abort(self, trial_id: str, status: str, note: str) -> None:
        """Close the run of a trial that has no record."""
        if live := self._trials.get(trial_id):
            live.failure = status, note

    def _follow(self) -> None:
        with self._held:
            while not self._leaving.wait(_UPDATE_SECONDS):
                for trial_id, live in self._trials.copy().items():
                    if live.has_news and not self._leaving.is_set():
                        self._attempt(partial(self._update, trial_id, live))
        self._attempt(lambda _: self._tracker.close_abandoned())

    def _attempt(self, write: Callable[[Store], None]) -> None:
        try:
            self._tracker.attempt(write)
        except (OSError, UserError) as error:  # a full disk is the sweep's to report
            logger.debug(f"MLflow does not show a running trial: {error}")

    def _update(self, trial_id: str, live: _LiveTrial, store: Store) -> None:
        if self._trials.get(trial_id) is not live:  # recorded meanwhile
            return
        if live.run is None:
            if store.sweep is None:
                self._tracker.close_abandoned()
                self._held.enter_context(self._tracker.sweeping())
            live.run = store.open_run(live.trial, self._study, live.variant, live.started)
        curve = live.curve.copy()
        store.extend_curve(live.run, curve, live.epochs)
        live.epochs = len(curve)
        if live.failure and store.sweep:
            store.close_runs(store.sweep, *live.failure, trial_id=trial_id)
            live.run = None


def closing_command(workspace: Workspace) -> list[str]:
    """The command that closes the runs of this workspace's killed sweeps."""
    return [sys.executable, "-P", "-m", __name__, str(workspace.root.absolute())]


if __name__ == "__main__":
    with suppress(UserError, OSError):  # the next sweep or `mpsim ui` tries again
        Tracker(Workspace(Path(sys.argv[1]))).flush(seconds=0)
