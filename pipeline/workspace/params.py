"""params.yaml: the stages' settings, and the base settings of every system."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from mpsim.model.training.recipe import PAPER, Recipe
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import Versioned, flatten, merge, validate
from mpsim.pipeline.core.yaml_reader import check_keys, parse_yaml, read_yaml
from mpsim.pipeline.data.settings import DownloadSettings, TaskSettings
from mpsim.pipeline.embeddings.settings import EmbeddingSettings
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.registry import SystemSpec, find_system, installed_systems

ALL_TASKS = "all"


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
        """All that a study may name: `tasks`, and then the optional built-in ones."""
        return self.tasks | {name: task for name, task in optional_tasks().items() if name not in self.tasks}

    def settings(
        self, system: SystemSpec, task: str, overrides: Mapping[str, Any] | None = None, where: str = "params.yaml"
    ) -> dict[str, Any]:
        """Every setting of one trial: the base, then what is tuned for it, the named recipe, and `overrides`."""
        base = {name: section for name, section in (self.model_extra or {}).items() if name in system.sections}
        layers = [base, *self._tuned(system, task).values(), overrides or {}]
        if flatten(merge(*layers)).get("train.recipe") == "paper":
            layers.insert(-1, {"train": PAPER})
        return system.resolve(merge(*layers), where)

    def without_effect(self, system: SystemSpec, tasks: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Each key that the user has set and that trials of these tasks won't get, with a sentence that says why."""
        for task in sorted(self.tuned.get(system.name, {}).keys() - {ALL_TASKS, *self.known_tasks}):
            key = f"tuned.{system.name}.{task}"
            yield key, f"{key} has no effect, because `tasks` has no '{task}'."
        defaults = section_defaults(system)
        written = flatten(self.model_extra or {})
        for task in tasks:
            for key, value in flatten(self.settings(system, task)).items():
                if key in written and written[key] not in (value, defaults[key]):
                    layer = self.tuning_layer(system, task, key, value) or "train.recipe"
                    scope = "" if task == ALL_TASKS else f" for {task}"
                    yield key, f"{key} is {written[key]}, but {layer} makes it {value}{scope}."

    def tuning_layer(self, system: SystemSpec, task: str, key: str, value: object) -> str | None:
        """The place under `tuned`, if any, from which a setting gets this value."""
        layers = reversed(self._tuned(system, task).items())
        return next((name for name, layer in layers if flatten(layer).get(key, ...) == value), None)

    def _tuned(self, system: SystemSpec, task: str) -> dict[str, dict[str, Any]]:
        """The layers between the base and a trial, by their place in the file."""
        layers = {
            f"tuned.{name}.{scope}": merge(self.tuned.get(name, {}).get(scope, {}))
            for name, scope in tuned_scopes(system.lineage, task)
        }
        own = f"tuned.{system.name}.{ALL_TASKS}"
        return layers | {own: merge(own_defaults(system), layers[own])}


@cache
def optional_tasks() -> dict[str, TaskSettings]:
    """The built-in tasks that no stage of `dvc repro` prepares. They ship with mpsim, so every workspace has them."""
    file = PACKAGE_ROOT / "optional" / "tasks.yaml"
    return {name: validate(TaskSettings, task, str(file)) for name, task in read_yaml(file).items()}


def tuned_scopes(lineage: Sequence[str], task: str) -> list[tuple[str, str]]:
    """Each system and scope under `tuned` that applies to a trial, the last on top."""
    return [(system, scope) for system in lineage for scope in (ALL_TASKS, task)]


def section_defaults(system: SystemSpec) -> dict[str, Any]:
    """What the system's sections hold in an unedited params.yaml, by dotted key. Its `train` is common to all."""
    return flatten(Params().settings(system, "") | {"train": asdict(Recipe())})


def own_defaults(system: SystemSpec) -> dict[str, Any]:
    """Where a system's defaults depart from its sections' own, as the twin networks' do in `train`."""
    own = system.resolve({})
    blank: dict[str, Any] = {
        name: {}
        for name, section in system.cls.Settings()
        if not isinstance(section, dict) and isinstance(own[name], dict)
    }
    common = flatten(system.resolve(blank))
    return merge({key: value for key, value in flatten(own).items() if value != common.get(key)})


def load_params(path: Path | None, overrides: Mapping[str, Any] | None = None, *own: SystemSpec) -> Params:
    """A checked params.yaml, or the defaults when `path` is None. It may have sections for the systems in `own` too."""
    where = f"{path} with --set" if path and overrides else str(path or "--set")
    params = validate(Params, merge(read_yaml(path) if path else {}, overrides or {}), where)
    systems, written = [*map(find_system, BUILT_IN), *own], set(params.model_extra or ())
    if written - _sections(systems):  # only then is it worth running other code
        systems += [
            *installed_systems(),
            *(find_system(name, path.parent if path else Path()) for name in params.systems),
        ]
    for key in written - _sections(systems):
        known = [name for system in systems for name in flatten(Params().settings(system, ""))]
        inner = [name for name in dict.fromkeys(known) if name.endswith(f".{key}")]
        nearest = suggestion(key, inner or [*Params.model_fields, *_sections(systems)])
        hint = " If it belongs to a system of yours, list that file under `systems`." if path and not own else ""
        raise UserError(f"{where}: unknown key '{key}'. {nearest}{hint}")
    for system in systems:
        params.settings(system, task="", where=where)
    for name, tasks in params.tuned.items():
        for task in tasks:
            params.settings(find_system(name), task, where=f"{where}, tuned.{name}.{task}")
    return params


def _sections(systems: Iterable[SystemSpec]) -> set[str]:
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
