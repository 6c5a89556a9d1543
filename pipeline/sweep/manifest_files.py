"""Where a study's manifest and its exports are, and which study owns the name under which they are kept."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import read_stored, safe_name, write_stored
from mpsim.pipeline.core.validation import Versioned
from mpsim.pipeline.workspace.paths import Workspace

from .study import InlineStudy, load_study

_PARTS = "parts"  # the folder in reports/ for the reports of parts


class ManifestFiles(NamedTuple):
    """The manifest that a study's sweeps write, its export in reports/, and the export in the report of a part."""

    local: Path
    exported: Path
    apart: Path


def manifest_files(workspace: Workspace, study: str) -> ManifestFiles:
    exported = Path("manifests", f"{safe_name(study)}.json")
    return ManifestFiles(
        local=workspace.manifests / f"{study}.json",
        exported=workspace.reports / exported,
        apart=part_report(workspace, study) / exported,
    )


def manifest_folders(workspace: Workspace) -> list[Path]:
    """The folder of the workspace's own manifests, and then those of the exported ones."""
    return [workspace.manifests, *exported_folders(workspace.reports)]


def exported_folders(reports: Path) -> list[Path]:
    return [report / "manifests" for report in all_reports(reports)]


def all_reports(reports: Path) -> list[Path]:
    """The main report's folder, and then those of the parts that have a report of their own."""
    return [reports, *sorted(folder.parent for folder in (reports / _PARTS).glob("*/manifests"))]


def part_report(workspace: Workspace, study: str) -> Path:
    return workspace.reports / _PARTS / safe_name(study)


class Owners(Versioned):
    """By name, the file of each study that has run, or None for a mapping. Paths inside the workspace are relative."""

    studies: dict[str, Path | None] = {}


def check_name(workspace: Workspace, name: str, source: Path | InlineStudy) -> None:
    """Refuse a study that would replace the results of another with its name. An exact copy of the other may run."""
    owner = _other_owner(workspace, name, source)
    if owner is None or (isinstance(owner, Path) and _has_same_keys(owner, source)):
        return
    if isinstance(source, Path):
        clash = f"{source}: a study is named after its file, and the name '{name}' belongs to {owner}"
        remedy = f"Rename this file, as to {name}-2{source.suffix}"
    else:
        clash, remedy = f"The name '{name}' belongs to {owner}", "Give `run_study` another name"
    if isinstance(owner, Path):
        takeover = f"To replace that study instead, move or delete {owner}."
    else:
        takeover = f"To replace that study instead, delete {' and '.join(map(str, _results(workspace, name)))}."
    raise UserError(f"{clash}, whose results it would replace.\n{remedy}: no trial is trained twice. {takeover}")


def claim_name(workspace: Workspace, name: str, source: Path | InlineStudy) -> None:
    """Note which study has the name, unless this one only copies the study that has it."""
    if _other_owner(workspace, name, source) is not None:
        return
    file = source.resolve() if isinstance(source, Path) else None
    if file and file.is_relative_to(workspace.root.resolve()):
        file = file.relative_to(workspace.root.resolve())
    write_stored(Owners(studies=_read_owners(workspace) | {name: file}), _owners_file(workspace))


def _other_owner(workspace: Workspace, name: str, source: Path | InlineStudy) -> Path | str | None:
    """The other study that has the name: the one whose results bear it, or else its file in sweeps/."""
    files, owners = [workspace.studies / f"{name}.yaml"], _read_owners(workspace)
    if name in owners and _results(workspace, name):
        file = owners[name]
        if file is None:
            return "a study that was given to `run_study`" if isinstance(source, Path) else None
        files.insert(0, workspace.root / file)
    # A file that is gone was moved or renamed, and may be this very one.
    owner = next(filter(Path.is_file, files), None)
    return None if owner and isinstance(source, Path) and owner.samefile(source) else owner


def _results(workspace: Workspace, name: str) -> list[Path]:
    return [file for file in manifest_files(workspace, name) if file.exists()]


def _has_same_keys(file: Path, source: Path | InlineStudy) -> bool:
    with suppress(UserError):
        return load_study(file).model_dump(exclude={"extends"}) == load_study(source).model_dump(exclude={"extends"})
    return False


def _read_owners(workspace: Workspace) -> dict[str, Path | None]:
    file = _owners_file(workspace)
    return read_stored(Owners, file, "Delete it.").studies if file.exists() else {}


def _owners_file(workspace: Workspace) -> Path:
    """The owners are not in the manifests, which DVC deletes before a sweep and reports/ hands to other machines."""
    return workspace.state / "studies.json"
