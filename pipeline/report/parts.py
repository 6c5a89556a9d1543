"""Where the results of part of a study are reported: in the study's place or, where that is taken, apart."""

from pathlib import Path
from typing import NamedTuple

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.sweep.part import PARTS
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.workspace.paths import Workspace

from .exports import read_manifests


class LocalManifests(NamedTuple):
    """What has run in a workspace: the studies and parts for reports/ itself, and the parts that stand `apart`."""

    main: list[Manifest]
    apart: list[Manifest]


def local_manifests(workspace: Workspace) -> LocalManifests:
    """A part stands apart from a whole run of its study, whether that ran here or came with a clone.

    Both may hold a run of the same trial, and one report has room for only one of those.
    """
    wholes = read_manifests(workspace.manifests)
    if not (parts := read_manifests(workspace.manifests / PARTS)):
        return LocalManifests(wholes, [])
    taken = {one.study for one in [*wholes, *read_manifests(workspace.reports / "manifests")] if not one.part}
    return LocalManifests(
        wholes + [part for part in parts if part.study not in taken], [part for part in parts if part.study in taken]
    )


def part_folder(workspace: Workspace, study: str) -> Path:
    return workspace.reports / PARTS / safe_name(study)


def exported_parts(workspace: Workspace) -> list[Path]:
    """The folders of the parts that have been reported apart."""
    return sorted(folder.parent for folder in (workspace.reports / PARTS).glob("*/manifests"))
