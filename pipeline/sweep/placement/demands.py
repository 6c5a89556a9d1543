"""What a study's trials are expected to take: by estimates at first, and then by what its other trials took."""

from functools import cached_property

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.systems.interface import System
from mpsim.pipeline.trial.run import training_of

from ..estimate import CostModel, Size, reads_encoder
from ..plan import Job
from ..schedule import Schedule
from .policy import Undrawn

# Guesses at how many times longer a trial needs on a core than on its share of a card. A trial stays on the core that
# it was given, so until a card has been timed it is taken to be very fast, and only a very long study risks a core.
_LEAST_SPEED_UP, _ENCODERS_LEAST_SPEED_UP = 5, 30
_UNTIMED_CARD = 10  # times those


class Demands:
    """Gives the `Demand` of each of a schedule's trials."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._known: dict[Job, TrialDemand] = {}
        self._gpu_bytes: dict[str, int | None] = {}  # by all that decides them, so that seeds and folds share one
        self._ran_out: dict[TrialDemand, int] = {}  # with how many such trials may now share a card
        self._costs: dict[bool, CostModel] = {}  # by whether they were measured on a GPU
        self._seconds: dict[tuple[str, bool], float] = {}
        self._records_seen = -1

    def of(self, job: Job) -> "TrialDemand":
        if job not in self._known:
            self._known[job] = TrialDemand(job, self)
        return self._known[job]

    def undrawn(self) -> Undrawn:
        """The winner's runs don't count: they wait for all the others."""
        schedule = self._schedule
        trials = max(0, schedule.unplanned - len(schedule.plan.study.seeds))
        # A steered search drops what is running when its time is up, and steers by results, which must come early.
        return Undrawn(trials, schedule.sampling_seconds / (1 if schedule.time_limit is None else 2))

    def double_share(self, job: Job, per_card: int) -> None:
        """The trial has run out of memory as one of `per_card`. Those like it need not find that out again."""
        self._ran_out[self.of(job)] = max(1, per_card // 2)

    def forget(self, job: Job) -> None:
        """No share was enough for this trial, which says nothing of what others need."""
        self._ran_out.pop(self.of(job), None)

    def has_run_out(self, demand: "TrialDemand") -> bool:
        return demand in self._ran_out

    def most_per_card(self, demand: "TrialDemand") -> int | None:
        return min((most for other, most in self._ran_out.items() if demand.is_as_large_as(other)), default=None)

    def gpu_bytes(self, job: Job, system: System) -> int | None:
        trial = job.trial
        if (key := value_digest([trial.system, trial.task, trial.settings])) not in self._gpu_bytes:
            task = self._schedule.plan.tasks[trial.task]
            self._gpu_bytes[key] = system.estimated_gpu_memory(training_of(system, trial, task))
        return self._gpu_bytes[key]

    def seconds(self, job: Job, on_gpu: bool) -> float:
        if self._records_seen != len(records := self._schedule.records.values()):
            self._records_seen, self._seconds = len(records), {}
            self._costs = {
                gpu: CostModel(self._sizes, (one for one in records if (one.provenance.device != "cpu") == gpu))
                for gpu in (False, True)
            }
        if (job.id, on_gpu) not in self._seconds:
            self._seconds[job.id, False], self._seconds[job.id, True] = self._on_core_and_card(job)
        return self._seconds[job.id, on_gpu]

    def _on_core_and_card(self, job: Job) -> tuple[float, float]:
        trial, cores, cards = job.trial, self._costs[False], self._costs[True]
        described = trial.system, trial.task, trial.settings, 1 - 1 / trial.fold.count if trial.fold else 1
        speed_up = _ENCODERS_LEAST_SPEED_UP if reads_encoder(trial.system, trial.settings) else _LEAST_SPEED_UP
        on_core = cores.seconds(*described)
        if not cards.has_timed(trial.system, trial.settings):
            return on_core, on_core / (speed_up * _UNTIMED_CARD)
        on_card = cards.seconds(*described)
        return on_core if cores.has_timed(trial.system, trial.settings) else max(on_core, speed_up * on_card), on_card

    @cached_property
    def _sizes(self) -> dict[str, Size]:
        return {name: Size.of(task.train) for name, task in self._schedule.plan.tasks.items()}


class TrialDemand:
    """A job as the policy's `Demand`."""

    def __init__(self, job: Job, demands: Demands) -> None:
        self.job, self.system, self._demands = job, job.system.name, demands

    @cached_property
    def uses_gpu(self) -> bool:
        return self._built.uses_gpu()

    @cached_property
    def gpu_bytes(self) -> int | None:
        return self._demands.gpu_bytes(self.job, self._built)

    @property
    def most_per_card(self) -> int | None:
        return self._demands.most_per_card(self)

    @property
    def ran_out(self) -> bool:
        return self._demands.has_run_out(self)

    def seconds(self, *, on_gpu: bool) -> float:
        return self._demands.seconds(self.job, on_gpu)

    def is_as_large_as(self, other: "TrialDemand") -> bool:
        alike = (self.system, self.job.trial.task) == (other.system, other.job.trial.task)
        return alike and (self.gpu_bytes or 0) >= (other.gpu_bytes or 0)

    @cached_property
    def _built(self) -> System:
        return self.job.system.build(self.job.trial.settings)
