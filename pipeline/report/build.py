"""`mpsim report`: gather the studies' manifests and records, render them, and write reports/."""

import logging
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mpsim.pipeline.core.errors import UserError, suggestion
from mpsim.pipeline.core.locks import file_lock
from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import command, counted
from mpsim.pipeline.data.task import load_splits, prepared_tasks
from mpsim.pipeline.sweep.manifests import all_reports, local_manifests, part_report, read_manifests
from mpsim.pipeline.tracking import Tracker
from mpsim.pipeline.tracking.exported import read_records
from mpsim.pipeline.trial.manifest import Manifest, results_digest
from mpsim.pipeline.workspace.dvc_experiment import DvcExperiment
from mpsim.pipeline.workspace.params import load_params
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.system_copies import edited_since

from .exports import publish, read_derived, read_exports
from .render import render
from .results import Paper, ReportData

logger = logging.getLogger(__name__)


class BuiltReport(NamedTuple):
    """A written report: its main tables as `text`, its web `page`, and any `problem` of trials without a record."""

    text: str
    page: Path
    problem: str | None


def build_report(workspace: Workspace, papers: Sequence[Paper], *, from_exports: bool = False) -> BuiltReport:
    """Write reports/, and the report of each part that stands apart. Trials that MLflow lacks show as missing."""
    if from_exports:
        reports = {folder: read_exports(folder, papers) for folder in all_reports(workspace.reports)}
    else:
        reports = _gather(workspace, papers)
    texts = [_write(workspace, folder, results) for folder, results in reports.items()]
    problem = ""
    if not from_exports:
        _withdraw_replaced_parts(workspace, keep=reports)
        problem = "\n".join(_lack(workspace, results) for results in reports.values()).strip()
    return BuiltReport("\n\n".join(texts), list(reports)[-1] / "index.html", problem or None)


def _gather(workspace: Workspace, papers: Sequence[Paper]) -> dict[Path, ReportData]:
    """What each report's folder is to show of the studies that ran here."""
    main, apart = local_manifests(workspace)
    if not (main or apart):
        raise UserError(
            f"{workspace.manifests} holds no manifest: no study has finished here. Run `dvc repro` or "
            "`mpsim sweep STUDY.yaml`. To render exported results again: mpsim report --from-exports"
        )
    folders = {workspace.reports: main} if main else {}
    folders |= {part_report(workspace, part.study): [part] for part in apart}
    tracker = Tracker(workspace)
    reports = {
        folder: _recorded(workspace, tracker, folder, manifests, papers) for folder, manifests in folders.items()
    }
    if not all(manifest.part for manifest in main):
        _warn_of_unfinished(workspace, tracker, [name for results in reports.values() for name in results.studies])
    return reports


def _recorded(
    workspace: Workspace, tracker: Tracker, folder: Path, manifests: list[Manifest], papers: Sequence[Paper]
) -> ReportData:
    """These studies with their records, and the others that the folder has, as a clone's does."""
    ran_here = {manifest.study for manifest in manifests}
    kept = [manifest for manifest in read_manifests(folder / "manifests") if manifest.study not in ran_here]
    for manifest in kept:
        logger.info(f"Study '{manifest.study}' has not run here, and keeps the results in {folder}.")
    records = tracker.read(_trial_ids(manifests))
    lacking = _trial_ids([*manifests, *kept]) - records.keys()
    exported = read_records(folder) if lacking else {}
    may_be_exported = _trial_ids([*kept, *(one for one in manifests if one.part)])  # a part adds to an exported one
    records |= {trial_id: exported[trial_id] for trial_id in lacking & may_be_exported & exported.keys()}
    results = ReportData([*manifests, *kept], records, papers, read_derived(folder))
    if (lacking - records.keys()) & exported.keys():
        raise UserError(
            f"{_lack(workspace, results)}\n{folder} still has records of them, and was left as it is. "
            f"To take those back instead: {command('mpsim', 'import', folder)}"
        )
    prepared = set(results.trials.values("task")).intersection(prepared_tasks(workspace.prepared))
    return results.with_labels({name: load_splits(workspace.prepared / name) for name in prepared})


def _write(workspace: Workspace, folder: Path, results: ReportData) -> str:
    """Render one report into its folder, and return its text for a terminal."""
    _check_claims(results)
    edited = edited_since(workspace, (record.trial.code for record in results.records.values()))
    for system in sorted({record.trial.system for record in results.records.values() if record.trial.code in edited}):
        logger.warning(f"{system} has been edited since these trials ran. Sweep its studies again for today's scores.")
    report = render(replace(results, mislabelled=_mislabelled(workspace, results), edited=edited))
    with file_lock(workspace.state / "report.lock"):
        publish(folder, report.files)
    if folder == workspace.reports:
        return report.text
    return f"{report.text}\n\nThis part is in {folder}, since {workspace.reports} keeps the results of the whole study."


def _withdraw_replaced_parts(workspace: Workspace, keep: Collection[Path]) -> None:
    """Delete the reports of the parts whose place a whole run in this workspace has taken."""
    wholes = {manifest.study for manifest in read_manifests(workspace.manifests) if not manifest.part}
    for folder in all_reports(workspace.reports)[1:]:
        parts = read_manifests(folder / "manifests")
        if folder not in keep and all(part.study in wholes for part in parts):
            publish(folder, {})


def _warn_of_unfinished(workspace: Workspace, tracker: Tracker, reported: Collection[str]) -> None:
    """Name the studies of params.yaml that were started here, and have no results to report."""
    listed = [name for name in load_params(workspace.params).studies if name not in reported]
    started = tracker.studies() if listed else {}
    for name in listed:
        if safe_name(name) in started:
            logger.warning(f"study '{name}' has not finished, and is left out. To go on: {_sweep(workspace, name)}")


def _mislabelled(workspace: Workspace, results: ReportData) -> frozenset[str]:
    """The ids of the trials that lack a setting which the running DVC experiment will show as theirs."""
    experiment = DvcExperiment.running(workspace)
    if not experiment:
        return frozenset()
    trials = {trial_id: record.trial for trial_id, record in results.records.items()}
    return frozenset(
        key for key, one in trials.items() if experiment.contradicted([one.system], one.task, one.settings)
    )


def _check_claims(results: ReportData) -> None:
    """Refuse a study's `paper` key if it is unknown or taken. A sweep knows no papers, and so can't."""
    papers = {paper.name: paper for paper in results.papers if paper.study}
    remedy = "Mend the study's file, and sweep it again."
    for study, name in ((manifest.study, manifest.paper) for manifest in results.manifests if manifest.paper):
        if name not in papers:
            raise UserError(f"Study '{study}': there is no paper '{name}'. {suggestion(name, papers)} {remedy}")
        first = results.study_of(papers[name])
        if first != study:
            raise UserError(f"Study '{study}': 'paper: {name}' is taken by study '{first}'. {remedy}")


def _trial_ids(manifests: Sequence[Manifest]) -> set[str]:
    return {entry.trial_id for manifest in manifests for entry in manifest.entries}


def _lack(workspace: Workspace, results: ReportData) -> str:
    """Which studies have trials without a record, and what to do about it. Empty if none has."""
    lines, advice = [], "Then run `mpsim report` again."
    for name, study in results.studies.items():
        found = {row.trial_id: row.record for row in study.trials if row.record}
        lacking = len(study.trials.ids) - len(found)
        if not lacking:
            continue
        sweep = "the same `mpsim sweep` of that part" if study.manifest.part else _sweep(workspace, name)
        if results_digest(found) == study.manifest.results:  # so the sweep itself ended without them
            failed = f"{counted(lacking, 'trial')} of study '{name}' failed in its last sweep."
            lines.append(f"{failed} To try again, and see why: {sweep}")
        else:
            lines.append(f"MLflow lacks {counted(lacking, 'run')} of study '{name}'. To train what is missing: {sweep}")
            advice = "Then run `mpsim report` again. If they were recorded elsewhere, set MLFLOW_TRACKING_URI."
    return "\n".join([*lines, advice]) if lines else ""


def _sweep(workspace: Workspace, study: str) -> str:
    """The command that runs a study."""
    path = workspace.study_file(study)
    return command("mpsim", "sweep", Path(os.path.relpath(path) if path.exists() else f"PATH/TO/{path.name}"))
