"""Run a schedule's trials on Ray Tune, which finds a node for each and reuses their processes."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from mpsim.model.memory import is_gpu_memory
from mpsim.pipeline.core.environment import logger_level
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.stats.ranking import TIMES
from mpsim.pipeline.tracking.live import LiveRuns, closing_command
from mpsim.pipeline.trial.identity import system_code
from mpsim.pipeline.trial.result import TrialResult

from .. import disk
from ..placement import Allocation, Placement
from ..progress import Attempt, Progress
from ..run_job import Completed, Progressed, Raised, Ready
from ..runner import Runner, uses_gpu
from ..schedule import Schedule
from ..signals import Interrupts
from . import reaper, view
from .session import check_installations, cluster_address, is_in_use, live_nodes
from .worker import Assignment, Event, Started, Warned, Worker, resource_request

logger = logging.getLogger(__name__)

_RETRIES = 3
_POLL_SECONDS = 2.0
_START_SECONDS = 30.0  # a trial that has no worker by then is waiting for resources, which others may hold for long
_WAIT_FOR_A_NODE_SECONDS = 600.0


@dataclass
class _Dispatched:
    """An attempt that Tune has. It keeps its worker for a while after it is `over`."""

    attempt: Attempt
    allocation: Allocation
    asked_at: float
    needs_process: bool  # false if it gets the worker of a trial that has just ended
    has_worker: bool = False
    node: str | None = None
    over: bool = False
    result: TrialResult | None = None


@dataclass
class _Losses:
    """The workers that a trial has lost, and the node on which it last began."""

    counted: int = 0
    excused: int = 0
    node: str | None = None


class TuneRunner(Runner):
    """Hands a schedule's trials to Tune, and acts on their workers' events. Ray must be connected."""

    def __init__(
        self, schedule: Schedule, progress: Progress, interrupts: Interrupts, max_concurrent: int | None
    ) -> None:
        super().__init__(schedule, progress, interrupts)
        self._uses_gpu = cache(uses_gpu)
        self._placement = self._place(max_concurrent)
        self._live = LiveRuns(schedule.tracker, schedule.plan.name)
        self._trials: dict[str, _Dispatched] = {}  # by Tune's id
        self._losses: dict[str, _Losses] = defaultdict(_Losses)  # by mpsim's
        self._idle: Allocation | None = None  # of the worker that Tune has just got back
        self._crowded = is_in_use()  # whether trials may have to wait for resources
        self._slots = self._most_slots = self._placement.slots
        self._polled_at = self._had_a_node_at = time.monotonic()

    def run(self, scratch: Path) -> None:
        """Return once the schedule has no more trials. Tune's own files go to `scratch`, unless the user keeps them."""
        plan = self.plan
        systems = {system_code(system).digest: system for system in plan.systems.values()}
        worker = tune.with_parameters(Worker, tasks=plan.tasks, systems=systems)
        tuner = tune.Tuner(
            tune.with_resources(worker, resource_request),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(self),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=view.trial_name,
                trial_dirname_creator=view.folder_name,
            ),
            run_config=tune.RunConfig(
                **view.run_options(plan, scratch, _Callback(self)),
                stop=_Stopper(self),
                # The runner retries. Tune gives a trial up at once if the worker that it reuses is dead.
                failure_config=tune.FailureConfig(max_failures=0),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        self.schedule.record_time()
        try:
            with (
                self.progress.bars(),
                reaper.watching(then=closing_command(plan.workspace)),
                self._live,
                logger_level("ray.tune", logging.CRITICAL),
            ):
                tuner.fit()
        except _Abort as abort:
            raise abort.error from None
        self.schedule.record_time()

    def suggest(self, tune_id: str) -> dict[str, Any] | str | None:
        """The next trial's config, None for not yet, or the end. A search draws late, so that it knows the most."""
        schedule = self.schedule
        if schedule.check_time():
            return Searcher.FINISHED
        if self._trials and len(self._trials) >= self._slots:
            return None
        if not schedule.has_next():
            return None if schedule.running else Searcher.FINISHED
        running = [trial.allocation for trial in self._trials.values()]
        allocations = {uses: self._placement.allocation(uses_gpu=uses) for uses in (False, True)}
        # While nothing runs there is always a next trial, which may have to wait for a node.
        fits = {uses: not running or self._placement.has_room(each, running) for uses, each in allocations.items()}
        job = next((job for job in schedule.queue if fits[self._uses_gpu(job)]), None)
        if job is None:
            return None
        attempt, allocation = self.start(job), allocations[self._uses_gpu(job)]
        logger.debug(f"Handing {job.id} ({job.label}) to Tune, with {allocation}.")
        self._trials[tune_id] = _Dispatched(attempt, allocation, time.monotonic(), allocation != self._idle)
        self._idle = None
        return view.config(job, Assignment(request=self.request(job), allocation=allocation))

    def on_worker(self, tune_id: str) -> None:
        self._trials[tune_id].has_worker = True

    def on_result(self, tune_id: str, result: dict[str, Any]) -> bool:
        """Act on the worker's event in a result, put the metrics in its place, and say whether Tune is to end it."""
        event = result.pop("event")  # or Tune would hold on to the weights
        trial = self._trials[tune_id]
        before = len(trial.attempt.curve), trial.result
        if not (trial.over or self.schedule.check_time()):
            self._on_event(trial, event)
        heartbeat = before == (len(trial.attempt.curve), trial.result)
        result |= view.result(trial.attempt.curve, trial.result, heartbeat=heartbeat)
        if not trial.over or self._awaits_a_process():
            return False
        self._idle = self._trials.pop(tune_id).allocation
        return True

    def on_lost(self, tune_id: str, error: Exception | None) -> None:
        """Queue a trial again whose worker died, or end it once its retries are used up."""
        trial = self._trials.pop(tune_id, None)
        self._look_at_nodes()
        if trial is None or trial.over or self.schedule.check_time():
            return
        job = trial.attempt.job
        losses = self._losses[job.id]
        # A worker that died while idle is no fault of the next trial, and there is at most one such for each slot.
        if trial.node is None and losses.excused < self._most_slots:
            losses.excused += 1
            logger.info(f"A worker was lost before {job.id} ({job.label}) began. Taking another.")
            self._retry(trial, "Its worker was lost.")
            return
        losses.counted, losses.node = losses.counted + 1, trial.node or losses.node
        lost = f"its worker was lost {losses.counted} times"
        if losses.counted <= _RETRIES:
            logger.warning(f"Lost the worker of {job.id} ({job.label}). Trying again.")
            self._retry(trial, "Its worker was lost.")
        elif losses.node in {node.name for node in self._placement.nodes}:
            # The kernel and SLURM kill for memory without a word.
            problem = f"{lost} on a node that lives, most likely killed for memory"
            self._end(trial, Completed(trial.attempt.stopped("out_of_memory", problem)))
        else:
            self._end(trial, Raised(f"{lost}. {str(error).strip().splitlines()[-1]}" if error else lost))

    def poll(self) -> bool:
        """Check for signals, a full disk and a changed cluster, and return whether the schedule's time is up."""
        self.interrupts.check()
        self.progress.refresh([trial.attempt for trial in self._trials.values()])
        now = time.monotonic()
        if now > self._polled_at + _POLL_SECONDS:
            self._polled_at = now
            disk.check_free_space(self.workspace)
            self._look_at_nodes()
            waiting = [trial.allocation for trial in self._trials.values() if not trial.has_worker]
            if self._slots and all(map(self._placement.slots_for, waiting)):
                self._had_a_node_at = now
            elif now > self._had_a_node_at + _WAIT_FOR_A_NODE_SECONDS:
                raise UserError("No node that fits a trial has come back. Start one; the same command resumes.")
        return self.schedule.check_time()

    def _place(self, max_concurrent: int | None) -> Placement:
        """Check that the nodes can run the study, and log how they will."""
        schedule, address, nodes = self.schedule, cluster_address(), live_nodes()
        study = schedule.plan.study
        gpu_trials: float = sum(map(self._uses_gpu, schedule.queue))
        if schedule.unplanned and any(map(self._uses_gpu, schedule.plan.extreme_jobs)):
            gpu_trials += max(1, schedule.unplanned - len(study.seeds))  # the winner's runs wait for all the others
        if study.second_objective in TIMES:
            gpu_trials = min(gpu_trials, 1)  # trials that are ranked by their speed each get a whole GPU
        placement = Placement(
            study.resources,
            nodes,
            weight_bytes=schedule.largest_weights,
            gpu_trials=gpu_trials,
            jobs=max_concurrent,
            forced=not address,
        )
        where = "this machine"
        if address:
            check_installations(placement.usable_nodes)
            where = f"{len(placement.usable_nodes)} of {len(nodes)} node(s) at {address}"
        logger.info(placement.describe(where))
        return placement

    def _on_event(self, trial: _Dispatched, event: Event) -> None:
        job = trial.attempt.job
        match event:
            case Started():
                trial.node, trial.attempt.has_begun = event.node, True
                self._live.start(job.trial, job.variant, trial.attempt.curve)
                if cluster_address() or any(node.has.gpus for node in self._placement.nodes):
                    logger.info(f"Started {job.id} on {event}: {job.label}")
            case Warned():
                self.warn_once(event.message)
            case Ready() | Progressed():
                if self.note(trial.attempt, event):
                    self._end(trial, Completed(trial.attempt.stopped("pruned")))
            case Completed() if _lacked_gpu_memory(trial, event.result):
                if self._placement.double_share(job.id, trial.allocation):
                    share = f"{trial.allocation.gpus:.2g} of a GPU"
                    logger.info(f"{job.id} ({job.label}) ran out of memory with {share}. Trying again with more.")
                    self._retry(trial, "It ran out of memory on its share of a GPU.")
                else:
                    self._end(trial, event)
            case Completed() | Raised():
                self._end(trial, event)

    def _end(self, trial: _Dispatched, ending: Completed | Raised) -> None:
        trial.over = True
        if isinstance(ending, Completed):
            trial.result = ending.result
            self._live.finish(trial.attempt.job.id)
        else:
            self._live.abort(trial.attempt.job.id, "FAILED", ending.reason)
        self.end(trial.attempt, ending)

    def _retry(self, trial: _Dispatched, reason: str) -> None:
        trial.over = True
        self._live.abort(trial.attempt.job.id, "KILLED", reason)
        self.schedule.requeue(trial.attempt.job)

    def _awaits_a_process(self) -> bool:
        """Whether a trial is about to get a new process. Until it has, ended trials must keep their workers.

        Tune would give it a worker that comes back and end the new process, or else end that worker. Either way the
        next trial would need a new process too, and with short trials that never stops.
        """
        asked_at = [trial.asked_at for trial in self._trials.values() if trial.needs_process and not trial.has_worker]
        if asked_at and time.monotonic() > min(asked_at) + _START_SECONDS:
            self._crowded = True
        return bool(asked_at) and not self._crowded

    def _look_at_nodes(self) -> None:
        self._placement.nodes = live_nodes()
        slots = self._placement.slots
        if slots != self._slots:
            logger.info(f"The cluster has changed, and now holds {slots} trial(s) at a time.")
            self._crowded |= slots < self._slots
            self._slots, self._most_slots = slots, max(slots, self._most_slots)


def _lacked_gpu_memory(trial: _Dispatched, result: TrialResult) -> bool:
    return bool(trial.allocation.gpus) and result.outcome == "out_of_memory" and is_gpu_memory(result.problem or "")


class _Abort(BaseException):
    """Carries an error out of Tune, which would wrap an Exception in its traceback and wait for the trials."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@contextmanager
def _aborting() -> Iterator[None]:
    try:
        yield
    except (OSError, UserError) as error:
        raise _Abort(error) from None


class _Hook:
    """An object through which Tune calls the runner."""

    def __init__(self, runner: TuneRunner) -> None:
        super().__init__()
        self._runner = runner

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its hooks, for a kind of resuming that is not used here


class _Searcher(_Hook, Searcher):
    """Gives Tune the schedule's next trial."""

    @_aborting()
    def suggest(self, trial_id: str) -> Any:
        return self._runner.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        pass


class _Stopper(_Hook, tune.Stopper):
    """Passes on each result before Tune's callbacks see it, and polls at each turn of Tune's loop."""

    @_aborting()
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return self._runner.on_result(trial_id, result)

    @_aborting()
    def stop_all(self) -> bool:
        return self._runner.poll()


class _Callback(_Hook, tune.Callback):
    """Tells the runner of the trials that have got a worker, and of those whose worker is lost."""

    def on_trial_start(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self._runner.on_worker(trial.trial_id)

    @_aborting()
    def on_trial_error(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self._runner.on_lost(trial.trial_id, trial.get_error())
