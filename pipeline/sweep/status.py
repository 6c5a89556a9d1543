"""How far a workspace's studies are. This takes no lock, so it works beside a running sweep."""

from contextlib import suppress
from dataclasses import dataclass

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.embeddings.settings import ENCODERS
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.unused_stages import why_unused

from .design import Design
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
    """The status of one study, or else of all that `dvc repro` runs or that have records here."""
    (tracker := Tracker(workspace)).check()
    studies: dict[str, Preview | UserError] = {}
    if study:
        studies[study] = Preview(workspace, find_study(workspace, study), retry=False)
    else:
        begun = [*workspace.manifests.rglob("*.json"), *workspace.journals.glob("*.json")]
        others = sorted(file.stem for file in begun if (workspace.studies / f"{file.stem}.yaml").exists())
        for name in dict.fromkeys([*load_params(workspace.params).studies, *others, *_imported(workspace, tracker)]):
            try:
                studies[name] = Preview(workspace, workspace.studies / f"{name}.yaml", retry=False)
            except UserError as error:
                if not why_unused(workspace, "sweep", name):
                    studies[name] = error
    return Status(studies, current_driver(workspace), tracker.waiting())


def _imported(workspace: Workspace, tracker: Tracker) -> list[str]:
    """The studies in sweeps/ that have records, but for those whose trials' ids would take an encoder's download."""
    try:
        recorded = tracker.studies()
    except UserError:  # MLflow is away
        return []
    names = []
    for file in sorted(workspace.studies.glob("*.yaml")):
        if safe_name(file.stem) in recorded:
            with suppress(UserError):
                if not any(tables.intersection(ENCODERS) for tables in Design(workspace, file).reads.values()):
                    names.append(file.stem)
    return names
