"""Where the results of part of a study are reported: in the study's place or, where that is taken, apart."""

from typing import NamedTuple

from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.workspace.paths import Workspace

from .exports import read_manifests


class LocalManifests(NamedTuple):
    """What has run in a workspace: the studies and parts for reports/ itself, and the parts that stand `apart`."""

    main: list[Manifest]
    apart: list[Manifest]


def local_manifests(workspace: Workspace) -> LocalManifests:
    """A part stands apart if reports/ has the whole study, as in a clone, so that those results stay."""
    exported = {one.study for one in read_manifests(workspace.reports / "manifests") if not one.part}
    manifests = read_manifests(workspace.manifests)
    apart = [one for one in manifests if one.part and one.study in exported]
    return LocalManifests([one for one in manifests if one not in apart], apart)
