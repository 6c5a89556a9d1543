"""Which point a search tries next, within its budget: its starting points, and then those that Optuna draws."""

import itertools
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.trial.manifest import SYSTEM

from .. import space as spaces
from ..plan import Job, Plan
from ..space import Point, Space
from ..study import MOST_TRIALS
from .journal import Draw, Journal
from .sampler import Sampler

logger = logging.getLogger(__name__)

_TPE_TRIES = 5  # TPE returns to its favourites, so after a few repeats chance takes over
_TRIES = 50
_STEERED_TRIES = 12  # for each partial point
_STEERED_RANDOM_START = 4  # a steered search ends long before its budget, so that can't set this


class Search:
    """A search's points. They go to the journal before they run, and their results to the records.

    Each system has a sampler of its own, so that ASHA compares like with like. One more chooses among the systems.
    `postponed` holds journalled points that wait to be admitted again.
    """

    def __init__(self, plan: Plan, journal: Journal) -> None:
        self._plan, self._journal, self._budget = plan, journal, plan.study.budget
        self._branches = {plan.system_at(next(spaces.corners(branch))).name: branch for branch in plan.branches}
        self._samplers = {
            system.name: Sampler(self._branches.get(system.name, {}), plan.objectives, plan.study.pruning)
            for system in plan.systems.values()
        }
        self._chooser = Sampler({SYSTEM: list(self._branches)}, plan.objectives)
        self._starts = [(point, plan.tuning_jobs(point)[0].id) for point in plan.starts]
        self._suggested: dict[str, Iterator[tuple[Point, str]]] = {}
        self.postponed: list[Point] = []
        self._clock: float | None = None
        self._exhausted = self._warned = False
        self._pruned_by = f"dev_{plan.objective}"

        # Draws made with other code, data or settings stay in the journal, in case those come back.
        self._draws: list[Draw] = []
        self._inactive: list[Draw] = []
        for draw in journal.read():
            current = self.open and self._plan.first_trial(draw.point) == draw.trial_id
            (self._draws if current else self._inactive).append(draw)
        self.points = [plan.as_written(draw.point) for draw in self._draws]
        for point in self.points:
            self._register(point)

    @property
    def open(self) -> bool:
        """Whether another point may be drawn."""
        return not self._exhausted and self.points_left > 0 and self.seconds_left > 0

    @property
    def points_left(self) -> float:
        return min(self._budget.trials or math.inf, self._plan.point_count) - len(self._draws)

    @property
    def seconds_left(self) -> float:
        unrecorded = 0.0 if self._clock is None else time.monotonic() - self._clock
        return 60 * (self._budget.minutes or math.inf) - sum(draw.seconds for draw in self._draws) - unrecorded

    def record_time(self) -> None:
        """Write down the time since the last call. The clock runs from the first call until the search closes."""
        now = time.monotonic()
        if self._clock is not None and self._draws:
            last = self._draws[-1]
            self._draws[-1] = last.model_copy(update={"seconds": last.seconds + now - self._clock})
            self._save()
        self._clock = None
        if self.open:
            self._clock = now

    def ask(self) -> Point | None:
        """A point not tried before, or None when the budget or the space is used up."""
        point = self._next(lambda: self._suggestions({}, _TRIES, MOST_TRIALS), lambda _: True)
        self._exhausted = point is None
        return point

    def ask_within(self, focus: Callable[[], list[Point]], admits: Callable[[Point], bool]) -> Point | None:
        """A starting point, a postponed one, or one that completes a point of `focus`. None means none for now."""
        return self._next(lambda: itertools.chain.from_iterable(map(self._completions, focus())), admits)

    def should_prune(self, job: Job, epoch: dict[str, float]) -> bool:
        """Note an epoch of a point's first trial, and say whether ASHA would stop it there."""
        score, sampler = epoch.get(self._pruned_by), self._samplers[job.system.name]
        return score is not None and sampler.should_prune(value_digest(job.point), int(epoch["epoch"]), score)

    def check_curve(self, job: Job, curve: list[dict[str, float]]) -> None:
        """Warn, once, of a finished trial that gave ASHA nothing to judge."""
        if not curve and len(self._branches) > 1:  # among several systems, one without epochs is no mistake
            return
        if self._warned or self._pruned_by in (keys := {key for epoch in curve for key in epoch}):
            return
        self._warned = True
        given = f"only {', '.join(sorted(keys))}" if keys else "nothing"
        logger.warning(
            f"{self._plan.where}: pruning has no effect. It needs '{self._pruned_by}' after each epoch, and "
            f"{job.system.name} gives `on_epoch` {given}. Report the score under that key, or remove 'pruning'."
        )

    def tell(self, point: Point, scores: Sequence[float | None]) -> None:
        for sampler in (self._chooser, self._samplers[self._plan.system_at(point).name]):
            sampler.tell(value_digest(point), scores)
        self._suggested.clear()

    def _next(
        self, suggestions: Callable[[], Iterator[tuple[Point, str]]], admits: Callable[[Point], bool]
    ) -> Point | None:
        if self._clock is not None:
            self.record_time()
        drawn = {draw.trial_id for draw in self._draws}
        for point, trial_id in self._starts:
            if point in self.postponed:
                if admits(point):
                    self.postponed.remove(point)
                    return point
            elif self.open and trial_id not in drawn and admits(point):
                return self._draw(point, trial_id)
        for point in self.postponed:
            if point not in self._plan.starts and admits(point):
                self.postponed.remove(point)
                return point
        for point, trial_id in suggestions() if self.open else ():
            if trial_id not in drawn and admits(point):
                return self._draw(point, trial_id)
        return None

    def _draw(self, point: Point, trial_id: str) -> Point:
        self._register(point)
        self._draws.append(Draw(point=point, trial_id=trial_id))
        self._save()
        self._suggested.clear()
        return point

    def _register(self, point: Point) -> None:
        system, values = self._plan.system_at(point).name, self._plan.values_at(point)
        for sampler in (self._chooser, self._samplers[system]):
            sampler.add(value_digest(point), values | {SYSTEM: system})

    def _completions(self, partial: Point) -> Iterator[tuple[Point, str]]:
        """Kept until a point is drawn or scored, since an idle slot asks for the same ones several times a second."""
        key = value_digest(partial)
        fresh = self._suggestions(partial, _STEERED_TRIES, 2 * _STEERED_TRIES, _STEERED_RANDOM_START)
        self._suggested[key], found = itertools.tee(self._suggested.get(key, fresh))
        return found

    def _suggestions(
        self, partial: Point, tries: int, most_listed: int, random_start: int | None = None
    ) -> Iterator[tuple[Point, str]]:
        """Points that complete `partial` and whose settings suit one another, each with its first trial's id."""
        narrowed = {name: spaces.narrowed(branch, partial) for name, branch in self._branches.items()}
        branches = {name: branch for name, branch in narrowed.items() if branch is not None}
        # Chance misses the last untried points of a small space.
        listed = (spaces.points(branch) for branch in branches.values() if spaces.size(branch) <= most_listed)
        seen = set()
        for point in itertools.chain(self._sampled(branches, partial, tries, random_start), *listed):
            if (key := value_digest(point)) not in seen and (trial_id := self._plan.first_trial(point)):
                yield point, trial_id
            seen.add(key)

    def _sampled(
        self, branches: dict[str, Space], partial: Point, tries: int, random_start: int | None
    ) -> Iterator[Point]:
        study = self._plan.study
        random_start = random_start or min(10, max(3, (self._budget.trials or 30) // (3 * len(self._branches))))
        tried = {self._plan.system_at(draw.point).name for draw in self._draws}
        untried = [name for name in branches if name not in tried]
        attempts: Counter[str] = Counter()

        def tpe_after(attempt: int) -> int | None:
            return random_start if study.sampler == "tpe" and attempt < _TPE_TRIES else None

        for attempt in range(tries if branches else 0):
            # A seed for each draw: one sampler seeded anew would repeat its first draws after every resume.
            seed = int(value_digest([study.tuning_seed, len(self._draws), attempt])[:8], 16)
            if untried or len(branches) == 1:  # each system has a turn before any has two
                system = untried.pop(0) if untried else next(iter(branches))
            elif (system := self._chooser.suggest({}, seed ^ 1, tpe_after(attempt))[SYSTEM]) not in branches:
                continue
            yield self._samplers[system].suggest(partial, seed, tpe_after(attempts[system]))
            attempts[system] += 1

    def _save(self) -> None:
        current = {draw.trial_id for draw in self._draws}
        self._journal.write(self._draws + [draw for draw in self._inactive if draw.trial_id not in current])
