"""The searcher, the stopper and the callback through which Tune calls the runner."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ray import tune
from ray.tune import search
from ray.tune.experiment import Trial as TuneTrial

from mpsim.pipeline.core.errors import UserError

if TYPE_CHECKING:
    from .tuner import TrialRunner


class Abort(BaseException):
    """Carries an error out of Tune, which would wrap an Exception in its traceback and wait for the trials."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _Hook:
    """What the three have in common."""

    def __init__(self, runner: "TrialRunner") -> None:
        super().__init__()
        self._runner = runner

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its hooks, for a kind of resuming that is not used here

    @contextmanager
    def _aborting(self) -> Iterator["TrialRunner"]:
        try:
            yield self._runner
        except (OSError, UserError) as error:
            raise Abort(error) from None


class Searcher(_Hook, search.Searcher):
    """Gives Tune the schedule's next trial."""

    def suggest(self, trial_id: str) -> Any:
        with self._aborting() as runner:
            return runner.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        pass


class Stopper(_Hook, tune.Stopper):
    """Passes a worker's event to the runner, which says whether the trial has ended. Callbacks get the result next."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        with self._aborting() as runner:
            return runner.on_result(trial_id, result)

    def stop_all(self) -> bool:
        with self._aborting() as runner:
            runner.poll()
            return runner.is_over()


class Callback(_Hook, tune.Callback):
    """Tells the runner of the trials that have got a worker, and of those whose worker is lost."""

    def on_trial_start(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self._runner.on_worker(trial.trial_id)

    def on_trial_error(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        with self._aborting() as runner:
            runner.on_lost(trial.trial_id, trial.get_error())
