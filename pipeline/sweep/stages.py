"""The stages `download` and `embeddings` of dvc.yaml, which make what the tasks and the listed studies use.

DVC fixes its list of stages before it runs any. So each of these two is one stage, and chooses its work as it runs.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from shutil import rmtree

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.stored import write_stored
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.data.task import prepared_tasks
from mpsim.pipeline.embeddings.settings import PPDB_FOLDER, STAGES, stage_of
from mpsim.pipeline.systems.user_file import UserFile
from mpsim.pipeline.trial.manifest import Manifest, results_digest
from mpsim.pipeline.workspace.dvc_files import runs_mpsim, stages_in
from mpsim.pipeline.workspace.inputs import InputRecord, download_inputs, table_inputs
from mpsim.pipeline.workspace.params import Params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.preparation import TAGGER, corpus_at, embed, fetch
from mpsim.pipeline.workspace.system_copies import own_sources

from .plan import Plan
from .study import load_study


def download_used(workspace: Workspace, params: Params) -> None:
    """Fetch the spaCy model, and those of `download.names` that a task, a table or a stage of the user's reads."""
    plans = listed_plans(workspace, params)  # so that a mistake in a study shows before any download
    for plan in plans:
        _check_watched(workspace, plan)
        _check_searches_are_listed(plan)
    embeddings = params.embeddings
    paths = [task.folder for task in params.tasks.values()] + _own_dependencies(workspace)
    paths += [embeddings.fasttext.corpus, *(getattr(embeddings, stage).path for stage in STAGES)]
    if "paragram" in _stages_read(plans) and not embeddings.paragram.names_a_file:
        paths.append(PPDB_FOLDER)
    used = {corpus_at(workspace, path) for path in paths}
    for name in [*(name for name in params.download.names if name in used), TAGGER]:
        if download_inputs(params).would_remake(workspace.raw / name):
            fetch(workspace, name, params)


def embed_used(workspace: Workspace, params: Params) -> None:
    """Make the embeddings that a listed study or a stage of the user's reads, unless they are up to date.

    Those that were made for other studies stay until they are out of date. The next sweep then makes them anew.
    """
    own = _own_dependencies(workspace)
    used = _stages_read(listed_plans(workspace, params))
    used |= {stage for stage in STAGES if _overlaps(workspace, workspace.embeddings / stage, own)}

    workspace.embeddings.mkdir(parents=True, exist_ok=True)
    for task in prepared_tasks(workspace.prepared):
        for table in params.embeddings.stored_tables(task):
            folder = workspace.table_folder(task, table)
            record = InputRecord.read(folder)
            if record and record.assumed:
                used.add(stage_of(table))
            elif stage_of(table) not in used and table_inputs(workspace, params, task, table).changes(folder):
                rmtree(folder)
    for stage in STAGES:
        if stage in used:
            embed(workspace, stage, params, keep_current=True)


def listed_plans(workspace: Workspace, params: Params) -> list[Plan]:
    """The plan of each study that `dvc repro` runs."""
    plans = []
    for name in params.studies:
        file = workspace.study_file(name)
        if not file.is_file():
            hint = suggestion(name, sorted(workspace.study_files))
            raise UserError(f"{workspace.params}: studies: there is no file {file}. {hint}")
        if not lacks_its_tasks(workspace, params, name):
            plans.append(Plan(workspace, file))
    return plans


def lacks_its_tasks(workspace: Workspace, params: Params, study: str) -> bool:
    """Whether a study names only built-in tasks that the user has removed. Any other absent task is a mistake."""
    with suppress(UserError):  # the sweep itself says what is wrong with the file
        tasks = load_study(workspace.study_file(study)).tasks
        return bool(tasks and params.removed_tasks.issuperset(tasks))
    return False


def write_manifest_without_trials(workspace: Workspace, study: str) -> None:
    manifest = Manifest(study=study, kind="variants", entries=[], results=results_digest({}))
    write_stored(manifest, workspace.manifests / f"{study}.json", indent=1)


def _stages_read(plans: Iterable[Plan]) -> set[str]:
    return {stage_of(table) for plan in plans for tables in plan.reads.values() for table in tables}


def _check_watched(workspace: Workspace, plan: Plan) -> None:
    """Refuse a user's system whose files the stage `sweep` does not depend on: DVC would miss an edit to them."""
    sweeps = [stage for stage in _stages(workspace) if "mpsim sweep" in str(stage.get("cmd"))]
    watched = [str(path) for stage in sweeps for path in stage.get("deps") or ()]
    for system in plan.systems.values():
        if not (sweeps and isinstance(system.origin, UserFile)):
            continue
        for file in own_sources(system):
            if not _overlaps(workspace, file, watched):
                raise UserError(
                    f"{plan.where}: `dvc repro` would keep old results after an edit to {file}. Move it into "
                    f"{workspace.studies}, or add it to the `deps` of the stage `sweep` in dvc.yaml."
                )


def _check_searches_are_listed(plan: Plan) -> None:
    """Refuse a study that waits for a search which `dvc repro` would never run."""
    for name, variant in (plan.study.variants or {}).items():
        if name in plan.waiting and variant.winner not in plan.params.studies:
            raise UserError(f"{plan.waiting[name]}\nOr add {variant.winner} to `studies` in params.yaml.")


def _own_dependencies(workspace: Workspace) -> list[str]:
    """The paths that the user's own stages depend on."""
    return [str(path) for stage in _stages(workspace) if not runs_mpsim(stage) for path in stage.get("deps") or ()]


def _stages(workspace: Workspace) -> list[dict[str, list[str]]]:
    file = workspace.root / "dvc.yaml"
    return list(stages_in(read_yaml(file))) if file.exists() else []


def _overlaps(workspace: Workspace, place: Path, paths: Iterable[str]) -> bool:
    """Whether any of the paths lies in this file or folder, or holds it."""
    place = place.resolve()
    others = [workspace.resolve(path).resolve() for path in paths]
    return any(other.is_relative_to(place) or place.is_relative_to(other) for other in others)
