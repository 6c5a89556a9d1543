"""Run a schedule on Ray Tune, which places the trials, reuses their processes and retries those that it loses."""

import errno
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.trial.identity import system_code
from mpsim.pipeline.trial.provenance import commit, provenance
from mpsim.pipeline.trial.record import Provenance, Record
from mpsim.pipeline.trial.result import Outcome, Result
from mpsim.pipeline.workspace.paths import Workspace

from .. import scratch
from ..plan import Job
from ..progress import Progress
from ..schedule import Schedule
from ..signals import Interrupts
from .allocation import Allocation
from .cluster import live_nodes
from .worker import Advanced, Ended, Failed, News, Order, Started, Worker

logger = logging.getLogger(__name__)

_RETRIES = 3
_LOOK_AROUND_SECONDS = 2.0
_WAIT_FOR_A_NODE_SECONDS = 600.0


@dataclass
class _Attempt:
    job: Job
    provenance: Provenance
    curve: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0.0
    node: str | None = None


class Tuner:
    """The driver's side of a running sweep."""

    def __init__(
        self,
        workspace: Workspace,
        schedule: Schedule,
        share: Allocation,
        jobs: int | None,
        progress: Progress,
        interrupts: Interrupts,
    ) -> None:
        self._workspace, self._schedule, self._share, self._jobs = workspace, schedule, share, jobs
        self._progress, self._interrupts = progress, interrupts
        self._attempts: dict[str, _Attempt] = {}
        self._warned: set[str] = set()
        self._looked_at = self._had_a_node_at = time.monotonic()
        self.slots = self._count_slots()

    def run(self, folder: Path) -> None:
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        scratch.checkpoints(self._workspace).mkdir(parents=True, exist_ok=True)
        wanted = {"CPU": self._share.cpus, "GPU": self._share.gpus, "memory": self._share.memory}
        systems = {system_code(system).digest: system for system in self._schedule.plan.systems.values()}
        worker = tune.with_parameters(Worker, tasks=self._schedule.plan.tasks, systems=systems)
        tuner = tune.Tuner(
            tune.with_resources(worker, tune.PlacementGroupFactory([{k: v for k, v in wanted.items() if v}])),
            tune_config=tune.TuneConfig(
                search_alg=_Offers(self), num_samples=-1, reuse_actors=True, trial_dirname_creator=_folder_name
            ),
            run_config=tune.RunConfig(
                name=folder.name,
                storage_path=str(folder / "tune"),
                stop=_Listener(self),
                callbacks=[_Watcher(self)],
                failure_config=tune.FailureConfig(max_failures=_RETRIES),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        )
        self._schedule.book_time()
        try:
            tuner.fit()
        except _Halt as halt:
            raise halt.error from None
        self._schedule.book_time()

    def offer(self, tune_id: str) -> dict[str, Any] | str | None:
        """The next trial, None for not yet, or the end. A search draws late, so that it knows the most."""
        schedule = self._schedule
        if len(schedule.running) >= max(self.slots, 1):
            return None
        if not schedule.has_next():
            return None if schedule.running else Searcher.FINISHED
        job = schedule.start_next()
        unplaced = Runtime(device="unknown", threads=self._share.cpus)
        self._attempts[tune_id] = _Attempt(
            job, provenance(job.system.build(job.trial.settings), schedule.plan.tasks[job.trial.task], unplaced)
        )
        order = Order(
            trial=job.trial,
            threads=self._share.cpus,
            gpu_share=self._share.gpus,
            checkpoints=scratch.checkpoints(self._workspace),
            send_weights=job.keeps_weights,
        )
        return {"order": order.model_dump_json()}

    def hear(self, tune_id: str, news: News) -> bool:
        """Act on a worker's news, and say whether its trial is over."""
        attempt = self._attempts[tune_id]
        match news:
            case Started():
                # The node has the same code, but perhaps no checkout to name its commit.
                attempt.provenance, attempt.curve = news.provenance.model_copy(update={"commit": commit()}), []
                attempt.node = news.node
                self._warn_once(news.warning)
                self._progress.started(attempt.job, " GPU ".join([news.node, *news.gpus]))
            case Advanced():
                attempt.seconds = news.seconds
                self._progress.advanced(attempt.job, news.share, news.seconds)
                if news.epoch:
                    attempt.curve.append(news.epoch)
                    if self._schedule.prunes(attempt.job, news.epoch) and news.share < 1:
                        self._cut_short(tune_id, "pruned")
            case Ended():
                self._complete(tune_id, news.result, news.weights)
            case Failed() if news.errno in (errno.ENOSPC, errno.EDQUOT):
                raise OSError(news.errno, news.reason)
            case Failed():
                self._warn_once(news.trace)
                self._fail(tune_id, news.reason)
        return tune_id not in self._attempts

    def retry(self, tune_id: str) -> None:
        self._progress.lost(self._attempts[tune_id].job)

    def give_up(self, tune_id: str, error: str) -> None:
        """The kernel and SLURM kill for memory without a word, so a worker that keeps dying is taken to lack it."""
        lost = f"its worker was lost {_RETRIES + 1} times"
        if self._attempts[tune_id].node in {node.name for node in live_nodes()}:
            self._cut_short(tune_id, "out_of_memory", f"{lost} on a node that lives, most likely killed for memory")
        else:
            self._fail(tune_id, f"{lost}. {error.strip().splitlines()[-1]}")

    def look_around(self) -> None:
        self._interrupts.check()
        self._progress.refresh(self.slots)
        if (now := time.monotonic()) < self._looked_at + _LOOK_AROUND_SECONDS:
            return
        self._looked_at = now
        scratch.check_free_space(self._workspace)
        if (slots := self._count_slots()) != self.slots:
            logger.info(f"The cluster has changed, and now holds {slots} trial(s) at a time.")
            self.slots = slots
        if slots:
            self._had_a_node_at = now
        elif now > self._had_a_node_at + _WAIT_FOR_A_NODE_SECONDS:
            raise UserError("No node that fits a trial has come back. Start one; the same command resumes.")

    def _count_slots(self) -> int:
        slots = sum(map(self._share.slots, live_nodes()))
        return min(slots, self._jobs or slots)

    def _cut_short(self, tune_id: str, outcome: Outcome, problem: str | None = None) -> None:
        attempt = self._attempts[tune_id]
        result = Result(outcome=outcome, curve=attempt.curve, seconds=attempt.seconds, problem=problem)
        self._complete(tune_id, result, {})

    def _complete(self, tune_id: str, result: Result, weights: dict[str, bytes]) -> None:
        attempt = self._attempts.pop(tune_id)
        job = attempt.job
        try:
            if weights:
                scratch.store_weights(self._workspace, job.id, weights)
        finally:  # a disk too full for the weights may still hold the result
            self._schedule.complete(job, Record(trial=job.trial, result=result, provenance=attempt.provenance))
        scratch.drop_checkpoints(self._workspace, [job.id])
        self._progress.ended(job)

    def _fail(self, tune_id: str, reason: str) -> None:
        job = self._attempts.pop(tune_id).job
        self._schedule.fail(job, reason)
        self._progress.ended(job)

    def _warn_once(self, message: str | None) -> None:
        if message and message not in self._warned:
            self._warned.add(message)
            logger.warning(message)


class _Halt(BaseException):
    """Carries an error out of Tune, which would wrap an Exception in its traceback and wait for the trials."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _Hook:
    """One of Tune's ways of calling the driver."""

    def __init__(self, tuner: Tuner) -> None:
        super().__init__()
        self._tuner = tuner

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its hooks, for a kind of resuming that is not used here

    @contextmanager
    def _halting(self) -> Iterator[Tuner]:
        try:
            yield self._tuner
        except (OSError, UserError) as error:
            raise _Halt(error) from None


class _Offers(_Hook, Searcher):
    def suggest(self, trial_id: str) -> Any:
        with self._halting() as tuner:
            return tuner.offer(trial_id)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        pass


class _Listener(_Hook, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        with self._halting() as tuner:
            return tuner.hear(trial_id, result.pop("news"))  # popped, or Tune would hold on to the weights

    def stop_all(self) -> bool:
        with self._halting() as tuner:
            tuner.look_around()
        return False


class _Watcher(_Hook, tune.Callback):
    def on_trial_recover(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self._tuner.retry(trial.trial_id)

    def on_trial_error(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        with self._halting() as tuner:
            tuner.give_up(trial.trial_id, str(trial.get_error()))


def _folder_name(trial: TuneTrial) -> str:
    return str(trial.trial_id)
