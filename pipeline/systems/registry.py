"""Find a system by its name."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from safetensors import SafetensorError

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.validation import validate

from . import BUILT_IN
from .interface import Model, Runtime, System


@dataclass(frozen=True, eq=False)
class SystemSpec:
    """A system's name, and where its class is, as `module:Class`. It can be pickled, and so reaches Ray's workers."""

    name: str
    address: str

    @property
    def cls(self) -> type[System]:
        found: type[System] = resolve_name(self.address)
        return found

    @property
    def sections(self) -> list[str]:
        """The sections of params.yaml that the system reads."""
        return list(self.cls.Settings.model_fields)

    def build(self, settings: Mapping[str, Any], where: str = "the settings") -> System:
        """The system with these settings, once they are checked."""
        return self.cls(validate(self.cls.Settings, settings, where))


def find_system(name: str) -> SystemSpec:
    if name not in BUILT_IN:
        raise UserError(f"Unknown system '{name}'. {suggestion(name, BUILT_IN)}")
    return SystemSpec(name, f"{__package__}.{name}:{BUILT_IN[name]}")


def load_weights(system: System, folder: Path, target: Target, runtime: Runtime) -> Model:
    """The model that was saved in `folder`. However its files are unfit, the error is a UserError."""
    try:
        return system.load(folder, target, runtime)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"{folder} is damaged, or doesn't fit the settings: {cause}.") from error
