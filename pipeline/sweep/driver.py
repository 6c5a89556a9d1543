"""Prepare and run the trials that a study lacks, then write its manifest."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from mpsim.pipeline.core.environment import NO_TELEMETRY, environment
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.system_copies import keep_copy

from . import disk, summary
from .dvc_experiment import check_experiment
from .lock import driver_lock
from .manifests import check_name, write_manifest
from .plan import Plan
from .progress import Progress
from .ray.session import check_cluster, ray_environment, ray_session
from .runner import InProcessRunner
from .schedule import Schedule
from .signals import Interrupts
from .study import WHOLE, InlineStudy, Part
from .winners import searches_to_run_first

RESUME = "Finished trials are kept, and the same command resumes."


class IncompleteStudy(UserError):
    """The error of a study with failed trials or no winner. The failures' `tracebacks` have been logged."""

    def __init__(self, schedule: Schedule) -> None:
        problems = "".join(f"\n  {problem}" for problem in schedule.problems())
        super().__init__(f"{schedule.plan.where} is not complete:{problems}\n{RESUME}")
        self.tracebacks = [failure.traceback for failure in schedule.failures.values() if failure.traceback]


class Driver:
    """Runs schedules in a workspace whose lock it holds. Its Ray starts at the first need, and serves them all."""

    def __init__(
        self,
        max_concurrent: int | None,
        set_status: Callable[[str], None],
        interrupts: Interrupts,
        *,
        in_process: bool,
        bars: bool,
    ) -> None:
        self._max_concurrent, self._in_process = 1 if in_process else max_concurrent, in_process
        self._set_status, self._interrupts, self._bars = set_status, interrupts, bars
        self._ray = ExitStack()
        self._ray_scratch: Path | None = None

    def run(self, schedule: Schedule) -> None:
        """Run the trials that a schedule lacks, and write its manifest. The caller reads `schedule.problems()`."""
        for system in schedule.plan.systems.values():
            keep_copy(schedule.plan.workspace, system)
        with ExitStack() as views:
            if schedule.search:
                from .optuna_db import shown_in_optuna  # late, since only a search needs Optuna

                views.enter_context(shown_in_optuna(schedule))
            if schedule.has_next():
                disk.check_room(schedule, self._max_concurrent)
                progress = Progress(schedule, self._set_status)
                if self._in_process:
                    with progress.bars() if self._bars else nullcontext():
                        InProcessRunner(schedule, progress, self._interrupts).run()
                else:
                    self._run_on_ray(schedule, progress)
        _finish(schedule)

    def close(self) -> None:
        self._ray.close()

    def _run_on_ray(self, schedule: Schedule, progress: Progress) -> None:
        if self._ray_scratch is None:
            wanted = schedule.plan.study.resources
            session = ray_session((self._max_concurrent or 0) * wanted.cpus, wanted.gpus != 0, self._interrupts)
            self._ray_scratch = self._ray.enter_context(session)
        from .ray.runner import TuneRunner  # late, since importing Ray takes seconds

        TuneRunner(schedule, progress, self._interrupts, self._max_concurrent).run(self._ray_scratch)
        self._interrupts.check()
        if schedule.running or schedule.has_next():  # Tune returns as if all were well when it is told to stop
            raise UserError(f"Ray Tune stopped before the study's end. {RESUME}")


@contextmanager
def open_driver(
    workspace: Workspace, command: str, max_concurrent: int | None, *, in_process: bool, bars: bool = False
) -> Iterator[Driver]:
    """Hold the workspace's lock, in the name of `command`. Ctrl-C and SIGTERM end the block with Interrupted.

    Trials that run `in_process` have `bars` only on request, since those would draw over a debugger.
    """
    try:
        with (
            Interrupts() as interrupts,
            environment(NO_TELEMETRY) if in_process else ray_environment(),
            driver_lock(workspace, command) as set_status,
        ):
            with closing(Driver(max_concurrent, set_status, interrupts, in_process=in_process, bars=bars)) as driver:
                yield driver
            interrupts.check()
    except OSError as error:
        if error.errno not in disk.FULL:
            raise
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        raise UserError(f"The disk is full ({cause}). Free space, as with `mpsim clean`. {RESUME}") from None


def run_sweep(
    workspace: Workspace,
    source: Path | InlineStudy,
    max_concurrent: int | None = None,
    *,
    part: Part = WHOLE,
    in_process: bool = False,
) -> Schedule:
    """Run a study to its end, on Ray or `in_process`. Raises unless every trial has ended and MLflow has it."""
    with open_driver(workspace, f"mpsim sweep {source}", max_concurrent, in_process=in_process) as driver:
        searches = [(file, WHOLE) for file in searches_to_run_first(workspace, source, part)]
        for study, its_part in [*searches, (source, part)]:
            check_experiment(workspace, study)
            plan = Plan(workspace, study, its_part)
            check_name(workspace, plan.name, study)
            if plan.preparation:  # else these come soon enough, and a study that is done needs no cluster
                plan.tracker.check()
                if not in_process:
                    check_cluster()
            schedule = Schedule(plan.prepare())
            summary.announce(schedule)
            driver.run(schedule)
            if schedule.problems():
                break
    if schedule.problems():
        raise IncompleteStudy(schedule)
    return schedule


def _finish(schedule: Schedule) -> None:
    workspace = schedule.plan.workspace
    disk.drop_checkpoints(workspace, schedule.records)
    schedule.flush()
    # Written even if trials failed, so that one bad variant keeps no others out of `mpsim report`.
    write_manifest(schedule.plan, schedule.manifest())
