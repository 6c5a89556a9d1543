"""The report stage: `mpsim report`."""

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.locks import file_lock
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import command, counted
from mpsim.pipeline.data.task import load_splits, prepared_tasks
from mpsim.pipeline.sweep.manifest_files import all_reports, part_report
from mpsim.pipeline.sweep.part import covers
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.trial.manifest import Manifest, results_digest
from mpsim.pipeline.workspace.dvc_experiment import DvcExperiment
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.system_edits import edited_since
from mpsim.pipeline.workspace.unused_stages import why_unused

from .derived import derive
from .exports import read_derived, read_exports, read_manifests, read_records
from .folder import publish, withdraw
from .paper import Paper
from .parts import local_manifests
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
    """Write reports/, and the report of each part that stands apart. Trials that MLflow lacks show as missing."""
    if from_exports:
        folders = all_reports(workspace.reports)
        built = [_write(workspace, folder, read_exports(folder, papers), None) for folder in folders]
    else:
        main, apart = local_manifests(workspace)
        if not (main or apart):
            raise UserError(
                f"{workspace.manifests} holds no manifest: no study has finished here. Run `dvc repro` or "
                "`mpsim sweep STUDY.yaml`. To render exported results again: mpsim report --from-exports"
            )
        reports = {workspace.reports: main} | {part_report(workspace, part.study): [part] for part in apart}
        built = [_report(workspace, folder, manifests, papers) for folder, manifests in reports.items() if manifests]
        _drop_covered_parts(workspace, main, keep=reports)
    problems = "\n".join(one.problem for one in built if one.problem)
    return BuiltReport("\n\n".join(one.text for one in built), built[-1].page, problems or None)


def _report(workspace: Workspace, folder: Path, manifests: list[Manifest], papers: Sequence[Paper]) -> BuiltReport:
    results = _recorded_results(workspace, folder, manifests, papers)
    missing = set(results.trials.ids) - results.records.keys()
    problem = _lack(workspace, results) if missing else None
    if missing and missing & read_records(folder).keys():
        raise UserError(
            f"{problem}\n{folder} still has records of them, and was left as it is. "
            f"To take those back instead: {command('mpsim', 'import', folder)}"
        )
    return _write(workspace, folder, results, problem)


def _write(workspace: Workspace, folder: Path, results: ReportData, problem: str | None) -> BuiltReport:
    _check_claims(results)
    edited = edited_since(workspace, (record.trial.code for record in results.records.values()))
    report = render(replace(results, mislabelled=_mislabelled(workspace, results), edited=edited))
    with file_lock(workspace.state / "report.lock"):
        publish(folder, report.files)
    logger.debug(f"{folder} has {len(report.files)} files, from the studies {', '.join(results.studies)}.")
    text = report.text
    if folder != workspace.reports:
        text += f"\n\nThis part is in {folder}, since {workspace.reports} keeps the results of the whole study."
    return BuiltReport(text, folder / "index.html", problem)


def _drop_covered_parts(workspace: Workspace, manifests: list[Manifest], keep: Collection[Path]) -> None:
    """Delete the reports of the parts whose place a whole run in this workspace has taken."""
    wholes = {manifest.study: manifest for manifest in manifests if not manifest.part}
    for folder in all_reports(workspace.reports)[1:]:
        parts = read_manifests(folder / "manifests")
        if folder not in keep and all(part.study in wholes and covers(wholes[part.study], part) for part in parts):
            withdraw(folder)


def _recorded_results(
    workspace: Workspace, folder: Path, manifests: list[Manifest], papers: Sequence[Paper]
) -> ReportData:
    finished, parts = {manifest.study for manifest in manifests}, [one for one in manifests if one.part]
    # A fresh clone has exports of studies that have not run there, and must not lose them.
    kept = [manifest for manifest in read_manifests(folder / "manifests") if manifest.study not in finished]
    for manifest in kept:
        logger.info(f"Study '{manifest.study}' has not run here, and keeps the results in {folder}.")
    if parts != manifests:
        _warn_of_unfinished(workspace, finished | {manifest.study for manifest in kept})
    exported = read_records(folder) if kept or parts else {}  # a part adds to those that were exported
    records = {trial_id: exported[trial_id] for trial_id in _trial_ids(kept + parts) & exported.keys()}
    records |= Tracker(workspace).read(_trial_ids(manifests))
    results = ReportData([*manifests, *kept], records, papers, read_derived(folder))
    reported = set(results.trials.values("task")).intersection(prepared_tasks(workspace.prepared))
    return replace(
        results, derived=derive(results, {name: load_splits(workspace.prepared / name) for name in reported})
    )


def _warn_of_unfinished(workspace: Workspace, reported: Collection[str]) -> None:
    """Name the studies of params.yaml that were started here, and have no results to report."""
    listed = [name for name in load_params(workspace.params).studies if name not in reported]
    started = Tracker(workspace).studies() if listed else {}
    for name in listed:
        if safe_name(name) in started and not why_unused(workspace, "sweep", name):
            remedy = _sweep_command(workspace, name)
            logger.warning(f"study '{name}' has not finished, and is left out. To go on: {remedy}")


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
        sweep = "the same `mpsim sweep` of that part" if study.manifest.part else _sweep_command(workspace, name)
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
