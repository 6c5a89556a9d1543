"""Keep two studies from sharing a name, under which each would replace the other's results."""

from contextlib import suppress
from pathlib import Path

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored, write_stored
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.workspace.paths import Workspace

from .manifest_files import manifest_files
from .study import InlineStudy, load_study


class Sources(Versioned):
    """By name, the file of each study that has run, or None for a mapping. Paths inside the workspace are relative."""

    studies: dict[str, Path | None] = {}


def check_name(workspace: Workspace, name: str, source: Path | InlineStudy) -> None:
    """Refuse a study whose name is another's. An exact copy of the other's file replaces nothing, and may run."""
    rival = _rival(workspace, name, source)
    if rival is None or (isinstance(rival, Path) and _has_same_keys(rival, source)):
        return
    if isinstance(source, Path):
        clash = f"{source}: a study is named after its file, and the name '{name}' belongs to {rival}"
        remedy = f"Rename this file, as to {name}-2{source.suffix}"
    else:
        clash, remedy = f"The name '{name}' belongs to {rival}", "Give `run_study` another name"
    if isinstance(rival, Path):
        takeover = f"To replace that study instead, move or delete {rival}."
    else:
        takeover = f"To replace that study instead, delete {' and '.join(map(str, _results(workspace, name)))}."
    raise UserError(f"{clash}, whose results it would replace.\n{remedy}: no trial is trained twice. {takeover}")


def claim_name(workspace: Workspace, name: str, source: Path | InlineStudy) -> None:
    """Note where a study came from, unless it only copies the one that has the name."""
    if _rival(workspace, name, source) is None:
        file, root = source.resolve() if isinstance(source, Path) else None, workspace.root.resolve()
        file = file.relative_to(root) if file and file.is_relative_to(root) else file
        write_stored(Sources(studies=_read(workspace) | {name: file}), _path(workspace))


def _rival(workspace: Workspace, name: str, source: Path | InlineStudy) -> Path | str | None:
    """The other study that has the name: the one whose results bear it, or else its file in sweeps/."""
    owners = [workspace.studies / f"{name}.yaml"]
    if name in (sources := _read(workspace)) and _results(workspace, name):
        if (file := sources[name]) is None:
            return "a study that was given to `run_study`" if isinstance(source, Path) else None
        owners.insert(0, workspace.root / file)
    # A file that is gone was moved or renamed, and may be this very one.
    owner = next(filter(Path.is_file, owners), None)
    return None if owner and isinstance(source, Path) and owner.samefile(source) else owner


def _results(workspace: Workspace, name: str) -> list[Path]:
    return [file for file in manifest_files(workspace, name) if file.exists()]


def _has_same_keys(file: Path, source: Path | InlineStudy) -> bool:
    with suppress(UserError):
        return load_study(file).model_dump(exclude={"extends"}) == load_study(source).model_dump(exclude={"extends"})
    return False


def _read(workspace: Workspace) -> dict[str, Path | None]:
    return read_stored(Sources, path, "Delete it.").studies if (path := _path(workspace)).exists() else {}


def _path(workspace: Workspace) -> Path:
    """Not in the manifests, which DVC deletes before a sweep, and which reports/ hands to other machines."""
    return workspace.state / "studies.json"
