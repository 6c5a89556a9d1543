"""The first stage of dvc.yaml: find the downloads, tables and studies that params.yaml's tasks and studies use."""

from collections.abc import Collection, Iterator
from pathlib import Path

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.embeddings.settings import STAGES
from mpsim.pipeline.systems.user_file import UserFile
from mpsim.pipeline.workspace.dvc_files import own_dependencies, sweep_dependencies
from mpsim.pipeline.workspace.params import Params, load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.stages import stage_of
from mpsim.pipeline.workspace.staleness import unrecorded_stages
from mpsim.pipeline.workspace.system_copies import own_sources
from mpsim.pipeline.workspace.unused_stages import note_use

from .plan import Plan
from .study import load_study


def write_needs(workspace: Workspace) -> None:
    """This checks every listed study too, so that a mistake shows before anything is downloaded."""
    params = load_params(workspace.params)
    studies = runnable_studies(workspace, params)
    plans = [Plan(workspace, file) for file in studies.values()]
    for plan in plans:
        _check_watched(workspace, plan)
    reads = (tables for plan in plans for tables in plan.reads.values())
    own = own_dependencies(workspace.root)
    stages = {stage_of(table) for tables in reads for table in tables}
    stages |= {stage for stage in STAGES if _overlaps(workspace, workspace.embeddings / stage, own)}
    stages |= unrecorded_stages(workspace, params)  # once made again, their tables can tell when they are stale
    if "paragram" in stages and not params.embeddings.paragram.names_a_file:
        stages.add("glove")  # which it starts from
    paths = [*own, *_input_paths(params, stages)]
    for name in params.download.names:
        used = name == "spacy" or _overlaps(workspace, workspace.raw / name, paths)
        note_use(workspace, "download", name, None if used else f"no task or table in use reads {name}")
    for stage in STAGES:
        note_use(workspace, "embeddings", stage, None if stage in stages else f"no listed study reads {stage}")
    for name in params.studies:
        note_use(workspace, "sweep", name, None if name in studies else f"params.yaml has none of the tasks of {name}")


def runnable_studies(workspace: Workspace, params: Params) -> dict[str, Path]:
    """The files of `studies`, less those for built-in tasks that were removed. Any other absent task is a mistake."""
    removed = read_yaml(Workspace(PACKAGE_ROOT).params)["tasks"].keys() - params.tasks.keys()
    runnable = {}
    for name in params.studies:
        if not (file := workspace.studies / f"{name}.yaml").is_file():
            hint = suggestion(name, sorted(each.stem for each in workspace.studies.glob("*.yaml")))
            raise UserError(f"{workspace.params}: studies: there is no file {file}. {hint}")
        if not ((tasks := load_study(file).tasks) and removed.issuperset(tasks)):
            runnable[name] = file
    return runnable


def _check_watched(workspace: Workspace, plan: Plan) -> None:
    """DVC would call a study up to date after an edit to a file that its stage does not depend on."""
    watched = sweep_dependencies(workspace.root)
    in_files = [system for system in plan.systems.values() if isinstance(system.origin, UserFile)]
    for system in in_files:
        for file in own_sources(system):
            if not _overlaps(workspace, file, watched):
                raise UserError(
                    f"{plan.where}: `dvc repro` would keep old results after an edit to {file}. Move it into "
                    f"{workspace.studies}, or add it to the `deps` of the stage `sweep` in dvc.yaml."
                )


def _input_paths(params: Params, stages: Collection[str]) -> Iterator[str]:
    yield from (task.folder for task in params.tasks.values())
    for name, table in params.embeddings:
        if name in stages and not getattr(table, "url", None):
            yield from (table.path, getattr(table, "corpus", table.path))


def _overlaps(workspace: Workspace, folder: Path, paths: Collection[str]) -> bool:
    """Whether any of the paths is in the folder, or holds it."""
    folder, others = folder.resolve(), (workspace.resolve(path).resolve() for path in paths)
    return any(other.is_relative_to(folder) or folder.is_relative_to(other) for other in others)
