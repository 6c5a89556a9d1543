"""A study as its user gives it: the keys of its file, how that is found and read, and the part of it to run."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.files import value_digest
from mpsim.pipeline.core.resources import allowed_cores
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.validation import Strict, Versioned, flatten, merge, validate
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.stats.inference import MARGINS
from mpsim.pipeline.systems.registry import is_file_name
from mpsim.pipeline.systems.share import split_share
from mpsim.pipeline.trial.manifest import DEFAULT_BASELINE, SYSTEM, is_number
from mpsim.pipeline.workspace.params import ALL_TASKS, Params
from mpsim.pipeline.workspace.paths import Workspace

from .factors import Factor, check_factors, combinations_of

MOST_TRIALS = 100_000  # whatever `max_trials` says
_MOST_LISTED = 10_000
_HELD_OUT_KEYS = ("folds", "tuning_seed", "tuning_seeds")
_TUNING_KEYS = (*_HELD_OUT_KEYS, "objective", "second_objective")
_REPORT_KEYS = ("metric", "margin", "labels", "digits")
# Each kind of study, with the keys that only some kinds take.
_KINDS = {
    "variants": (*_REPORT_KEYS, "by_task", "baseline", "paper"),
    "factors": (*_REPORT_KEYS, *_HELD_OUT_KEYS, "by_task", "combinations"),
    "grid": _TUNING_KEYS,
    "search": (*_TUNING_KEYS, "start", "sampler", "budget", "pruning"),
}
_LIMIT_KEYS = {"budget", "resources", "max_trials"}


def _listed(value: Any) -> Any:
    if isinstance(value, list) and len(value) > _MOST_LISTED:
        raise ValueError(f"{len(value):,} are listed, over the limit of {_MOST_LISTED:,}. List fewer")
    return [value] if isinstance(value, str | int) else value


def _empty_if_blank(value: Any) -> Any:
    return {} if value is None else value


def _of_all_tasks(seeds: Any) -> Any:
    return seeds.get(ALL_TASKS, 1) if isinstance(seeds, dict) else seeds


def _of_single_tasks(seeds: Any) -> Any:
    return {task: each for task, each in seeds.items() if task != ALL_TASKS} if isinstance(seeds, dict) else {}


def _without_repeats(values: tuple[Any, ...]) -> tuple[Any, ...]:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"{value} is listed twice. Remove one")
    return values


def _judged(metric: str) -> str:
    if metric not in MARGINS:
        raise ValueError(f"changes are not judged in '{metric}'. {suggestion(metric, MARGINS)}")
    return metric


def _margins(margin: Any) -> Any:
    margins = margin if isinstance(margin, dict) else dict.fromkeys(MARGINS, margin)
    for metric, value in margins.items():
        _judged(metric)
        most = math.inf if metric == "mse" else 1  # a squared error is in the labels' units
        if not (is_number(value) and 0 < value < most):
            raise ValueError(f"expected a number between 0 and {most}, not {value!r:.80}. A point of accuracy is 0.01")
    return margins


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Seed = Annotated[int, Field(strict=True, ge=0, lt=2**32)]
Seeds = Annotated[tuple[Seed, ...], BeforeValidator(_listed), AfterValidator(_without_repeats)]
Settings = Annotated[dict[str, Any], BeforeValidator(_empty_if_blank)]


class Variant(Strict):
    """A named configuration. `tasks` limits it to some of the study's, and `system` replaces the study's.

    `winner` names a grid or a search, whose winner gives the system, and the settings that `set` lies over.
    """

    system: str | None = None
    winner: Annotated[str, Field(min_length=1)] | None = None
    tasks: Names | None = None
    set: Settings = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _may_be_blank(cls, keys: Any) -> Any:
        return _empty_if_blank(keys)

    @model_validator(mode="after")
    def _has_one_system(self) -> Self:
        if self.winner and self.system:
            raise ValueError("a winner brings its own system. Remove 'system' or 'winner'")
        return self


class Budget(Strict):
    """The limits of a search, which tries no more configurations once it reaches either."""

    trials: int | None = Field(default=None, ge=1)
    minutes: float | None = Field(default=None, gt=0)


class Pruning(Strict):
    """ASHA: at epochs `after`, `after * factor` and so on, only the best 1 in `factor` trials go on."""

    after: int = Field(default=1, ge=1)
    factor: int = Field(default=3, ge=2)


class Resources(Strict):
    """What one trial is given. Whatever is None is worked out from the cluster and the model."""

    cpus: int = Field(default=1, ge=1)
    gpus: float | None = Field(default=None, ge=0, le=1)
    memory_gb: float | None = Field(default=None, gt=0)

    @field_validator("gpus")
    @classmethod
    def _ray_can_count(cls, fraction: float | None) -> float | None:
        if fraction and fraction < 0.01:
            raise ValueError("a share of a GPU must be at least 0.01")
        return fraction

    def local_slots(self, max_concurrent: int | None) -> int:
        """How many trials run at a time on this machine, as far as that is known before Ray starts."""
        return max_concurrent or max(1, allowed_cores() // self.cpus)


@dataclass(frozen=True)
class Part:
    """A filter on a study, from the flags of `mpsim sweep`. Whatever is empty stays as the study has it."""

    tasks: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    seeds: tuple[int, ...] = ()
    set: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> dict[str, Any]:
        """What `set` changes, by dotted key."""
        return dict(sorted(flatten(merge(self.set)).items()))

    @property
    def assignments(self) -> str:
        """What `set` changes, in words."""
        return ", ".join(f"{key}={json.dumps(value, default=str)}" for key, value in self.settings.items())

    def name(self, study: str) -> str:
        """The name under which the results are kept. Other settings make another study."""
        return safe_name(f"{study} {self.assignments}") if self.set else study

    def select(
        self, tasks: Sequence[str], variants: Mapping[str, Collection[str]], where: str
    ) -> list[tuple[str, str]]:
        """The chosen pairs of a task and a variant, given a study's tasks and the tasks of each of its variants."""
        _check_names("task", self.tasks, tasks, where)
        _check_names("variant", self.variants, variants, where)
        tasks = [task for task in tasks if task in (self.tasks or tasks)]
        names = [name for name in variants if name in (self.variants or variants)]
        selected = [(task, name) for task in tasks for name in names if task in variants[name]]
        for name in self.variants:
            if not any(name == chosen for _, chosen in selected):
                raise UserError(
                    f"--variant: in {where}, {name} runs only on {', '.join(variants[name])}, "
                    f"and not on {', '.join(tasks)}. Choose another variant or task."
                )
        for task in self.tasks:
            if not any(task == chosen for chosen, _ in selected):
                raise UserError(f"--task: in {where}, none of {', '.join(names)} runs on {task}. Leave that task out.")
        if not selected:
            raise UserError(f"{where}: no variant applies to the tasks {', '.join(tasks)}. Check their 'tasks'.")
        return selected


WHOLE = Part()


def _check_names(kind: str, names: Collection[str], known: Collection[str], where: str) -> None:
    for name in names:
        if name not in known:
            raise UserError(f"--{kind}: {where} runs no {kind} '{name}'. {suggestion(name, known)}")


class Study(Versioned):
    """Which trials to run: named variants, a grid or a search. Factors become variants, one for each combination."""

    extends: str | None = None
    description: str = ""
    system: str = "mpcnn"
    tasks: Annotated[Names, AfterValidator(_without_repeats)] | None = None
    skip_tasks: Names = ()
    # The one key `seeds` fills both, so that a study which extends another replaces both.
    seeds: Annotated[Seeds, BeforeValidator(_of_all_tasks)] = (1,)
    task_seeds: Annotated[dict[str, Seeds], BeforeValidator(_of_single_tasks), Field(alias="seeds")] = {}
    set: Settings = Field(default_factory=dict)
    by_task: Annotated[dict[str, Settings], BeforeValidator(_empty_if_blank)] = {}
    requires: Settings = Field(default_factory=dict)
    resources: Resources = Resources()
    max_trials: int = Field(default=1000, ge=1)

    variants: dict[str, Variant] | None = None
    factors: Annotated[dict[str, Factor], AfterValidator(check_factors)] | None = None
    combinations: int | None = Field(default=None, strict=True)
    grid: dict[str, Any] | list[Any] | None = None
    search: dict[str, Any] | None = None

    baseline: str = DEFAULT_BASELINE
    paper: str | None = None
    metric: Annotated[list[Annotated[str, AfterValidator(_judged)]], BeforeValidator(_listed)] = []
    margin: Annotated[dict[str, float], BeforeValidator(_margins)] = {}
    labels: dict[str, Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)]] = {}
    digits: int | None = Field(default=None, strict=True, ge=0, le=6)
    objective: str | None = None
    second_objective: str | None = None
    folds: int | None = Field(default=None, ge=2)
    tuning_seed: Seed = 1
    tuning_seeds: Seeds | None = None
    start: Annotated[list[Settings], BeforeValidator(_listed)] = []
    sampler: Literal["tpe", "random"] = "tpe"
    budget: Budget = Budget()
    pruning: Pruning | None = None

    @property
    def kind(self) -> Literal["variants", "grid", "search"]:
        return "grid" if self.grid else "search" if self.search else "variants"

    @property
    def ranked_seeds(self) -> tuple[int, ...]:
        """The seeds of the trials that score a point."""
        return self.tuning_seeds or (self.tuning_seed,)

    @property
    def trials_per_point(self) -> int:
        return len(self.ranked_seeds) * (self.folds or 1)

    @property
    def curves(self) -> list[list[str]]:
        """The names in each set of variants that differ in the share of training pairs alone.

        This goes by what the study says: a trial's other settings may follow from its number of pairs.
        """
        alike: dict[str, dict[str, str]] = defaultdict(dict)
        for name, variant in (self.variants or {}).items():
            others, share = split_share(merge(self.set, variant.set))
            alike[repr([variant.system or self.system, sorted(flatten(others).items())])][name] = repr(share)
        return [list(shares) for shares in alike.values() if len(set(shares.values())) > 1]

    def seeds_on(self, task: str) -> tuple[int, ...]:
        return self.task_seeds.get(task, self.seeds)

    def task_names(self, params: Params, where: str) -> list[str]:
        """The study's tasks, or else those of params.yaml, without the skipped ones."""
        if not (self.tasks or params.tasks):
            raise UserError("params.yaml lists no tasks. Add one under 'tasks'.")
        names = [name for name in self.tasks or params.tasks if name not in self.skip_tasks]
        if not names:
            raise UserError(f"{where}: skip_tasks leaves no task to run. Take one out of that list.")
        return names

    def changed_by(self, part: Part) -> Self:
        """This study with a part's seeds and settings."""
        changes: dict[str, Any] = {}
        if part.seeds:
            checked = validate(Study, {"seeds": list(part.seeds), "variants": {"full": {}}}, "--seeds")
            changes |= {"seeds": checked.seeds, "task_seeds": {}}
        if part.set:
            description = f"With {part.assignments}. {self.description}".strip()
            changes |= {"set": merge(self.set, part.set), "description": description, "paper": None}
        return self.model_copy(update=changes)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        kinds = [kind for kind in _KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError(
                f"a study needs one of 'variants', 'factors', 'grid' and 'search', and this has {len(kinds)}"
            )
        [kind] = kinds
        for key in (kind, "tasks", "tuning_seeds", *(["seeds"] if self.kind == "variants" else [])):
            if getattr(self, key) in ({}, (), []):
                raise ValueError(f"'{key}' is empty. Give one or more")
        if self.factors:
            applied = combinations_of(self.factors, self.combinations)
            object.__setattr__(self, "variants", {name: Variant(set=each) for name, each in applied.items()})
        for task, seeds in self.task_seeds.items():
            if not self.variants:
                raise ValueError(f"a {self.kind} has one task, so 'seeds' is a list, such as [1, 2, 3]")
            if not seeds:
                raise ValueError(f"'seeds.{task}' is empty. Give one or more, or list {task} under 'skip_tasks'")
        for key in sorted(self.model_fields_set.intersection(chain(*_KINDS.values())).difference(_KINDS[kind])):
            remedy = {"metric": "Write 'objective'", "objective": "Write 'metric'"}.get(key, "Remove it")
            raise ValueError(f"'{key}' has no meaning beside '{kind}'. {remedy}")
        if self.variants and "baseline" in self.model_fields_set and self.baseline not in self.variants:
            raise ValueError(f"baseline: no variant '{self.baseline}'. {suggestion(self.baseline, self.variants)}")
        if self.search and self.budget == Budget():
            raise ValueError("a search needs a budget, such as 'budget: {trials: 20}' or 'budget: {minutes: 30}'")
        if SYSTEM in (self.search or self.grid or {}) and SYSTEM in self.model_fields_set:
            raise ValueError(f"'system' is given both at the top and under '{self.kind}'. Remove one")
        return self


@dataclass(frozen=True)
class InlineStudy:
    """The keys of a study that has no file. Relative paths among them start at `folder`."""

    name: str
    keys: dict[str, Any]
    folder: Path

    @classmethod
    def of(cls, keys: dict[str, Any], folder: Path, name: str | None = None) -> Self:
        """Without a `name`, the keys make one. Limits don't count, so that a raised budget goes on with its search."""
        if name is None:
            name = f"study-{value_digest({key: keys[key] for key in keys.keys() - _LIMIT_KEYS})[:8]}"
        elif not isinstance(name, str) or safe_name(name) != name:
            raise UserError(f"name: {name!r} can't name a study. Use letters and digits, joined by -, _ or dots.")
        return cls(name, keys, folder)

    def __str__(self) -> str:
        return self.name


def find_study(workspace: Workspace, study: str | dict[str, Any], name: str | None = None) -> Path | InlineStudy:
    """The study that a user gave: a mapping, a file's path, or the name of a file in sweeps/. `name` renames it."""
    if isinstance(study, dict):
        return InlineStudy.of(study, workspace.root, name)
    named = workspace.study_files
    for path in (Path(study), named.get(study), workspace.root / study):
        if path and path.is_file():
            return path if name is None else InlineStudy.of({"extends": str(path.absolute())}, workspace.root, name)
    raise UserError(f"{study}: no such study file. {suggestion(Path(study).stem, named) if named else ''}".strip())


def study_name(source: Path | InlineStudy) -> str:
    return source.stem if isinstance(source, Path) else source.name


def load_study(source: Path | InlineStudy) -> Study:
    return validate(Study, _read(source, ()), str(source))


def _read(source: Path | InlineStudy, heirs: tuple[Path, ...]) -> dict[str, Any]:
    """A study's keys, laid over those of the file that it extends."""
    if isinstance(source, InlineStudy):
        own, folder = source.keys, source.folder
    elif source.resolve() in heirs:
        raise UserError(f"{source}: 'extends' leads back to this file. Break the circle.")
    else:
        own, folder, heirs = read_yaml(source), source.parent, (*heirs, source.resolve())
    validate(Versioned, {"format": own.get("format", 1)}, str(source))
    _anchor_system_files(own, folder)
    if not isinstance(own.get("extends"), str):
        return own
    parent = folder / own["extends"]
    if not parent.is_file():
        raise UserError(f"{source}: extends: there is no file {parent}. Name a study file, from this one's folder.")
    base = _read(parent, heirs)
    sections = [key for key in ("set", "requires") if all(isinstance(keys.get(key), dict) for keys in (base, own))]
    return base | own | {key: merge(base[key], own[key]) for key in sections}


def _anchor_system_files(keys: dict[str, Any], folder: Path) -> None:
    """A system's file is first looked for beside the study file that names it."""

    def anchored(name: Any) -> Any:
        is_beside = isinstance(name, str) and is_file_name(name) and (folder / name).is_file()
        return str((folder / name).absolute()) if is_beside else name

    variants = keys["variants"].values() if isinstance(keys.get("variants"), dict) else []
    starts = keys["start"] if isinstance(keys.get("start"), list) else []
    for section in (keys, keys.get("grid"), keys.get("search"), *variants, *starts):
        if isinstance(section, dict) and SYSTEM in section:
            match section[SYSTEM]:
                case dict(spaces):
                    section[SYSTEM] = {anchored(name): space for name, space in spaces.items()}
                case list(names):
                    section[SYSTEM] = list(map(anchored, names))
                case name:
                    section[SYSTEM] = anchored(name)
