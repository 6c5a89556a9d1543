"""A study's list of trials: what a sweep hands to the report."""

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field

from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.validation import Strict, Versioned
from mpsim.pipeline.systems.share import SHARE

from .record import Record
from .trial import Trial

# A grid that lists its points has this one key. Its values are the settings that each point changes.
CHANGE = "change"
# The key under which a point names its system, if its grid or search spans several.
SYSTEM = "system"
DEFAULT_BASELINE = "full"
PLUS = "+"  # between the factors in a combination's name


def combination_name(factors: Sequence[str]) -> str:
    """The name of the variant that applies these factors."""
    return PLUS.join(factors) or DEFAULT_BASELINE


def factors_in(variant: str) -> tuple[str, ...]:
    """The factors that a variant of a factorial study applies."""
    return () if variant == DEFAULT_BASELINE else tuple(variant.split(PLUS))


class Entry(Strict):
    """A trial's place in a study. The same trial may have a place in several.

    `point` holds the swept settings. The folds and seeds of one configuration share their task, variant and point.
    """

    trial_id: str
    system: str
    task: str
    variant: str
    point: dict[str, Any] = {}
    seed: int
    final: bool

    @classmethod
    def of(cls, trial: Trial, variant: str, point: dict[str, Any] | None = None) -> Self:
        identity = trial.model_dump(include={"system", "task", "seed", "final"})
        return cls(trial_id=trial.id, variant=variant, point=point or {}, **identity)

    @property
    def place(self) -> tuple[str, str, int | None]:
        """What a later sweep's trial replaces: a final trial's seed, or else all the ranked trials of the study."""
        return self.task, self.variant, self.seed if self.final else None


class Range(Strict):
    """The interval from which a search draws a setting: any value, or one of those that are `step` apart."""

    low: float
    high: float
    log: bool = False
    integer: bool = False
    step: float | None = Field(default=None, gt=0)

    @property
    def count(self) -> float:
        """How many values it has, which is infinite if it is continuous. A float, since `len` fails on a vast range."""
        return round(self._steps(self.high), 0) + 1 if self.integer or self.step else math.inf

    @property
    def values(self) -> list[Any]:
        """Every value of a range that is not continuous."""
        return [self.rounded(self.low + steps * (self.step or 1)) for steps in range(int(self.count))]

    def holds(self, value: Any) -> bool:
        if not (isinstance(value, int if self.integer else int | float) and self.low <= value <= self.high):
            return False
        steps = self._steps(value)
        return self.step is None or (math.isfinite(steps) and abs(steps - round(steps)) < 1e-8)

    def rounded(self, value: float) -> float:
        """A value as a user would write it: 0.3 for three steps of 0.1, so that both are the same trial."""
        if self.integer or self.step is None:
            return int(value) if self.integer else value
        return min(self.high, float(Decimal(str(self.low)) + round(self._steps(value)) * Decimal(str(self.step))))

    def _steps(self, value: float) -> float:
        return (value - self.low) / (self.step or 1)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Defaults(Strict):
    """One system of a grid or a search, with no swept setting changed.

    Attributes:
        system: Its name, or the path of its file from the workspace.
        set: What the study's `set` gives it.
        settings: All its settings on the study's task. None if it can't be built until a swept setting is changed.
    """

    system: str
    set: dict[str, Any]
    settings: dict[str, Any] | None = None


class Manifest(Versioned):
    """A study's trials, and what the report must know of its design.

    Attributes:
        kind: `variants` runs named configurations. `grid` and `search` rank points by `objective` on held-out pairs.
        baseline: The variant that the others are compared with. A study need not have the default one.
        paper: A paper whose tables this study fills, in place of the study that the paper names.
        metric: The metrics to judge by. A task takes the first that it has, or else its main one.
        margin: By metric, the study's own limits of a negligible change.
        labels: What tables call variants, factors and tasks, by their names.
        factors: Their names, if the variants are so many `combinations` of factors.
        part: Whether it lacks some of the study's trials, since only part of the study has run.
        outdated: Earlier entries whose code, settings or data have changed since.
        tuning_seeds: The number of seeds over which a point is scored.
        branches: Each system's space, if a grid or a search spans several. `space` then has only their names.
        defaults: Those of each system of a grid or a search, by its name. Earlier releases stored none.
        curves: The names in each set of variants that differ in `train.share` alone.
        results: A digest of the trials' results, so that DVC renders the report again when they differ.
    """

    study: str
    description: str = ""
    kind: Literal["variants", "grid", "search"]
    baseline: str = DEFAULT_BASELINE
    paper: str | None = None
    metric: list[str] = []
    margin: dict[str, float] = {}
    labels: dict[str, str] = {}
    digits: int | None = None
    factors: list[str] = []
    combinations: int | None = None
    part: bool = False
    outdated: list[Entry] = []
    objective: str | None = None
    second_objective: str | None = None
    folds: int | None = None
    tuning_seeds: int = 1
    space: dict[str, list[Any] | Range] = {}
    branches: list[dict[str, list[Any] | Range]] = []
    defaults: dict[str, Defaults] = {}
    curves: list[list[str]] = []
    entries: list[Entry]
    results: str

    @property
    def trials_per_point(self) -> int:
        return self.tuning_seeds * (self.folds or 1)

    @property
    def objectives(self) -> list[str]:
        return [name for name in (self.objective, self.second_objective) if name]

    def space_of(self, system: str | None) -> dict[str, list[Any] | Range]:
        """The space of a point that names this system, or none. A starting point's system may have none."""
        if not self.branches:
            return self.space if system is None else {}
        return next((branch for branch in self.branches if branch[SYSTEM] == [system]), {})

    def filled(self, point: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
        """A point with a value for each key of its space. A starting point's come from its trial's flat `settings`."""
        known = {SHARE: 1.0, **settings, **point}
        return {key: known[key] for key in (*self.space_of(point.get(SYSTEM)), *point) if key in known}


def results_digest(records: Mapping[str, Record]) -> str:
    """A digest of what trials gave, by their ids. It leaves out how long they took."""
    timings = {"seconds", "cost"}
    return value_digest(
        {id_: record.result.model_dump(mode="json", exclude=timings) for id_, record in records.items()}
    )
