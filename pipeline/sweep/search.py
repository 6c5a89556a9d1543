"""Which point a search tries next: its starting points, and then those that Optuna draws, until its budget is spent.

Results come from the records alone. A journal adds what they don't tell: the order of the points, those that were
drawn but have not ended, and the time spent.
"""

import itertools
import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import StudyDirection
from optuna.trial import TrialState

from mpsim.pipeline.core.environment import logger_level
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import value_digest, write_text
from mpsim.pipeline.core.stored import read_stored
from mpsim.pipeline.core.validation import Strict, Versioned
from mpsim.pipeline.stats.ranking import direction
from mpsim.pipeline.systems.share import flat_settings
from mpsim.pipeline.trial.manifest import SYSTEM, Manifest, Range
from mpsim.pipeline.workspace.paths import Workspace

from . import space as spaces
from .manifests import manifest_files
from .plan import Job, Plan
from .space import Point, Space
from .study import MOST_TRIALS, Pruning

logger = logging.getLogger(__name__)

_TPE_TRIES = 5  # TPE returns to its favourites, so after a few repeats chance takes over
_TRIES = 50


class Draw(Strict):
    """A point that was drawn. `trial_id` is its first trial, and `seconds` the time until the next draw."""

    point: Point
    trial_id: str
    seconds: float = 0.0


class Journal(Versioned):
    """The file of a search's draws, in order."""

    draws: list[Draw]


def read_journal(workspace: Workspace, study: str) -> list[Draw]:
    path = workspace.journals / f"{study}.json"
    remedy = "Delete it, and the search goes on from its records."
    return read_stored(Journal, path, remedy).draws if path.exists() else []


class Search:
    """The points of a search, and its budget.

    Each system has a sampler of its own, so that ASHA compares like with like. One more chooses among the systems.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self._budget = plan, plan.study.budget
        self._branches = {plan.system_at(next(spaces.corners(branch))).name: branch for branch in plan.branches}
        self._samplers = {
            system.name: _Sampler(self._branches.get(system.name, {}), plan.objectives, plan.study.pruning)
            for system in plan.systems.values()
        }
        self._chooser = _Sampler({SYSTEM: list(self._branches)}, plan.objectives)
        self._clock: float | None = None
        self._exhausted = self._warned = False
        self._pruned_by = f"dev_{plan.objective}"

        # Draws made with other code, data or settings stay in the journal, in case those come back.
        self._draws: list[Draw] = []
        self._inactive: list[Draw] = []
        self._resume(read_journal(plan.workspace, plan.name))
        if not self._draws:  # as in a clone, or after an import
            self._resume(_recorded_draws(plan))

    @property
    def points(self) -> list[Point]:
        """Those drawn so far, in order."""
        return [self._plan.as_written(draw.point) for draw in self._draws]

    @cached_property
    def _defaults(self) -> list[Point]:
        """Each system's defaults as a point, where they lie in its space. A search without `start` begins with them."""
        plan, points = self._plan, []
        if "start" in plan.study.model_fields_set:
            return []
        for branch in plan.branches:
            system = plan.system_at(next(spaces.corners(branch)))
            settings = plan.defaults_of(system).settings
            values = flat_settings(settings or {}) | {SYSTEM: system.name}
            point = {key: values[key] for key in branch if key in values}
            if settings is not None and spaces.contains(branch, point):
                points.append(point)
        return points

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

    def ask(self, fits: Callable[[Point], bool]) -> Point | None:
        """A point that was not tried before and that `fits`. If there is none, the search closes."""
        if self._clock is not None:
            self.record_time()
        points, drawn = self.points, {draw.trial_id for draw in self._draws}
        starts = [point for point in (*self._plan.starts, *self._defaults) if point not in points]
        for point in itertools.chain(starts, self._suggestions()) if self.open else ():
            trial_id = self._plan.first_trial(point)
            if trial_id and trial_id not in drawn and fits(point):
                self._add(Draw(point=point, trial_id=trial_id))
                self._save()
                return point
        self._exhausted = True
        return None

    def tell(self, point: Point, scores: Sequence[float | None]) -> None:
        for sampler in (self._chooser, self._samplers[self._plan.system_at(point).name]):
            sampler.tell(value_digest(point), scores)

    def should_prune(self, job: Job, epoch: dict[str, float]) -> bool:
        """Note an epoch of a point's first trial, and say whether ASHA would stop it there."""
        score, sampler = epoch.get(self._pruned_by), self._samplers[job.system.name]
        is_behind = score is not None and sampler.should_prune(value_digest(job.point), int(epoch["epoch"]), score)
        return is_behind and job.point not in self._defaults  # the report sets the winner against their full score

    def check_curve(self, job: Job, curve: list[dict[str, float]]) -> None:
        """Warn, once, of a finished trial that gave ASHA nothing to judge."""
        if not curve and len(self._branches) > 1:  # among several systems, one without epochs is no mistake
            return
        keys = {key for epoch in curve for key in epoch}
        if self._warned or self._pruned_by in keys:
            return
        self._warned = True
        given = f"only {', '.join(sorted(keys))}" if keys else "nothing"
        logger.warning(
            f"{self._plan.where}: pruning has no effect. It needs '{self._pruned_by}' after each epoch, and "
            f"{job.system.name} gives `on_epoch` {given}. Report the score under that key, or remove 'pruning'."
        )

    def _resume(self, draws: list[Draw]) -> None:
        for draw in draws:
            if self.open and self._plan.first_trial(draw.point) == draw.trial_id:
                self._add(draw)
            else:
                self._inactive.append(draw)

    def _add(self, draw: Draw) -> None:
        self._draws.append(draw)
        system = self._plan.system_at(draw.point).name
        values = self._plan.values_at(draw.point) | {SYSTEM: system}
        for sampler in (self._chooser, self._samplers[system]):
            sampler.add(value_digest(draw.point), values)

    def _save(self) -> None:
        current = {draw.trial_id for draw in self._draws}
        journal = Journal(draws=self._draws + [draw for draw in self._inactive if draw.trial_id not in current])
        write_text(self._plan.workspace.journals / f"{self._plan.name}.json", journal.model_dump_json())

    def _suggestions(self) -> Iterator[Point]:
        """Points of the space, the sampler's choices first. They may repeat, or have settings that clash."""
        study = self._plan.study
        random_start = min(10, max(3, (self._budget.trials or 30) // (3 * len(self._branches))))
        tried = {self._plan.system_at(draw.point).name for draw in self._draws}
        untried = [name for name in self._branches if name not in tried]
        attempts: Counter[str] = Counter()

        def tpe_after(attempt: int) -> int | None:
            return random_start if study.sampler == "tpe" and attempt < _TPE_TRIES else None

        for attempt in range(_TRIES):
            # Each draw has its own seed: one sampler would repeat its first draws after every resume.
            seed = int(value_digest([study.tuning_seed, len(self._draws), attempt])[:8], 16)
            if untried:  # each system has a turn before any has two
                system = untried.pop(0)
            elif len(self._branches) == 1:
                (system,) = self._branches
            else:
                system = self._chooser.suggest(seed ^ 1, tpe_after(attempt))[SYSTEM]
            yield self._samplers[system].suggest(seed, tpe_after(attempts[system]))
            attempts[system] += 1
        # Chance misses the last untried points of a small space.
        for branch in self._branches.values():
            if spaces.size(branch) <= MOST_TRIALS:
                yield from spaces.points(branch)


def _recorded_draws(plan: Plan) -> list[Draw]:
    """The draws of a search that has records but no journal. Only its manifests know their order."""
    records = plan.tracker.read_study(plan.name, strict=False)
    points: list[Point] = []
    for file in manifest_files(plan.workspace, plan.name):
        with suppress(OSError, UserError):
            points += [entry.point for entry in read_stored(Manifest, file, "").entries]
    points += plan.starts
    for _, record in sorted(records.items()):
        settings = flat_settings(record.trial.settings) | {SYSTEM: record.trial.system}
        points += [{key: settings.get(key) for key in branch} for branch in plan.branches]
    found: dict[str, Draw] = {}
    for point in points if records else ():
        trial_id = plan.first_trial(point)
        if trial_id in records:
            found.setdefault(trial_id, Draw(point=point, trial_id=trial_id))
    draws = list(found.values())
    # The records don't tell the time spent, but a tested winner shows that it was up.
    minutes = plan.study.budget.minutes
    if minutes and any(job.id in records for draw in draws for job in plan.winner_jobs(draw.point)):
        draws[-1] = draws[-1].model_copy(update={"seconds": 60 * minutes})
    return draws


class _Sampler:
    """Optuna's sampler and ASHA on one space, by ask and tell. It knows each point by a name that the caller gives."""

    def __init__(self, space: Space, objectives: Sequence[str], pruning: Pruning | None = None) -> None:
        self._space = space
        self._distributions = {key: _distribution(axis) for key, axis in space.items()}
        pruner: optuna.pruners.BasePruner = optuna.pruners.NopPruner()
        if pruning:
            pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=pruning.after, reduction_factor=pruning.factor)
        with logger_level("optuna", logging.WARNING):  # it announces each new study
            self._asha = optuna.create_study(directions=directions(objectives[:1]), pruner=pruner)
            # Optuna can't prune a study that has two objectives.
            self._study = optuna.create_study(directions=directions(objectives)) if objectives[1:] else self._asha
        self._trials: dict[str, optuna.Trial] = {}
        self._curves: dict[str, optuna.Trial] = {}

    def suggest(self, seed: int, random_start: int | None) -> Point:
        """A point by TPE once `random_start` points have ended, or by chance if that is None."""
        if random_start is None:
            self._study.sampler = optuna.samplers.RandomSampler(seed)
        else:
            self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=random_start, seed=seed)
        with logger_level("optuna", logging.ERROR):  # it remarks on settings that a starting point lacks
            asked = self._study.ask(self._distributions)
        self._study.tell(asked, state=TrialState.FAIL)  # which samplers ignore: only `add` makes a point count
        drawn = asked.params
        return {
            key: axis[drawn[key]] if isinstance(axis, list) else axis.rounded(drawn[key])
            for key, axis in self._space.items()
        }

    def add(self, name: str, values: Point) -> None:
        """Note a point that is being tried, with those of its values that lie in the space."""
        params = {
            key: axis.index(values[key]) if isinstance(axis, list) else values[key]
            for key, axis in self._space.items()
            if key in values and spaces.on_axis(axis, values[key])
        }
        self._study.enqueue_trial(params)
        self._trials[name] = self._study.ask({key: self._distributions[key] for key in params})
        self._curves[name] = self._trials[name] if self._study is self._asha else self._asha.ask()

    def should_prune(self, name: str, epoch: int, score: float) -> bool:
        trial = self._curves[name]
        if epoch <= trial.user_attrs.get("epoch", 0):
            return False
        trial.set_user_attr("epoch", epoch)
        trial.report(score, epoch)
        return trial.should_prune()

    def tell(self, name: str, scores: Sequence[float | None]) -> None:
        """TPE ranks a point without a score last, as pruned. It forgets one that lacks only the second, as failed."""
        known = [score for score in scores if score is not None]
        if len(known) == len(scores):
            self._study.tell(self._trials[name], known)
        else:
            self._study.tell(self._trials[name], state=TrialState.PRUNED if scores[0] is None else TrialState.FAIL)


def directions(objectives: Sequence[str]) -> list[StudyDirection]:
    return [StudyDirection.MAXIMIZE if direction(name) > 0 else StudyDirection.MINIMIZE for name in objectives]


def _distribution(axis: list[Any] | Range) -> BaseDistribution:
    if isinstance(axis, list):
        return CategoricalDistribution(range(len(axis)))  # by position, since a choice may be a list
    if axis.integer:
        return IntDistribution(int(axis.low), int(axis.high), log=axis.log, step=int(axis.step or 1))
    return FloatDistribution(axis.low, axis.high, log=axis.log, step=axis.step)
