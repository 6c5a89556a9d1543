"""params.yaml, and the one resolver of a trial's settings, which `train`, `tune` and studies all call."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import ConfigDict

from mpsim.model.tasks.kinds import kind_of
from mpsim.model.training.recipe import PAPER, Recipe
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import Versioned, flatten, merge, validate, with_changes
from mpsim.pipeline.core.yaml_reader import check_keys, parse_yaml, read_yaml
from mpsim.pipeline.data.settings import DownloadSettings, TaskSettings
from mpsim.pipeline.data.task import Task
from mpsim.pipeline.embeddings.settings import EmbeddingSettings
from mpsim.pipeline.embeddings.transformer.pretrained_encoder import PretrainedEncoder
from mpsim.pipeline.systems import BUILT_IN, FINE_TUNED
from mpsim.pipeline.systems.registry import SystemSpec, find_system, installed_systems
from mpsim.pipeline.systems.share import refuse_misnamed_share, share_of

ALL_TASKS = "all"
FEW_PAIRS = 2000

SHIPPED_TASKS = ("sick", "msrvid", "msrp", "stsb", "sts2017", "sts-past")  # besides the optional ones
_ATTENTION = "cross_encoder.attention_across"
_RATE = "train.learning_rate"
_PAIRED = "mpcnn.paired_weights"
# The settings that `_choices` may fit to the data. A null leaves each of them to mpsim.
_ADAPTIVE = (
    "train.epochs",
    "train.batch_size",
    "train.hidden_rate",
    "train.balance_classes",
    "cosine.scale",
    "cross_encoder.dropout",
    _ATTENTION,
)
_BY_ENCODER = ("cross_encoder.head", _ATTENTION)  # on every task, the encoder decides these if they are null
_SMALL_BATCH = 32
_ENOUGH_STEPS = 300  # about what the recipe for MSRVID's 750 pairs takes
_MOST_EPOCHS = 30
_RARE = 0.5  # of an even share
# BERT's fine-tuning (Devlin et al. 2019).
_PLAIN_FINE_TUNING = {"cross_encoder.head": "first_token", _ATTENTION: 1.0, "cross_encoder.dropout": True}
BASE_WIDTH, _BASE_RATE = 768, 2e-5
_RANKING_HIDDEN_RATE = 0.1  # the best on the dev questions of both WikiQA and TrecQA


class Choice(NamedTuple):
    """A setting that was chosen to suit the data, with the reason to tell the user."""

    key: str
    value: Any
    reason: str

    def __str__(self) -> str:
        return f"Chose {self.key}={str(self.value).lower()}, as {self.reason}."


class Resolved(NamedTuple):
    """Every setting of a trial, by section, and the choices among them that the data decided."""

    settings: dict[str, Any]
    choices: list[Choice]


class Params(Versioned):
    """The content of params.yaml."""

    # The extra keys are the systems' sections, which `load_params` checks against the systems.
    model_config = ConfigDict(extra="allow")

    download: DownloadSettings = DownloadSettings()
    tasks: dict[str, TaskSettings] = {}
    embeddings: EmbeddingSettings = EmbeddingSettings()
    studies: tuple[str, ...] = ()
    systems: tuple[str, ...] = ()  # users' own files, whose sections may stand here
    tuned: dict[str, dict[str, dict[str, Any]]] = {}

    @property
    def known_tasks(self) -> dict[str, TaskSettings]:
        """The tasks that a study may name: `tasks`, and then the optional built-in ones."""
        return self.tasks | {name: task for name, task in optional_tasks().items() if name not in self.tasks}

    @property
    def removed_tasks(self) -> set[str]:
        """The tasks of the shipped params.yaml that this one lacks."""
        return set(SHIPPED_TASKS) - self.tasks.keys()

    def adapts(self, task: str) -> bool:
        """Whether a task's defaults suit themselves to its data. The shipped tasks have frozen recipes instead."""
        declared = self.tasks.get(task)
        if declared is None:
            return not task or task not in optional_tasks()
        if declared.adapt is not None:
            return declared.adapt
        is_shipped = declared.is_benchmark and (task in SHIPPED_TASKS or task in optional_tasks())
        return not is_shipped

    def resolve(
        self, system: SystemSpec, task: Task, overrides: Mapping[str, Any] | None = None, where: str = "params.yaml"
    ) -> Resolved:
        """The settings of a trial: `settings`, and then what the task's data and the encoder decide of `open_keys`.

        The choices go by one draw of the share, with no fold held out, so all seeds and folds have the same settings.
        """
        settings = self.settings(system, task.name, overrides, where)
        choices = []
        if self.adapts(task.name):
            seen = task.with_share(share_of(system.cls, settings), seed=0)
            choices = list(_choices(seen, flatten(settings), self.open_keys(system, task.name, overrides)))
        settings = with_changes(settings, {choice.key: choice.value for choice in choices})
        built = system.build(settings, where)
        settings = with_changes(settings, built.chosen_settings(task.tables, task.target))
        return Resolved(settings, choices)

    def settings(
        self, system: SystemSpec, task: str, overrides: Mapping[str, Any] | None = None, where: str = "params.yaml"
    ) -> dict[str, Any]:
        """Every setting as far as it is known without the data, which is enough to check them and find the inputs.

        The layers, the last on top: the defaults, the file's sections, `tuned`, the named recipe, and `overrides`.
        """
        overrides = overrides or {}
        layers = [self._sections(system), *self._tuned(system, task).values()]
        is_paper = flatten(merge(*layers, overrides)).get("train.recipe") == "paper"
        recipe = {"train": PAPER} if is_paper else {}
        given = merge(*layers, recipe, overrides)

        defaults = flatten(merge(system.resolve({}), recipe))
        written = flatten(given)
        if _PAIRED in defaults and not self.adapts(task):
            defaults[_PAIRED] = False  # as when the frozen recipes were chosen
        unset = {
            key: defaults[key]
            for key in (*_ADAPTIVE, _PAIRED)
            # A section that is no mapping stays as it is, to be refused.
            if key in defaults and written.get(key) is None and key.partition(".")[0] not in written
        }
        try:
            return system.resolve(merge(given, unset), where)
        except UserError:
            refuse_misnamed_share(written.keys() - defaults.keys(), where)
            raise

    def open_keys(self, system: SystemSpec, task: str, overrides: Mapping[str, Any] | None = None) -> set[str]:
        """The dotted keys that the user has not set, and that the data or the encoder may decide."""
        tuned = [self.tuned.get(name, {}).get(scope, {}) for name, scope in tuned_scopes(system.lineage, task)]
        overridden = dict.fromkeys(flatten(_own_defaults(system)))  # the shared `train` section doesn't reach these
        written = flatten(merge(self._sections(system), overridden, *tuned, overrides or {}))
        adaptive = (*_ADAPTIVE, _RATE) if system.name in FINE_TUNED else _ADAPTIVE  # not a subclass's own rate
        keys = {*_BY_ENCODER, *(adaptive if self.adapts(task) else ())} & flatten(system.resolve({})).keys()
        return {key for key in keys if written.get(key) is None}

    def without_effect(self, system: SystemSpec, tasks: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Each key that the user has set and that trials of these tasks won't get, with a sentence that says why."""
        for task in sorted(self.tuned.get(system.name, {}).keys() - {ALL_TASKS, *self.known_tasks}):
            key = f"tuned.{system.name}.{task}"
            yield key, f"{key} has no effect, because `tasks` has no '{task}'."
        edited = edited_settings(system, self._sections(system))
        for task in tasks:
            for key, value in flatten(self.settings(system, task)).items():
                if edited.get(key, value) != value:
                    layer = self.tuning_layer(system, task, key, value) or "train.recipe"
                    scope = "" if task == ALL_TASKS else f" for {task}"
                    yield key, f"{key} is {edited[key]}, but {layer} makes it {value}{scope}."

    def tuning_layer(self, system: SystemSpec, task: str, key: str, value: object) -> str | None:
        """The place under `tuned`, if any, from which a setting gets this value."""
        layers = reversed(self._tuned(system, task).items())
        return next((name for name, layer in layers if flatten(layer).get(key, ...) == value), None)

    def _sections(self, system: SystemSpec) -> dict[str, Any]:
        return system.own_settings(self.model_extra or {})

    def _tuned(self, system: SystemSpec, task: str) -> dict[str, dict[str, Any]]:
        """The layers under `tuned`, by their place in the file. A system's own defaults count as its `all`."""
        layers = {
            f"tuned.{name}.{scope}": merge(self.tuned.get(name, {}).get(scope, {}))
            for name, scope in tuned_scopes(system.lineage, task)
        }
        own = f"tuned.{system.name}.{ALL_TASKS}"
        return layers | {own: merge(_own_defaults(system), layers[own])}


def _choices(task: Task, settings: Mapping[str, Any], open_keys: set[str]) -> Iterator[Choice]:
    """The rules that fit these flat settings to a task. They leave the paper's recipe alone."""
    kind, count = kind_of(task.target), len(task.train)
    if "cosine.scale" in open_keys and not kind.label_names:
        yield Choice("cosine.scale", "curve", "a line would give identical sentences a middling score")
    if settings.get("train.recipe") != "fast":
        return

    by_encoder = [choice for choice in _encoder_choices(task, settings) if choice.key in open_keys]
    open_keys = open_keys - {choice.key for choice in by_encoder}
    yield from by_encoder

    if count < FEW_PAIRS:
        reason = f"{count:,} pairs make few training steps"
        batch_size = settings["train.batch_size"]
        if "train.batch_size" in open_keys and batch_size > _SMALL_BATCH:
            batch_size = _SMALL_BATCH
            yield Choice("train.batch_size", batch_size, reason)
        epochs = min(math.ceil(_ENOUGH_STEPS / math.ceil(count / batch_size)), _MOST_EPOCHS)
        if "train.epochs" in open_keys and epochs > settings["train.epochs"]:
            yield Choice("train.epochs", epochs, reason)

    ranks_with_mpcnn = kind.grouped and "mpcnn.inputs" in settings
    if "train.hidden_rate" in open_keys and ranks_with_mpcnn and settings["train.hidden_rate"] > _RANKING_HIDDEN_RATE:
        yield Choice("train.hidden_rate", _RANKING_HIDDEN_RATE, "a ranking's scores can collapse at a higher rate")

    # Decided on folds of MSRP, which is neither small nor graded: see sweeps/recipes/msrp-fine-tuning.yaml.
    if _ATTENTION in open_keys and kind.label_names and not kind.ordered and count >= FEW_PAIRS:
        yield Choice(_ATTENTION, 1.0, "a yes or no may turn on a detail that only one sentence has")
    elif _ATTENTION in open_keys and settings.get("cross_encoder.head") == "first_token":
        yield Choice(_ATTENTION, 1.0, "that is usual with the head first_token, and other libraries can run it")

    if "train.balance_classes" in open_keys and kind.label_names and not kind.grouped:
        share, name = min((np.mean(task.train.gold == label), name) for label, name in enumerate(kind.label_names))
        if share < _RARE / len(kind.label_names):
            yield Choice("train.balance_classes", True, f"only {share:.1%} of the labels say {name}")


def _encoder_choices(task: Task, settings: Mapping[str, Any]) -> Iterator[Choice]:
    """How a fine-tuning departs from our recipe, which was chosen for a small sentence encoder."""
    [name] = settings.get("cross_encoder.inputs") or settings.get("bi_encoder.inputs") or [""]
    encoder = task.tables.get(name)
    if not isinstance(encoder, PretrainedEncoder):
        return
    if encoder.dim >= BASE_WIDTH:
        yield Choice(_RATE, _BASE_RATE, "a base-sized encoder needs a lower rate")
    if encoder.is_language_model:
        for key, value in _PLAIN_FINE_TUNING.items():
            yield Choice(key, value, f"{encoder.name} is a language model, and no sentence encoder")


@cache
def optional_tasks() -> dict[str, TaskSettings]:
    """The built-in tasks that no stage of `dvc repro` prepares. They ship with mpsim, so every workspace has them."""
    file = PACKAGE_ROOT / "optional" / "tasks.yaml"
    return {name: validate(TaskSettings, task, str(file)) for name, task in read_yaml(file).items()}


def tuned_scopes(lineage: Sequence[str], task: str) -> list[tuple[str, str]]:
    """Each system and scope under `tuned` that applies to a trial, the last on top."""
    return [(system, scope) for system in lineage for scope in (ALL_TASKS, task)]


def edited_settings(system: SystemSpec, sections: Mapping[str, Any]) -> dict[str, Any]:
    """The system's settings among `sections` that differ from an unedited params.yaml, by dotted key."""
    defaults = flatten(system.resolve({}) | {"train": asdict(Recipe())})
    written = flatten(merge(sections))
    return {key: value for key, value in written.items() if value is not None and defaults.get(key, value) != value}


def _own_defaults(system: SystemSpec) -> dict[str, Any]:
    """Where a system's defaults depart from those of its sections' classes, as twin_rnn's do in `train`."""
    own = system.resolve({})
    blank: dict[str, Any] = {
        name: {}
        for name, section in system.cls.Settings()
        if not isinstance(section, dict) and isinstance(own[name], dict)
    }
    common = flatten(system.resolve(blank))
    return merge({key: value for key, value in flatten(own).items() if value != common.get(key)})


def load_params(path: Path | None, overrides: Mapping[str, Any] | None = None, *own: SystemSpec) -> Params:
    """Read and check a params.yaml, or give the defaults if `path` is None. It may have sections for `own` systems."""
    where = f"{path} with --set" if path and overrides else str(path or "--set")
    params = validate(Params, merge(read_yaml(path) if path else {}, overrides or {}), where)
    systems, written = [*map(find_system, BUILT_IN), *own], set(params.model_extra or ())
    if written - _section_names(systems):  # only then is it worth running other people's code
        folder = path.parent if path else Path()
        systems += [*installed_systems(), *(find_system(name, folder) for name in params.systems)]
    for key in written - _section_names(systems):
        refuse_misnamed_share(flatten(params.model_dump(include={key})), where)
        known = dict.fromkeys(name for system in systems for name in flatten(system.resolve({})))
        in_a_section = [name for name in known if name.endswith(f".{key}")]
        nearest = suggestion(key, in_a_section or [*Params.model_fields, *_section_names(systems)])
        hint = " If it belongs to a system of yours, list that file under `systems`." if path and not own else ""
        raise UserError(f"{where}: unknown key '{key}'. {nearest}{hint}")
    for system in systems:
        params.settings(system, task="", where=where)
    for name, tasks in params.tuned.items():
        for task in tasks:
            params.settings(find_system(name), task, where=f"{where}, tuned.{name}.{task}")
    return params


def _section_names(systems: Iterable[SystemSpec]) -> set[str]:
    return {section for system in systems for section in system.sections}


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """The settings in a list of `--set KEY=VALUE` options. Values are YAML."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not (key and equals):
            raise UserError(f"--set {assignment}: expected KEY=VALUE, such as train.epochs=10.")
        key, value = key.strip(), parse_yaml(text, f"--set {assignment:.80}")
        if isinstance(value, dict) and isinstance(settings.get(key), dict):  # two flags may fill one section
            value = merge(settings[key], value)
        settings[key] = value
    check_keys(settings, "--set")
    return settings
