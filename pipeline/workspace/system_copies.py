"""Each version of a user's system that a sweep has run: a copy lets its trials outlive an edit, and shows the edit."""

from collections.abc import Iterable
from pathlib import Path

from mpsim.model.files import replacing
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import package_files, write_files
from mpsim.pipeline.core.source_digest import syntax_digest
from mpsim.pipeline.core.stored import read_stored, safe_name, write_stored
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.systems.registry import SystemSpec, find_system, is_file_name
from mpsim.pipeline.systems.user_file import UserFile
from mpsim.pipeline.trial.identity import reached_files, system_code
from mpsim.pipeline.trial.trial import Trial

from .paths import Workspace


class _Sources(Versioned):
    """The digest of each file of one version of a system. Paths inside the workspace are relative."""

    files: dict[Path, str]


def keep_copy(workspace: Workspace, system: SystemSpec) -> None:
    """Copy a user's system, and note which files gave the digest of its code that its trials hold."""
    if system.name in BUILT_IN:
        return
    code, root = system_code(system).digest, workspace.root.resolve()
    digests = {}
    for file, source in own_sources(system).items():
        path = file.parent.resolve() / file.name
        digests[path.relative_to(root) if path.is_relative_to(root) else path] = syntax_digest(source)
    write_stored(_Sources(files=digests), _note(workspace, code))
    if isinstance(system.origin, UserFile) and not _folder(workspace, code).exists():
        with replacing(_folder(workspace, code)) as scratch:
            write_files(scratch, system.origin.sources)


def system_of(workspace: Workspace, trial: Trial) -> SystemSpec:
    """The system of a recorded trial. A record may come from anyone, so it can name no file but a copy kept here."""
    if not is_file_name(trial.system):
        return find_system(trial.system)
    file = _folder(workspace, trial.code) / Path(trial.system).name
    if not file.is_file():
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


def edited_since(workspace: Workspace, codes: Iterable[str]) -> frozenset[str]:
    """Those of these digests of code whose files now differ. Of one that ran elsewhere, nothing is known."""
    edited = set()
    for code in set(codes):
        note = _note(workspace, code)
        files = read_stored(_Sources, note, "Delete it.").files if note.exists() else {}
        if any(_differs(workspace.root / path, digest) for path, digest in files.items()):
            edited.add(code)
    return frozenset(edited)


def _differs(file: Path, digest: str) -> bool:
    try:
        return syntax_digest(file.read_bytes()) != digest
    except OSError:  # it may only have moved
        return False
    except (SyntaxError, ValueError):
        return True


def _note(workspace: Workspace, code: str) -> Path:
    return workspace.state / "sources" / f"{safe_name(code)}.json"


def _folder(workspace: Workspace, code: str) -> Path:
    return workspace.state / "systems" / safe_name(code)
