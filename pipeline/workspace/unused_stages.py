"""Stages that nothing uses. DVC fixes its stages before it runs any, so these still run, and leave an empty output."""

import shutil

from mpsim.pipeline.core.files import write_text

from .paths import Workspace

_USED, _UNUSED = "used", "unused: "


def note_use(workspace: Workspace, group: str, item: str, reason: str | None) -> None:
    """Write the file on which the stage `group@item` depends. A `reason` says why it is unused."""
    write_text(workspace.needs / f"{group}@{item}", f"{_UNUSED}{reason}\n" if reason else f"{_USED}\n")


def why_unused(workspace: Workspace, group: str, item: str) -> str | None:
    """None for a stage that must run, as all do in the dvc.yaml of the first release."""
    file = workspace.needs / f"{group}@{item}"
    text = file.read_text("utf-8").strip() if file.is_file() else _USED
    return text.removeprefix(_UNUSED) if text.startswith(_UNUSED) else None


def leave_empty(workspace: Workspace, group: str, item: str) -> None:
    if group == "download":
        (workspace.raw / item).mkdir(parents=True, exist_ok=True)
    elif group == "embeddings":
        (folder := workspace.embeddings / item).mkdir(parents=True, exist_ok=True)
        if tasks := [each.name for each in folder.glob("[!.]*/")]:
            _drop_stale_tables(workspace, item, tasks)
    else:
        from mpsim.pipeline.trial.manifest import Manifest, results_digest

        manifest = Manifest(study=item, kind="variants", entries=[], results=results_digest({}))
        write_text(workspace.manifests / f"{item}.json", f"{manifest.model_dump_json(indent=1)}\n")


def _drop_stale_tables(workspace: Workspace, stage: str, tasks: list[str]) -> None:
    """Tables that were made for other studies stay while they are up to date. A sweep makes the others anew."""
    # Late, since these take seconds to import.
    from .params import load_params
    from .stages import stage_of, staged_folder
    from .staleness import pending

    params = load_params(workspace.params)
    tables = [table for table in params.embeddings.names if stage_of(table) == stage]
    for each in pending(workspace, params, dict.fromkeys(tasks, tables)):
        if each.table and each.changes:
            shutil.rmtree(staged_folder(workspace, each.table, each.task))
