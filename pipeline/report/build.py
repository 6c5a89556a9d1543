"""The report stage: `mpsim report`."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.shell import command
from mpsim.pipeline.core.text import counted
from mpsim.pipeline.data.task_store import load_splits, prepared_tasks
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.manifest import Manifest, results_digest
from mpsim.pipeline.workspace.dvc_experiment import DvcExperiment
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace

from .derived import derive
from .exports import read_derived, read_exports, read_manifests, read_records
from .folder import publish
from .paper import Paper
from .render import render
from .results import ReportData

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BuiltReport:
    """A written report: its main tables as `text`, its web `page`, and any `problem` of trials without a record."""

    text: str
    page: Path
    problem: str | None


def build_report(workspace: Workspace, papers: Sequence[Paper], *, from_exports: bool = False) -> BuiltReport:
    """Write reports/. Trials that MLflow lacks show as missing."""
    results = read_exports(workspace.reports, papers) if from_exports else _recorded_results(workspace, papers)
    _check_claims(results)
    missing = set() if from_exports else set(results.trials.ids) - results.records.keys()
    problem = _lack(workspace, results) if missing else None
    if missing and missing & read_records(workspace.reports).keys():
        raise UserError(
            f"{problem}\n{workspace.reports} still has records of them, and was left as it is. "
            f"To take those back instead: {command('mpsim', 'import', workspace.reports)}"
        )
    report = render(replace(results, mislabelled=_mislabelled(workspace, results)))
    with FileLock(workspace.state / "report.lock"):
        publish(workspace.reports, report.files)
    logger.debug(f"{workspace.reports} has {len(report.files)} files, from the studies {', '.join(results.studies)}.")
    return BuiltReport(report.text, workspace.reports / "index.html", problem)


def _recorded_results(workspace: Workspace, papers: Sequence[Paper]) -> ReportData:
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
    results = ReportData([*manifests, *kept], records, papers, read_derived(workspace.reports))
    tasks = {name: load_splits(workspace.prepared / name) for name in prepared_tasks(workspace.prepared)}
    return replace(results, derived=derive(results, tasks))


def _mislabelled(workspace: Workspace, results: ReportData) -> frozenset[str]:
    """A sweep checks the experiment's own studies. That leaves their variants and winners, and studies run earlier."""
    if not (experiment := DvcExperiment.running(workspace)):
        return frozenset()
    trials = {trial_id: record.trial for trial_id, record in results.records.items()}
    return frozenset(
        key for key, one in trials.items() if experiment.contradicted([one.system], one.task, one.settings)
    )


def _check_claims(results: ReportData) -> None:
    """A study's `paper` key is checked here, since a sweep knows no papers."""
    papers = {paper.name: paper for paper in results.papers if paper.study}
    for study, name in ((manifest.study, manifest.paper) for manifest in results.manifests if manifest.paper):
        remedy = "Mend the study's file, and sweep it again."
        if name not in papers:
            raise UserError(f"Study '{study}': there is no paper '{name}'. {suggestion(name, papers)} {remedy}")
        if (first := results.study_of(papers[name])) != study:
            raise UserError(f"Study '{study}': 'paper: {name}' is taken by study '{first}'. {remedy}")


def _trial_ids(manifests: Sequence[Manifest]) -> set[str]:
    return {entry.trial_id for manifest in manifests for entry in manifest.entries}


def _lack(workspace: Workspace, results: ReportData) -> str:
    lines, advice = [], "Then run `mpsim report` again."
    for name, study in results.studies.items():
        found = {trial_id: results.records[trial_id] for trial_id in study.trials.ids if trial_id in results.records}
        if not (lacking := len(study.trials.ids) - len(found)):
            continue
        sweep = _sweep_command(workspace, name)
        if results_digest(found) == study.manifest.results:  # so the sweep itself ended without them
            lines.append(
                f"{counted(lacking, 'trial')} of study '{name}' failed in its last sweep. "
                f"To try again, and see why: {sweep}"
            )
        else:
            lines.append(f"MLflow lacks {counted(lacking, 'run')} of study '{name}'. To train what is missing: {sweep}")
            advice = "Then run `mpsim report` again. If they were recorded elsewhere, set MLFLOW_TRACKING_URI."
    return "\n".join([*lines, advice])


def _sweep_command(workspace: Workspace, study: str) -> str:
    path = workspace.studies / f"{study}.yaml"
    return command("mpsim", "sweep", Path(os.path.relpath(path) if path.exists() else f"PATH/TO/{path.name}"))
