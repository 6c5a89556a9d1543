"""`mpsim status`: how far the studies are. It takes no lock, so it works beside a running sweep."""

from pathlib import Path

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace

from . import summary
from .lock import current_driver
from .plan import Plan
from .schedule import Schedule


def study_file(workspace: Workspace, name: str) -> Path:
    """A path, or the name of a file in sweeps/."""
    shipped = {file.stem: file for file in workspace.studies.glob("*.yaml")}
    if (path := Path(name)).is_file():
        return path
    if name in shipped:
        return shipped[name]
    raise UserError(f"{name}: no such study file. {suggestion(path.stem, shipped) if shipped else ''}".strip())


def status(workspace: Workspace, study: str | None) -> str:
    """A line for each study that `dvc repro` runs or that has run here, or one study with its results."""
    if study:
        schedule = Schedule(workspace, Plan(workspace, study_file(workspace, study)), retry=False)
        lines = [summary.state(schedule), summary.results(schedule)]
    else:
        begun = [*workspace.manifests.glob("*.json"), *(workspace.state / "searches").glob("*.json")]
        others = sorted(file.stem for file in begun if (workspace.studies / f"{file.stem}.yaml").exists())
        lines = [_state(workspace, name) for name in dict.fromkeys([*load_params(workspace.params).studies, *others])]
    if driver := current_driver(workspace):
        lines.append(f"Running now: {driver}")
    if waiting := Tracker(workspace).waiting():
        lines.append(f"{waiting} record(s) wait on disk for MLflow. Any sweep passes them on.")
    return "\n".join(filter(None, lines)) or "No study has run here. Start one: mpsim sweep STUDY.yaml"


def _state(workspace: Workspace, name: str) -> str:
    try:
        return summary.state(Schedule(workspace, Plan(workspace, workspace.studies / f"{name}.yaml"), retry=False))
    except UserError as error:
        return f"{name}: {error}"
