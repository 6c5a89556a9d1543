"""Where manifests are: those of whole studies and of parts, as sweeps write them and as reports export them."""

from pathlib import Path
from typing import NamedTuple

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.workspace.paths import Workspace

_PARTS = "parts"  # the folder for their results, in manifests/ and in reports/


class ManifestFiles(NamedTuple):
    """Where one study's manifests may be. `parts` lists all that have run, and `apart` is its export beside a whole."""

    whole: Path
    parts: Path
    exported: Path
    apart: Path


def manifest_files(workspace: Workspace, study: str) -> ManifestFiles:
    own, exported = f"{study}.json", Path("manifests", f"{safe_name(study)}.json")
    return ManifestFiles(
        whole=workspace.manifests / own,
        parts=workspace.manifests / _PARTS / own,
        exported=workspace.reports / exported,
        apart=part_report(workspace, study) / exported,
    )


def manifest_folders(workspace: Workspace) -> list[Path]:
    """The folders of every study's `manifest_files`, in that order. Any number of them are `apart`."""
    return [workspace.manifests, workspace.manifests / _PARTS, *exported_folders(workspace.reports)]


def exported_folders(reports: Path) -> list[Path]:
    """The folders of the manifests that `all_reports` hold."""
    return [report / "manifests" for report in all_reports(reports)]


def all_reports(reports: Path) -> list[Path]:
    """The main report's folder, and then those of the parts that have been reported apart."""
    return [reports, *sorted(folder.parent for folder in (reports / _PARTS).glob("*/manifests"))]


def part_report(workspace: Workspace, study: str) -> Path:
    return workspace.reports / _PARTS / safe_name(study)
