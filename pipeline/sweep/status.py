"""How far a workspace's studies are. This takes no lock, so it works beside a running sweep."""

from dataclasses import dataclass

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.unused_stages import why_unused

from .lock import current_driver
from .preview import Preview
from .study import find_study


@dataclass(frozen=True)
class Status:
    """Each study's state or what is wrong with it, the running sweep, and how many records wait for MLflow."""

    studies: dict[str, Preview | UserError]
    driver: str | None
    waiting: int


def read_status(workspace: Workspace, study: str | None = None) -> Status:
    """The status of one study, or else of all that `dvc repro` runs or that have run here."""
    (tracker := Tracker(workspace)).check()
    studies: dict[str, Preview | UserError] = {}
    if study:
        studies[study] = Preview(workspace, find_study(workspace, study), retry=False)
    else:
        begun = [*workspace.manifests.rglob("*.json"), *workspace.journals.glob("*.json")]
        others = sorted(file.stem for file in begun if (workspace.studies / f"{file.stem}.yaml").exists())
        for name in dict.fromkeys([*load_params(workspace.params).studies, *others]):
            try:
                studies[name] = Preview(workspace, workspace.studies / f"{name}.yaml", retry=False)
            except UserError as error:
                if not why_unused(workspace, "sweep", name):
                    studies[name] = error
    return Status(studies, current_driver(workspace), tracker.waiting())
