"""Where the results of part of a study are reported: in the study's place or, where that is taken, apart."""

from typing import NamedTuple

from mpsim.pipeline.sweep.manifest_files import manifest_folders
from mpsim.pipeline.sweep.part import place
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.workspace.paths import Workspace

from .exports import read_manifests


class LocalManifests(NamedTuple):
    """What has run in a workspace: the studies and parts for reports/ itself, and the parts that stand `apart`."""

    main: list[Manifest]
    apart: list[Manifest]


def latest_manifests(workspace: Workspace) -> list[Manifest]:
    """Each study as its sweeps here have left it: its whole run, with what its parts have since added or outdated."""
    of_wholes, of_parts, *_ = manifest_folders(workspace)
    latest = {whole.study: whole for whole in read_manifests(of_wholes)}
    for part in read_manifests(of_parts):
        whole, taken = latest.get(part.study, part), {*map(place, part.entries)}
        kept = [entry for entry in whole.entries if place(entry) not in taken and entry not in part.outdated]
        latest[part.study] = part.model_copy(update={"entries": [*kept, *part.entries]})
    return list(latest.values())


def local_manifests(workspace: Workspace) -> LocalManifests:
    """A part stands apart from a whole run of its study, whether that ran here or came with a clone.

    Both may hold a run of the same trial, and one report has room for only one of those.
    """
    of_wholes, of_parts, exported, *_ = manifest_folders(workspace)
    wholes = read_manifests(of_wholes)
    if not (parts := read_manifests(of_parts)):
        return LocalManifests(wholes, [])
    taken = {one.study for one in [*wholes, *read_manifests(exported)] if not one.part}
    return LocalManifests(
        wholes + [part for part in parts if part.study not in taken], [part for part in parts if part.study in taken]
    )
