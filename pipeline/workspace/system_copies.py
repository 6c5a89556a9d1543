"""Each version of a user's system that a sweep has run: a copy of it lets its trials outlive an edit."""

from pathlib import Path

from mpsim.model.files import replacing
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import package_files
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.registry import SystemSpec, find_system, is_file_name
from mpsim.pipeline.systems.user_file import UserFile
from mpsim.pipeline.trial.identity import reached_files, system_code
from mpsim.pipeline.trial.trial import Trial

from .paths import Workspace
from .system_edits import note_sources


def keep_copy(workspace: Workspace, system: SystemSpec) -> None:
    if system.name in BUILT_IN:
        return
    code = system_code(system).digest
    note_sources(workspace, code, own_sources(system))
    folder = _folder(workspace, code)
    if isinstance(system.origin, UserFile) and not folder.exists():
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


def own_sources(system: SystemSpec) -> dict[Path, bytes]:
    """The user's own files that the system runs, with their content."""
    sources = {file: file.read_bytes() for file in reached_files(system).difference(package_files())}
    if isinstance(system.origin, UserFile):
        sources |= {system.origin.path.parent / name: source for name, source in system.origin.sources.items()}
    return sources


def _folder(workspace: Workspace, code: str) -> Path:
    return workspace.state / "systems" / safe_name(code)
