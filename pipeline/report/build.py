"""The report stage."""

import logging
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace

from filelock import FileLock

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.text import counted, printable
from mpsim.pipeline.data.task_store import load_splits, prepared_tasks
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.manifest import Manifest
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace

from .exports import Study, join, read_derived, read_exports, read_manifests, read_records
from .folder import publish
from .gold import derive
from .render import render

logger = logging.getLogger(__name__)


def build_report(workspace: Workspace, *, from_exports: bool = False) -> None:
    """Write reports/ and print its tables.

    Runs that MLflow lacks show as missing, and then raise, so that DVC does not take the stage for done.
    """
    studies = read_exports(workspace.reports) if from_exports else _recorded_studies(workspace)
    missing = set() if from_exports else _missing(studies)
    if missing and missing & read_records(workspace.reports).keys():
        raise UserError(
            f"{_lack(workspace, studies)}\n{workspace.reports} still has records of them, and was left as it is. "
            f"To take those back instead: mpsim import {shlex.quote(str(workspace.reports))}"
        )
    report = render(studies)
    with FileLock(workspace.state / "report.lock"):
        publish(workspace.reports, report.files)
    text = f"{report.text}\n\nEverything, in a browser: {workspace.reports / 'index.html'}\nEvery trial: mpsim ui"
    print(printable(text))
    if missing:
        raise UserError(_lack(workspace, studies))


def _recorded_studies(workspace: Workspace) -> list[Study]:
    if not (manifests := read_manifests(workspace.manifests)):
        raise UserError(
            f"{workspace.manifests} holds no manifest: no study has finished here. Run `dvc repro` or "
            "`mpsim sweep STUDY.yaml`. To render exported results again: mpsim report --from-exports"
        )
    finished = {manifest.study for manifest in manifests}
    # A fresh clone has exports of studies that have not run there, and must not lose them.
    kept = [manifest for manifest in read_manifests(workspace.reports / "manifests") if manifest.study not in finished]
    for manifest in kept:
        logger.info(f"Study '{manifest.study}' has not run here, and keeps the results in {workspace.reports}.")
    for name in load_params(workspace.params).studies:
        if name not in finished | {manifest.study for manifest in kept}:
            logger.warning(
                f"study '{name}' has not finished, and is left out. To run it: {_sweep_command(workspace, name)}"
            )
    exported = read_records(workspace.reports) if kept else {}
    records = {trial_id: exported[trial_id] for trial_id in _trial_ids(kept) & exported.keys()}
    records |= Tracker(workspace).read(_trial_ids(manifests))
    studies = join([*manifests, *kept], records, read_derived(workspace.reports))
    tasks = {name: load_splits(workspace.prepared / name) for name in prepared_tasks(workspace.prepared)}
    derived = derive(studies, tasks)
    return [replace(study, derived=derived) for study in studies]


def _trial_ids(manifests: Sequence[Manifest]) -> set[str]:
    return {entry.trial_id for manifest in manifests for entry in manifest.entries}


def _missing(studies: Sequence[Study]) -> set[str]:
    return {run.entry.trial_id for study in studies for run in study.runs if run.record is None}


def _lack(workspace: Workspace, studies: Sequence[Study]) -> str:
    lines = [
        f"MLflow lacks {counted(len(lacking), 'run')} of study '{study.name}'. "
        f"To train what is missing: {_sweep_command(workspace, study.name)}"
        for study in studies
        if (lacking := _missing([study]))
    ]
    return "\n".join(
        [*lines, "Then run `mpsim report` again. If they were recorded elsewhere, set MLFLOW_TRACKING_URI."]
    )


def _sweep_command(workspace: Workspace, study: str) -> str:
    path = workspace.studies / f"{study}.yaml"
    return f"mpsim sweep {shlex.quote(os.path.relpath(path) if path.exists() else f'PATH/TO/{path.name}')}"
