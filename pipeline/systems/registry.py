"""Find a system: a built-in one, one that an installed package offers, or one in a user's file."""

import inspect
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from pydantic_core import to_jsonable_python
from safetensors import SafetensorError

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError, explaining_memory, suggestion
from mpsim.pipeline.core.source_digest import package_module_files
from mpsim.pipeline.core.validation import Strict, flatten, merge, validate

from . import BUILT_IN
from .guard import Guard, GuardedModel
from .interface import Needs, Runtime, System
from .share import share_of, split_share, system_settings, with_share
from .user_errors import ENTRY_POINTS, blaming_user_code, exit_as_error, user_traceback
from .user_file import UserFile, forget_if_edited


@dataclass(frozen=True, eq=False)
class SystemSpec:
    """A system's name, and its `origin`: a user's file, or an address such as `module` or `module:Class`.

    It can be pickled, and so reaches Ray's workers.
    """

    name: str
    origin: str | UserFile

    @property
    @exit_as_error()
    def cls(self) -> type[System]:
        if isinstance(self.origin, UserFile):
            system = _only_system(self.origin.module(), self.name)
            system._user_file = self.origin
            return system
        found = resolve_name(self.origin)
        return _only_system(found, self.name) if isinstance(found, ModuleType) else found

    @property
    def sections(self) -> list[str]:
        """The sections of params.yaml that the system reads."""
        return list(self.cls.Settings.model_fields)

    @property
    def lineage(self) -> list[str]:
        """The name of the built-in system that this one extends, if any, and then its own."""
        extended = (name for name in BUILT_IN if find_system(name).cls in self.cls.__mro__[1:])
        return [*extended, self.name]

    @exit_as_error()
    def build(self, settings: Mapping[str, Any], where: str = "the settings") -> System:
        """The system with these settings, once they are checked."""
        return self.cls(validate(self.cls.Settings, system_settings(self.cls, settings), where))

    def resolve(self, settings: Mapping[str, Any], where: str = "the settings") -> dict[str, Any]:
        """These settings with every default filled in, as JSON holds them, and the same in every process."""
        resolved = to_jsonable_python(_ordered(self.build(settings, where).settings.model_dump()))
        return with_share(resolved, share_of(self.cls, settings, where))

    def own_settings(self, sections: Mapping[str, Any]) -> dict[str, Any]:
        """Those of these nested settings that apply to its trials: its own sections, and the share of the pairs."""
        own = {name: section for name, section in sections.items() if name in self.sections}
        return split_share(sections)[1] | own


def is_file_name(system: str) -> bool:
    return system.lower().endswith(".py")


def find_system(name: str, *folders: Path) -> SystemSpec:
    """The system of that name. A file is run, from the first of `folders` that has it, and named without its folder."""
    if name in BUILT_IN:
        return SystemSpec(name, f"{__package__}.{name}:{BUILT_IN[name]}")
    if is_file_name(name):
        places = dict.fromkeys((folder / Path(name).expanduser()).absolute() for folder in folders)
        path = next(filter(Path.is_file, places), None)
        if path is None:
            raise UserError(f"The system {name} is missing: there is no file {' or '.join(map(str, places)) or name}.")
        return _checked(SystemSpec(path.name, UserFile.read(path)))
    offered = entry_points(group=ENTRY_POINTS)
    if name not in offered.names:
        raise UserError(
            f"Unknown system '{name}'. {suggestion(name, {*BUILT_IN, *offered.names})} "
            "For one of your own, name its .py file, or install its package."
        )
    forget_if_edited(package_module_files({offered[name].module}))
    return _checked(SystemSpec(name, offered[name].value))


def installed_systems() -> Iterator[SystemSpec]:
    return map(find_system, sorted(entry_points(group=ENTRY_POINTS).names - BUILT_IN.keys()))


@explaining_memory("Loading the model")
def load_weights(system: System, folder: Path, target: Target, runtime: Runtime, seed: int = 0) -> GuardedModel:
    """The model that was saved in `folder`. However its files are unfit, the error is a UserError."""
    try:
        return Guard(system, target, runtime, seed).load(folder)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        if type(error).__name__ == "AcceleratorError":  # torch's class for a fault of the device, not of the files
            raise
        cause = user_traceback(error) or " ".join(str(error).split())[:200]
        raise UserError(f"{folder} is damaged, or doesn't fit the settings: {cause}.") from error


def _only_system(module: ModuleType, name: str) -> type[System]:
    own = {each for each in vars(module).values() if _is_system(each) and each.__module__ == module.__name__}
    leaves = own - {base for each in own for base in each.__mro__[1:]}
    if len(leaves) != 1:
        found = " and ".join(sorted(each.__name__ for each in leaves)) or "none"
        raise UserError(f"{name} must define one subclass of a system of mpsim.systems, and it has {found}.")
    system: type[System] = leaves.pop()
    return system


def _ordered(value: Any) -> Any:
    """The value with its sets sorted. Their own order changes from process to process, and so would a trial's id."""
    if isinstance(value, dict):
        return {key: _ordered(inner) for key, inner in value.items()}
    if isinstance(value, Set):
        return sorted(map(_ordered, value), key=repr)
    return list(map(_ordered, value)) if isinstance(value, list | tuple) else value


def _is_system(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, System)


@blaming_user_code()
def _checked(spec: SystemSpec) -> SystemSpec:
    """Refuse a user's system that lacks a method, or whose settings lack a default."""
    cls = spec.cls
    if not _is_system(cls):
        raise UserError(f"The entry point '{spec.name}' must name a subclass of mpsim.systems.System, or its module.")
    lacking = sorted(cls.__abstractmethods__)
    if lacking:
        raise UserError(f"{spec.name}: {cls.__name__} lacks the method {' and '.join(lacking)}. Add it.")
    if not issubclass(cls.Settings, Strict):
        raise UserError(f"{spec.name}: make {cls.__name__}.Settings a subclass of mpsim.systems.Section.")
    where = f"{spec.name}, where every setting needs a default"
    system = spec.build({}, where)
    if not isinstance(system.needs(), Needs):
        raise UserError(f"{spec.name}: {cls.__name__}.needs must return a mpsim.systems.Needs.")
    spec.build({name: {} for name, value in system.settings if isinstance(value, Strict)}, where)
    return spec


def foreign_sections(system: SystemSpec) -> dict[str, SystemSpec]:
    """The sections of settings that this system doesn't read, each with a built-in system that does."""
    others = map(find_system, BUILT_IN)
    return {section: other for other in others for section in other.sections if section not in system.sections}


def unused_settings(
    system: SystemSpec, given: Mapping[str, Any], trials: Sequence[Mapping[str, Any]], called: str
) -> Iterator[str]:
    """A sentence on each of the `given` settings that has no effect on any of these `trials`' resolved settings.

    `called` is what the user would call the system.
    """
    sections, _ = split_share(merge(given))
    for section in sorted(sections.keys() & foreign_sections(system)):
        keys = ", ".join(flatten({section: sections[section]})) or section
        reads = " and ".join(system.sections) or "its pairs"
        yield f"{section} has no effect: {called} reads only {reads}, and ignores {keys}."
    reasons = [system.build(settings).unused_settings() for settings in trials]
    for key in flatten(sections):
        if reasons and all(key in each for each in reasons):
            yield f"{key} has no effect: {called} {reasons[0][key]}."
