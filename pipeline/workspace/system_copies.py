"""A copy of each version of a user's system file that a sweep has run, so that its trials outlive an edit."""

from pathlib import Path

from mpsim.model.files import replacing
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.systems.registry import SystemSpec, find_system, is_file_name
from mpsim.pipeline.systems.user_file import UserFile
from mpsim.pipeline.trial.identity import system_code
from mpsim.pipeline.trial.trial import Trial

from .paths import Workspace


def keep_copy(workspace: Workspace, system: SystemSpec) -> None:
    if isinstance(system.origin, UserFile) and not (folder := _folder(workspace, system_code(system).digest)).exists():
        with replacing(folder) as scratch:
            system.origin.write(scratch)


def system_of(workspace: Workspace, trial: Trial) -> SystemSpec:
    """The system of a recorded trial. A record may come from anyone, so it can name no file but a copy kept here."""
    if not is_file_name(trial.system):
        return find_system(trial.system)
    if not (file := _folder(workspace, trial.code) / Path(trial.system).name).is_file():
        raise UserError(
            f"Trial {trial.id} ran the file {trial.system}, and this workspace has no copy of that version. "
            "Get the file, and run its study here once: recorded trials are not trained again."
        )
    return find_system(file.name, file.parent)


def _folder(workspace: Workspace, code: str) -> Path:
    return workspace.state / "systems" / safe_name(code)
