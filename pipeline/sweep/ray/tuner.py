"""Run a schedule on Ray Tune, which finds each trial a place for its allocation, and reuses their processes."""

import errno
import logging
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from mpsim.model.memory import is_gpu_memory
from mpsim.pipeline.core.environment import logger_level
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.tracking.live import LiveRuns, closing_command
from mpsim.pipeline.trial.identity import system_code
from mpsim.pipeline.trial.provenance import UNKNOWN_DEVICE, commit, provenance
from mpsim.pipeline.trial.record import Provenance, Record
from mpsim.pipeline.trial.result import Outcome, TrialResult

from .. import disk
from ..placement.allocation import Allocation, Place
from ..placement.demands import Demands
from ..placement.policy import Booking, Policy
from ..plan import Job
from ..progress import Progress
from ..schedule import Failure, Schedule
from ..signals import Interrupts
from . import hooks, reaper, tune_view
from .cluster import Cluster, is_in_use, live_nodes
from .reuse import WorkerReuse
from .worker import Completed, Event, Progressed, Raised, Ready, Started, TrialConfig, Warned, Worker, resource_request

logger = logging.getLogger(__name__)

_RETRIES = 3
_POLL_SECONDS = 2.0
_WAIT_FOR_A_NODE_SECONDS = 600.0


@dataclass
class _RunningTrial:
    """What the driver knows of a trial that it has handed to Tune."""

    job: Job
    allocation: Allocation
    provenance: Provenance
    curve: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0.0
    place: Place | None = None
    result: TrialResult | None = None


@dataclass
class _Losses:
    """The workers that a trial has lost, and the node on which it last began."""

    counted: int = 0
    excused: int = 0
    node: str | None = None


class TrialRunner:
    """Hands the schedule's trials to Tune, and the workers' events back to the schedule."""

    def __init__(
        self, schedule: Schedule, policy: Policy, cluster: Cluster, progress: Progress, interrupts: Interrupts
    ) -> None:
        self._workspace, self._schedule = schedule.plan.workspace, schedule
        self._policy, self._cluster, self._demands = policy, cluster, Demands(schedule)
        self._progress, self._interrupts = progress, interrupts
        self._running: dict[str, _RunningTrial] = {}  # by Tune's id, as is the next
        self._ended: dict[str, _RunningTrial] = {}  # those that still have their worker
        self._reuse = WorkerReuse()
        self._reuse.crowded = is_in_use()
        self._nothing_fits = False  # the policy's last answer, which stands until something changes
        self._losses: dict[str, _Losses] = defaultdict(_Losses)
        self._live = LiveRuns(schedule.storage.tracker, schedule.plan.name)
        self._table = tune_view.TrialTable()
        self._warned: set[str] = set()
        self._polled_at = self._had_a_node_at = time.monotonic()
        self._slots = self._most_slots = policy.slots

    def run(self, folder: Path, where: str) -> None:
        schedule = self._schedule
        possible = [*schedule.queue, *(schedule.plan.extreme_jobs if schedule.unplanned else [])]
        logger.info(self._policy.describe(list(map(self._demands.of, possible)), self._demands.undrawn(), where))
        disk.checkpoints(self._workspace).mkdir(parents=True, exist_ok=True)
        systems = {system_code(system).digest: system for system in self._schedule.plan.systems.values()}
        worker = tune.with_parameters(Worker, tasks=self._schedule.plan.tasks, systems=systems)
        tuner = tune.Tuner(
            tune.with_resources(worker, resource_request),
            tune_config=tune.TuneConfig(
                search_alg=hooks.Searcher(self),
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=_trial_name,
                trial_dirname_creator=_folder_name,
            ),
            run_config=tune.RunConfig(
                **tune_view.run_options(self._schedule.plan.name, folder, self._table, hooks.Callback(self)),
                stop=hooks.Stopper(self),
                # The runner retries. Tune gives a trial up at once if the worker that it reuses is dead.
                failure_config=tune.FailureConfig(max_failures=0),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        self._schedule.record_time()
        try:
            with (
                reaper.watching(then=closing_command(self._workspace)),
                self._live,
                logger_level("ray.tune", logging.CRITICAL),
            ):
                tuner.fit()
        except hooks.Abort as abort:
            raise abort.error from None
        self._schedule.record_time()

    def suggest(self, tune_id: str) -> dict[str, Any] | str | None:
        """The next trial, None for not yet, or the end. A search draws late, so that it knows the most."""
        schedule = self._schedule
        if self.is_over():
            return Searcher.FINISHED
        in_tune = len(self._running) + len(self._ended)
        if in_tune and (in_tune >= self._slots or self._nothing_fits):
            return None
        if not schedule.has_next():
            return None if schedule.running else Searcher.FINISHED
        queue, undrawn = list(map(self._demands.of, schedule.queue)), self._demands.undrawn()
        if (choice := self._policy.choose(queue, self._bookings(), undrawn, self._reuse.idle)) is None:
            self._nothing_fits = True
            return None
        job, allocation = schedule.start_next(schedule.queue[choice.position]), choice.allocation
        logger.debug(f"Handing {job.id} ({job.label}) to Tune, with {allocation}.")
        task, unplaced = schedule.plan.tasks[job.trial.task], Runtime(UNKNOWN_DEVICE, threads=allocation.cpus)
        system = job.system.build(job.trial.settings)
        self._running[tune_id] = _RunningTrial(job, allocation, provenance(system, task, unplaced))
        config = TrialConfig(
            trial=job.trial,
            allocation=allocation,
            checkpoints=disk.checkpoints(self._workspace),
            send_weights=job.keeps_weights,
        )
        self._table.include(job)
        self._reuse.requested(tune_id, allocation)
        return tune_view.config(job, config)

    def on_result(self, tune_id: str, result: dict[str, Any]) -> bool:
        """Act on the worker's event in a result, put the metrics in its place, and say whether the trial is over."""
        event = result.pop("event")  # or Tune would hold on to the weights
        running = self._running.get(tune_id) or self._ended[tune_id]
        before = len(running.curve), running.result
        if not self._is_dropped(tune_id):
            self._on_event(tune_id, event)
        heartbeat = before == (len(running.curve), running.result)
        result |= tune_view.result(running.curve, running.result, heartbeat=heartbeat)
        if not self._is_dropped(tune_id):
            return False
        if not self._reuse.release(tune_id, running.allocation):
            self._ended[tune_id] = running
            return False
        self._ended.pop(tune_id, None)
        self._nothing_fits = False
        return True

    def on_worker(self, tune_id: str) -> None:
        self._reuse.settled(tune_id)

    def _bookings(self) -> list[Booking]:
        trials = [(each, self._progress.seconds_left_of(each.job)) for each in self._running.values()]
        trials += [(each, 0.0) for each in self._ended.values()]
        return [Booking(self._demands.of(each.job), each.allocation, each.place, left) for each, left in trials]

    def _on_event(self, tune_id: str, event: Event) -> None:
        running = self._running[tune_id]
        match event:
            case Started():
                running.place, self._nothing_fits = event.place, False
                self._live.start(running.job.trial, running.job.variant, running.curve)
                self._progress.started(running.job, str(event.place))
            case Ready():
                # The node has the same code, but perhaps no checkout to name its commit.
                running.provenance = event.provenance.model_copy(update={"commit": commit()})
            case Warned():
                self._warn_once(event.message)
            case Progressed():
                running.seconds = event.seconds
                self._progress.progressed(running.job, event.fraction, event.seconds, event.epoch)
                if event.epoch:
                    running.curve.append(event.epoch)
                    if self._schedule.should_prune(running.job, event.epoch) and event.fraction < 1:
                        self._stop_early(tune_id, "pruned")
            case Completed() if _lacked_gpu_memory(running, event.result):
                self._on_lack_of_gpu_memory(tune_id, event.result)
            case Completed():
                self._complete(tune_id, event.result, event.weights)
            case Raised() if event.errno in (errno.ENOSPC, errno.EDQUOT):
                raise OSError(event.errno, event.reason)
            case Raised():
                self._warn_once(event.traceback)
                self._fail(tune_id, Failure(event.reason, event.traceback))

    def _on_lack_of_gpu_memory(self, tune_id: str, result: TrialResult) -> None:
        running = self._running[tune_id]
        job, allocation = running.job, running.allocation
        if self._policy.more_to_give(allocation, running.place):
            self._demands.double_share(job, allocation.per_card)
            self._live.abort(job.id, "KILLED", "It ran out of memory on its share of a GPU.")
            self._progress.ran_out(job, allocation.gpus)
            self._schedule.requeue(self._running.pop(tune_id).job)
        else:
            self._demands.forget(job)
            self._complete(tune_id, result, {})

    def on_lost(self, tune_id: str, error: Exception | None) -> None:
        """Queue a trial again whose worker died, or end it once its retries are used up."""
        self._ended.pop(tune_id, None)
        self._reuse.settled(tune_id)
        self._look_at_nodes()
        if self._is_dropped(tune_id):
            return
        job, place = self._running[tune_id].job, self._running[tune_id].place
        losses, node = self._losses[job.id], place.node if place else None
        # A worker that died while idle is no fault of the next trial, and there is at most one such for each slot.
        if excused := node is None and losses.excused < self._most_slots:
            losses.excused += 1
        else:
            losses.counted, losses.node = losses.counted + 1, node or losses.node
        lost = f"its worker was lost {losses.counted} times"
        if losses.counted <= _RETRIES:
            self._live.abort(job.id, "KILLED", "Its worker was lost.")
            self._progress.lost(job, excused=excused)
            self._schedule.requeue(self._running.pop(tune_id).job)
        elif losses.node in {each.name for each in live_nodes()}:  # the kernel and SLURM kill for memory silently
            self._stop_early(tune_id, "out_of_memory", f"{lost} on a node that lives, most likely killed for memory")
        else:
            self._fail(tune_id, Failure(f"{lost}. {str(error).strip().splitlines()[-1]}" if error else lost))

    def poll(self) -> None:
        """Check for signals, a full disk and a changed cluster. Tune calls this at each turn of its loop."""
        self._interrupts.check()
        # With trials that wait for a GPU, cores may stay idle.
        self._progress.refresh(len(self._running) if self._nothing_fits else self._slots)
        if (now := time.monotonic()) < self._polled_at + _POLL_SECONDS:
            return
        self._polled_at = now
        disk.check_free_space(self._workspace)
        self._look_at_nodes()
        if self._slots and all(any(map(each.slots, self._policy.nodes)) for each in self._reuse.awaited):
            self._had_a_node_at = now
        elif now > self._had_a_node_at + _WAIT_FOR_A_NODE_SECONDS:
            raise UserError("No node that fits a trial has come back. Start one; the same command resumes.")

    def is_over(self) -> bool:
        return self._schedule.check_time()

    def _is_dropped(self, tune_id: str) -> bool:
        """Whether the trial has ended, or the schedule has given it up as its time ran out."""
        return tune_id not in self._running or self._running[tune_id].job.id not in self._schedule.running

    def _look_at_nodes(self) -> None:
        self._policy.set_nodes(self._cluster.nodes())
        self._nothing_fits = False
        if (slots := self._policy.slots) != self._slots:
            logger.info(f"The cluster has changed, and now holds {slots} trial(s) at a time.")
            self._reuse.crowded |= slots < self._slots
            self._slots, self._most_slots = slots, max(slots, self._most_slots)

    def _stop_early(self, tune_id: str, outcome: Outcome, problem: str | None = None) -> None:
        running = self._running[tune_id]
        result = TrialResult(outcome=outcome, curve=running.curve, seconds=running.seconds, problem=problem)
        self._complete(tune_id, result, {})

    def _complete(self, tune_id: str, result: TrialResult, weights: dict[str, bytes]) -> None:
        running = self._running.pop(tune_id)
        job, running.result = running.job, result
        self._live.finish(job.id)
        try:
            if weights:
                disk.store_weights(self._workspace, job.id, weights)
        finally:  # a disk too full for the weights may still hold the result
            self._schedule.complete(job, Record(trial=job.trial, result=result, provenance=running.provenance))
        disk.drop_checkpoints(self._workspace, [job.id])
        self._progress.ended(job)

    def _fail(self, tune_id: str, failure: Failure) -> None:
        job = self._running.pop(tune_id).job
        self._live.abort(job.id, "FAILED", failure.reason)
        self._schedule.fail(job, failure)
        self._progress.ended(job)

    def _warn_once(self, message: str) -> None:
        if message and message not in self._warned:
            self._warned.add(message)
            logger.warning(message)


def _lacked_gpu_memory(running: _RunningTrial, result: TrialResult) -> bool:
    return bool(running.allocation.gpus) and result.outcome == "out_of_memory" and is_gpu_memory(result.problem or "")


def _trial_name(trial: TuneTrial) -> str:
    return str(trial.config["id"])


def _folder_name(trial: TuneTrial) -> str:
    return f"{_trial_name(trial)}_{trial.trial_id}"  # a trial whose worker was lost has several
